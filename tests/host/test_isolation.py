"""A faulty plugin is named, spoils no unrelated work, and never yields `same`."""

import sys

import pytest

import mldiff
from mldiff import Change, Findings, LazyChanges, PluginError, Section
from tests.support.cli import assert_refused
from tests.support.installing import install_plugin

pytestmark = pytest.mark.unread_reports

HOOK = "import mldiff, attrs\n@mldiff.hookimpl\n"
ALIGN = "\n@mldiff.hookimpl\ndef mldiff_align(): ..."


def describing(arguments):
    return f"{HOOK}def mldiff_describe(): return mldiff.Plugin({arguments})"


BROKEN = {
    "imports": ("import not_installed", "No module named 'not_installed'"),
    "syntax": ("def", "SyntaxError"),
    "exits": ("import sys; sys.exit(0)", "it called sys.exit(0)"),
    "misspelt": (f"{HOOK}def mldiff_allign(): ...", "no hook 'mldiff_allign'; did you mean 'mldiff_align'?"),
    "unprefixed": (f"{HOOK}def align(): ...", "unknown hook 'align'"),
    "argument": (f"{HOOK}def mldiff_align(left): ...", "left"),
    "unmarked": ("def mldiff_describe(): ...", "lacks the @mldiff.hookimpl decorator"),
    "undescribed": (f"{HOOK}def mldiff_align(): ...", "no mldiff_describe hook"),
    "wrongtype": (f"{HOOK}def mldiff_describe(): return {{}}", "returned dict, not mldiff.Plugin"),
    "parts": (describing("aligners=['x']"), "expected a list of mldiff.Aligner"),
    "future": (describing("api=99"), "needs plugin API 99"),
    "unimplemented": (describing("aligners=[mldiff.Aligner('x', 'x')]"), "has no mldiff_align hook"),
    "aaa": (
        describing("aligners=[mldiff.Aligner('tokens', 'x')]") + ALIGN,
        "is taken by plugin 'tokens' (mldiff ",
    ),
    "command": (describing("aligners=[mldiff.Aligner('demo', 'x')]") + ALIGN, "taken by a command"),
    "flag": (
        describing("aligners=[mldiff.Aligner('x', 'x', options=attrs.make_class('O', ['limit']))]") + ALIGN,
        "the option name 'limit' is taken",
    ),
    "json": (describing(""), "its name is taken by plugin 'json' (mldiff "),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_plugin_that_cannot_load_is_listed_and_skipped(cli, site, name):
    code, reason = BROKEN[name]
    install_plugin(site, name, code)
    [line] = [line for line in cli("plugins").stdout.splitlines() if f"mldiff-{name}" in line]
    assert line.startswith(f"{name} (mldiff-{name} 1.2.3): broken: ")
    assert reason in line
    unrelated = cli("a.words", "a.words", "-f", "json")
    assert (unrelated.returncode, unrelated.stderr) == (0, "")
    assert_refused(cli("its-aligner", "a.words", "a.words"), f"mldiff-{name} 1.2.3", reason)


def test_debug_gives_the_traceback_of_a_broken_plugin(cli, site):
    install_plugin(site, "traced", "raise RuntimeError('no')")
    assert "plugin_traced.py" in cli("plugins", "--debug").stderr


def test_a_disabled_plugin_is_not_imported(cli, site, monkeypatch):
    install_plugin(site, "loud", "print('imported')")
    assert "loud (mldiff-loud 1.2.3): disabled" in cli("--disable-plugin", "loud", "plugins").stdout
    monkeypatch.setenv("MLDIFF_DISABLE_PLUGINS", "words,loud")
    assert_refused(cli("words", "a.words", "a.words"), "'words' (mldiff-words 1.2.3) is disabled")
    assert "plugin_loud" not in sys.modules


def faulty_aligner(align):
    class Faulty:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(aligners=[mldiff.Aligner("faulty", "words", automatic=False)])

        @mldiff.hookimpl
        def mldiff_align(self):
            return align()

    return Faulty


def rows_that_fail_half_way(start, stop):
    for row in range(start, stop):
        if row == 5000:
            raise KeyError("lost")
        yield Change("changed", "row", str(row))


ROW = Change("changed", "kind", "here")
FAULTS = {
    "ZeroDivisionError": lambda: 1 / 0,
    "it called sys.exit(0)": lambda: sys.exit(0),
    "returned NoneType": lambda: None,
    "a total of 0 and 1 changes": lambda: Findings("", sections=[Section("s", "S", [ROW], total=0)]),
    "two sections with one id": lambda: Findings("", sections=[Section("s", "S"), Section("s", "S")]),
    "in place of an mldiff.Section": lambda: Findings("", sections=[ROW]),
    "a row is a str": lambda: Findings("", sections=[Section("s", "S", ["row"], decides=False)]),
    "KeyError: 'lost'": lambda: Findings(
        "", sections=[Section("s", "S", LazyChanges(9000, rows_that_fail_half_way), decides=False)]
    ),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_failing_aligner_gives_inconclusive(host, reason):
    host.register(faulty_aligner(FAULTS[reason]))
    report = host.compare("words:a", "words:a", using="faulty")
    assert report.verdict == "inconclusive"
    assert report.problems[0].message.startswith("plugin 'Faulty' (registered in process)")
    assert reason in report.problems[0].message
    assert host.compare("words:a", "words:a").verdict == "same"


def test_rows_that_fail_while_saving_name_the_aligner_and_leave_no_file(host, tmp_path):
    section = Section("s", "S", LazyChanges(9000, rows_that_fail_half_way))
    host.register(faulty_aligner(lambda: Findings("", sections=[section])))
    report = host.compare("words:a", "words:a", using="faulty")
    with pytest.raises(PluginError, match=r"plugin 'Faulty' .* the rows of section 's': KeyError"):
        report.save(tmp_path / "r.json")
    assert list(tmp_path.iterdir()) == []
    assert host.compare("words:a", "words:a", using="faulty", ignore="s/row").verdict == "inconclusive"


def test_a_failing_wrapper_is_blamed_and_not_the_aligner(host):
    class Wrapper:
        @mldiff.hookimpl(wrapper=True)
        def mldiff_align(self):
            return (yield).no_such_field

    host.register(Wrapper)
    assert host.compare("words:a", "words:a").problems[0].message.startswith("plugin 'Wrapper'")


def test_a_failing_claim_matters_only_if_no_other_loader_is_left(host):
    class Claimer:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(loaders=[mldiff.Loader("claimer", "words")])

        @mldiff.hookimpl
        def mldiff_claim(self):
            raise RuntimeError("no")

        @mldiff.hookimpl
        def mldiff_load(self): ...

    host.register(Claimer)
    assert host.compare("words:a", "words:a").verdict == "same"
    assert "'Claimer'" in host.compare("other:a", "other:a", using="words").problems[0].message


def test_a_failure_on_the_command_line_exits_2_whatever_is_required(cli, site):
    code = describing("aligners=[mldiff.Aligner('quits', 'words', automatic=False)]")
    install_plugin(site, "quits", code + ALIGN.replace("...", "raise SystemExit(0)"))
    result = cli("quits", "a.words", "a.words", "--require", "differing<=0", "-f", "json")
    assert (result.returncode, result.stderr) == (2, "")
    assert "mldiff-quits 1.2.3" in result.stdout
    assert "Traceback" in cli("quits", "a.words", "a.words", "--debug").stderr
