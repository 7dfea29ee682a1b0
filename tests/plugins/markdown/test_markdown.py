import re

import pytest
from markdown_it import MarkdownIt

from mldiff import Change, Piece, Section
from mldiff.testing import check_plugin
from tests.support.reports import HOSTILE, region, regions, report_filled_with, report_of, report_of_rows

GITHUB_LIMIT = 65_536
# What GitHub links or replaces after parsing, outside code.
GITHUB_REFERENCE = re.compile(r"@\w|#\d|GH-\d|:\w+:|\$|\b[0-9a-f]{7,40}\b")


def parsed(report):
    blocks = MarkdownIt("gfm-like").parse(report.render("markdown"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def structure(report):
    return [token.type for token in parsed(report) if token.type not in ("text", "code_inline")]


def test_conforms():
    check_plugin("markdown")


def test_a_small_report():
    assert report_of_rows(region()).render("markdown").split("\n\n") == [
        "## mldiff test",
        "**Different:** A headline.",
        "### Rows (1)",
        "- `~ split` document 0",
        "  ```diff\n  - in│·2024  │·we   101\n  + in│·│20│24│·we   101 102 103\n  ```\n",
    ]


@pytest.mark.parametrize(
    "text", [*HOSTILE, "1. one", "1) one", "```", "`", "\\", "_a_", "<!--", "=", "a.com"]
)
def test_text_never_becomes_markup(text):
    report = report_filled_with(text)
    assert structure(report) == structure(report_filled_with("plain"))
    assert not any(GITHUB_REFERENCE.search(token.content) for token in parsed(report) if token.type == "text")


@pytest.mark.parametrize("text", ["`", "``a` b", "*a* <b>", "שלום 1"])
def test_a_reproducer_reads_back(text):
    tokens = parsed(report_of_rows(Change("added", "kind", "", snippet=text)))
    assert [token.content for token in tokens if token.type == "code_inline"][-1] == text


def test_a_million_rows_are_counted():
    text = report_of(regions(10**6)).render("markdown")
    assert "### Regions (10 of 1,000,000 shown)" in text
    assert "Not shown: 999,990 rows." in text


def test_any_report_fits_a_github_comment():
    long = "\u200b" * 5000
    rows = [Change("changed", long, long, [Piece(long)] * 3, snippet=long), region()] * 10
    sections = [Section(f"s{n}", long, rows[n % 2 :], note=long) for n in range(50)]
    metrics = {f"metric {n}": n for n in range(2000)}
    text = report_of(*sections, headline=long, metrics=metrics).render("markdown")
    assert len(text) < GITHUB_LIMIT
    assert f"Not shown: {sum(s.total for s in sections) - text.count('- `~ '):,} rows." in text
