"""Each container gives the same documents, and a bad one is refused with its name and the cause."""

import csv
import gzip
import io
import json
import sys

import pytest

import mldiff
from mldiff_plugins.tokens.corpora import linefiles
from tests.plugins.tokens.toy import Toy, tokens
from tests.support import needs

TEXTS = ['one,\r\ntwo "é"\n', "three; four\t🙂", " five\u2028\r"]


class Reader(Toy):
    """Notes the documents that it is given."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def encode(self, text, special_tokens=True):
        if text != "a":
            self.seen.append(text)
        return []


def read(corpus, host=mldiff, **options):
    reader = Reader()
    report = host.compare(reader, Reader(), using="tokens", corpus=corpus, **options)
    assert report.metrics["text_bytes"] == len("".join(reader.seen).encode())
    return reader.seen


def as_json_lines(field="text"):
    return "".join(
        json.dumps({"n": n, field: text}, ensure_ascii=False) + "\n" for n, text in enumerate(TEXTS)
    )


def as_csv(field="text", **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([["n", field], *enumerate(TEXTS)])
    return stream.getvalue()


def write(path, text, encoding="utf-8"):
    data = text.encode(encoding) if isinstance(text, str) else text
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("c.jsonl", as_json_lines(), {}),
        ("c.JSONL", "\ufeff\n" + as_json_lines("body").replace("}\n", "}\r\n\r\n"), {"field": "body"}),
        ("c.txt", as_json_lines("body"), {"field": "body"}),
        ("c.csv", as_csv(), {}),
        ("c.csv", "\ufeffMy export\n\n" + as_csv(" Body", delimiter=";") + ";\n \n\n", {"field": "body"}),
        ("c.csv", as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL), {}),
        ("c.tsv", as_csv(delimiter="\t"), {}),
    ],
    ids=range(7),
)
def test_records(tmp_path, name, content, options, suffix):
    assert read(write(tmp_path / (name + suffix), content), **options) == TEXTS


def test_one_column_of_tsv_may_hold_commas(tmp_path):
    assert read(write(tmp_path / "c.tsv", "text\nb, c\n")) == ["b, c"]


def test_parquet(tmp_path):
    arrow, parquet = needs.module("pyarrow"), needs.module("pyarrow.parquet")
    parquet.write_table(arrow.table({"n": [1, 2, 3, 4], "body": [*TEXTS, None]}), tmp_path / "c.parquet")
    assert read(tmp_path / "c.parquet", field="body") == [*TEXTS, ""]
    for field, message in [(None, "no field 'text'.*'n', 'body'"), ("n", "of type int")]:
        with pytest.raises(mldiff.InputError, match=message):
            read(tmp_path / "c.parquet", field=field)
    with pytest.raises(mldiff.InputError, match=r"cut\.parquet"):
        read(write(tmp_path / "cut.parquet", (tmp_path / "c.parquet").read_bytes()[:-20]))


def test_python_iterables():
    assert read(iter(TEXTS)) == read([{"body": text} for text in TEXTS], field="body") == TEXTS


@pytest.mark.parametrize(("name", "encoding"), [("c.txt", "utf-8"), ("c.gz", "utf-8"), ("c.txt", "utf-16")])
def test_text_is_cut_at_the_first_line_end_after_64_kb(tmp_path, name, encoding):
    lines = [f"{n} {'é' * (n % 97)}\r\n" for n in range(25_000)] + ["no line end"]
    expected, size = [[]], 0
    for line in lines:
        if size >= 65_536:
            expected, size = [*expected, []], 0
        expected[-1].append(line)
        size += len(line.encode())
    path = write(tmp_path / name, "\ufeff" * (encoding == "utf-8") + "".join(lines), encoding)
    assert read(path, encoding=encoding) == ["".join(document) for document in expected]
    assert read(path, encoding=encoding, split="line") == lines
    assert read(path, encoding=encoding, split="file") == ["".join(lines)]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("é\n\ufeffb".encode("utf-8-sig"), {"split": "line"}, ["é\n", "\ufeffb"]),
        (gzip.compress(as_json_lines().encode()), {"field": "text"}, TEXTS),
        (as_csv().encode(), {"field": "text"}, TEXTS),
    ],
    ids=["text", "jsonl.gz", "csv"],
)
def test_standard_input(monkeypatch, data, options, expected):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-", **options) == expected


def test_a_folder(tmp_path):
    files = {
        "b.jsonl": as_json_lines(),
        "a/z.txt": "first ab",
        ".git/x": "hidden",
        "c.txt": "",
        "d.md": "last",
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    assert read(tmp_path) == ["first ab", *TEXTS, "last"]
    assert read(tmp_path, field="text") == TEXTS
    report = tokens(Toy("ab", "la"), Toy("ab", "la", skips=["ab", "la"]), corpus=tmp_path)
    assert [row.where for row in report.section("regions").changes] == [
        "a/z.txt, document 0, bytes 6-8",
        "d.md, document 4, bytes 0-2",
    ]
    with pytest.raises(mldiff.InputError, match="input"):
        report.save(tmp_path / "d.md")


def test_a_plugin_adds_a_format(tmp_path):
    class Paragraphs:
        def __init__(self, path):
            self.documents = lambda field: path.read_text().split("\n\n")

    class Plugin:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(loaders=[mldiff.Loader("paragraphs", "corpus", suffixes=".par")])

        @mldiff.hookimpl
        def mldiff_load(self, source):
            return Paragraphs(source.path)

    assert read(write(tmp_path / "c.par", "one\n\ntwo"), mldiff.Host([Plugin()])) == ["one", "two"]


GOOD_LINES = b'{"text": "%b"}\n' % (b"x" * 1000) * 1500


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", b"", "is empty"),
        ("c.txt.gz", b"", "is empty"),
        ("c.jsonl", b"\n\n", "is empty"),
        ("c.csv", b"text\n", "is empty"),
        ("c.txt", GOOD_LINES + b"caf\xe9", "not UTF-8 text at byte offset 1519503; .*--encoding"),
        ("c.txt.gz", GOOD_LINES + b"caf\xe9!", "not UTF-8 text at byte offset 1519503"),
        ("c.txt", gzip.compress(GOOD_LINES)[:-30], "gzip data is damaged"),
        ("c.jsonl", GOOD_LINES + b'{"text": ', "line 1501: "),
        ("c.jsonl.gz", GOOD_LINES + b'\n{"text": 3}', "line 1502: .*type int"),
        ("c.jsonl", b'{"body": "a"}', "line 1: there is no field 'text'; .*--field.*'body'"),
        ("c.jsonl", b'{"text": "\\ud800"}', "line 1: .*lone surrogate"),
        ("c.jsonl", b'{"a":' + b"[" * 100_000, "line 1: .*nested too deeply"),
        ("c.csv", b"n;body\n1;a\n", "no field 'text'.*'n', 'body'"),
        ("c.csv", b"n,text\n1,a\n2,b,c\n", "line 3: the row has 3 cells"),
        ("c.csv", b'n,text\n1,"a\n', "line 2: unexpected end"),
        ("c.csv", b"text,text\na,b\n", "more than one column"),
    ],
    ids=range(16),
)
def test_a_bad_corpus(tmp_path, name, content, message):
    with pytest.raises(mldiff.InputError, match=f"{name}: .*{message}"):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("corpus", "message"), [([], "is empty"), (["a", b"b"], "document 1 is of type bytes")]
)
def test_a_bad_iterable(corpus, message):
    with pytest.raises(mldiff.InputError, match=message):
        read(corpus)


@pytest.mark.parametrize("name", ["c.txt", "c.txt.gz"])
@pytest.mark.parametrize(("line", "split"), [("x", None), ("x\n", "file")])
def test_a_document_past_the_limit_is_refused(tmp_path, monkeypatch, name, line, split):
    monkeypatch.setattr(linefiles, "MAX_DOCUMENT_BYTES", 100_000)
    with pytest.raises(mldiff.InputError, match="past the limit of 100,000 bytes"):
        read(write(tmp_path / name, line * 200_000), split=split)


def test_a_json_array_is_refused_by_name(tmp_path):
    (tmp_path / "c.json").write_text('[{"text": "a"}, {"text": "b"}]')
    with pytest.raises(mldiff.InputError, match=r"c\.json: is one JSON array"):
        mldiff.compare(Toy(), Toy(), corpus=tmp_path / "c.json", field="text")


def test_a_recording_without_ids_names_the_field(tmp_path):
    (tmp_path / "port.jsonl").write_text('{"text": "a"}\n')
    with pytest.raises(mldiff.InputError, match=r"port\.jsonl: line 1: .*ids"):
        mldiff.compare(Toy(), tmp_path / "port.jsonl", using="tokens")
