import os
import threading
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import mldiff
from mldiff import Claim, InputError
from tests.host import words


def loader_plugin(name, claim, kind="words"):
    class Plugin:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(loaders=[mldiff.Loader(name, kind)])

        @mldiff.hookimpl
        def mldiff_claim(self):
            return claim

        @mldiff.hookimpl
        def mldiff_load(self):
            return [name]

    Plugin.__name__ = name
    return Plugin


@pytest.fixture
def file(tmp_path):
    (tmp_path / "A.WORDS").write_text("file")
    return tmp_path / "A.WORDS"


def first_word(report):
    return report.section("words").changes[0].a[0].text


@pytest.mark.parametrize("order", [1, -1])
def test_the_strongest_claim_wins_in_any_order(file, order):
    plugins = [words, loader_plugin("weak", Claim.FALLBACK), loader_plugin("strong", Claim.CONTENT)]
    assert first_word(mldiff.Host(plugins[::order]).compare(file, "words:x")) == "strong"


def test_a_tie_names_both_loaders_and_the_option_settles_it(file):
    host = mldiff.Host([words, loader_plugin("rival", Claim.SUFFIX)])
    with pytest.raises(InputError, match="'rival' and 'words' both claim it; choose with --loader"):
        host.compare(file, "words:x")
    assert first_word(host.compare(file, "words:x", loader="words")) == "file"
    assert first_word(host.compare(file, file, loader=["rival", "words"])) == "rival"


def test_a_named_loader_reads_files_that_it_does_not_claim(host, tmp_path):
    (tmp_path / "a").write_text("x")
    assert host.compare(tmp_path / "a", tmp_path / "a", loader="words").verdict == "same"


def test_a_tie_of_aligners_names_the_subcommands(file):
    class Rival:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(aligners=[mldiff.Aligner("rival", "words")])

        @mldiff.hookimpl
        def mldiff_align(self):
            return mldiff.Findings("")

    host = mldiff.Host([words, Rival])
    with pytest.raises(InputError, match="choose 'mldiff rival' or 'mldiff words'"):
        host.compare(file, file)
    assert host.compare(file, file, case="fold").aligner == "words"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cas": "fold"}, "no option 'cas'; did you mean 'case'?"),
        ({"case": "upper"}, "--case is one of keep, fold"),
        ({"first": "2"}, "--first takes a value of type int"),
        ({"first": 0}, "--first must be at least 1"),
        ({"cosmetic": "no"}, "--cosmetic takes a value of type bool"),
        ({"weight": ["a=1"]}, "--weight takes a mapping"),
        ({"using": "word"}, "no aligner is named 'word'; did you mean 'words'?"),
        ({"loader": "nothing"}, "no loader is named 'nothing'"),
        ({"encoding": "zlib"}, "no text encoding named 'zlib'"),
    ],
)
def test_a_bad_option_is_refused(host, options, cause):
    with pytest.raises(InputError) as raised:
        host.compare("words:a", "words:b", **options)
    assert cause in str(raised.value)


def test_options_take_what_a_caller_would_pass(host):
    report = host.compare(
        "words:ab c d e", "words:c d x", skip="ab", first=np.int64(3), weight={"c": 5}, case=None
    )
    assert report.metrics == {"differing": 1, "weight": 6}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer")],
)
def test_a_placeholder_file_is_refused(host, file, content, cause):
    file.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        host.compare(file, file)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html>\n<html>", "starts with '<!DOCTYPE html>'"),
        ("one".encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_an_unknown_file_is_described(host, tmp_path, content, cause):
    (tmp_path / "download").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        host.compare(tmp_path / "download", "words:one", using="words")


def test_a_pipe_reaches_the_loader_whole(host, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_text, args=["word " * 5000])
    writer.start()
    report = host.compare(pipe, "words:word", loader=["words", "words"])
    writer.join()
    assert report.metrics["weight"] == 5000


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("words", 0),
        ("*", 0),
        ("words/word", 1),
        ("words/length/*", 2),
        ("*/words[1]", 2),
        ("w?rds/word/words[?]", 1),
        ("words/wor", 3),
        ("other", 3),
    ],
)
def test_ignore_changes_totals_and_verdict_but_no_metric(host, glob, left):
    report = host.compare("words:a b c", "words:x y", ignore=glob)
    section = report.section("words")
    assert (section.total, len(list(section.changes)), section.ignored) == (left, left, 3 - left)
    assert report.verdict == ("different" if left else "same")
    assert report.metrics["differing"] == 3


def test_a_wrapper_filters_and_annotates_a_report(host):
    class Lenient:
        @mldiff.hookimpl(wrapper=True)
        def mldiff_align(self):
            findings = yield
            sections = [section.keep(lambda row: row.kind != "length") for section in findings.sections]
            return attrs.evolve(findings, headline="Length aside.", sections=sections)

    host.register(Lenient)
    report = host.compare("words:a b", "words:a")
    assert (report.verdict, report.headline, report.section("words").ignored) == ("same", "Length aside.", 1)


def test_threads_share_a_host(host):
    def differing(count):
        if count % 50 == 0:
            host.register(loader_plugin(f"late{count}", None))
        report = host.compare("words:" + "a " * count, "words:" + "b " * count)
        return report.render("json").count('"op"')

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(differing, range(1, 300))) == list(range(1, 300))
