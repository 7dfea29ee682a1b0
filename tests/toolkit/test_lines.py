import gzip

import pytest

from mldiff import InputError, Source
from mldiff.toolkit import lines

TEXT = "\ufeffone\r\n\ntwo \u2028 é 🙂\rthree\n\ufefflast"


@pytest.fixture
def source(tmp_path, monkeypatch):
    # Blocks this small end inside characters and line ends.
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 5)

    def write(data, encoding="utf-8"):
        (tmp_path / "file").write_bytes(data)
        return Source.of(tmp_path / "file", name="file", encoding=encoding)

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_only_a_leading_bom_is_removed(source, encoding, pack):
    with_mark = TEXT if encoding in ("utf-8-sig", "utf-16") else "\ufeff" + TEXT
    read = list(lines.read_lines(source(pack(with_mark.encode(encoding)), encoding)))
    assert read == ["\ufeffone\r\n", "\n", "two \u2028 é 🙂\rthree\n", "\ufefflast"]


@pytest.mark.parametrize("offset", range(8))
@pytest.mark.parametrize("bad", [b"\xe9 more", b"\xf0\x9f"])
def test_bad_bytes_are_named_by_their_offset(source, offset, bad):
    with pytest.raises(InputError, match=f"file: is not UTF-8 text at byte offset {offset}; .* --encoding"):
        lines.read_text(source(b"a" * offset + bad))


def test_gzip_that_is_cut_short_is_refused(source):
    with pytest.raises(InputError, match="file: the gzip data is damaged or cut short"):
        lines.read_text(source(gzip.compress(b"text" * 100)[:-6]))


def test_json_lines_may_hold_the_non_finite_numbers_that_python_writes(source):
    line = rb"""{"text": "NaN \" -Infinity", "scores": [NaN, -Infinity, Infinity]}"""
    assert list(lines.json_lines(source(line))) == [(1, {"text": 'NaN " -Infinity', "scores": [None] * 3})]


def test_json_lines_keep_their_numbers_past_blank_lines(source):
    assert list(lines.json_lines(source(b'[1]\r\n \r\n\n{"a": 2}'))) == [(1, [1]), (4, {"a": 2})]
    with pytest.raises(InputError, match="file: line 3: "):
        list(lines.json_lines(source(b"1\n\n{")))
