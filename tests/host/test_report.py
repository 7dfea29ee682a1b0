import io
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mldiff
from mldiff import Change, LazyChanges, Problem, Report, Section
from mldiff.testing import sample_report

ROW = Change("changed", "kind", "here")


def numbered(length, built=None):
    def build(start, stop):
        if built is not None:
            built.append((start, stop))
        return [Change("changed", "row", str(row)) for row in range(start, stop)]

    return LazyChanges(length, build)


@pytest.mark.parametrize(
    ("sections", "problems", "verdict"),
    [
        ([Section("s", "S")], [], "same"),
        ([Section("s", "S", [ROW], decides=False)], [], "same"),
        ([Section("s", "S", [ROW])], [], "different"),
        ([Section("s", "S", total=3)], [], "different"),
        ([], [Problem("p", partial=True)], "inconclusive"),
        ([Section("s", "S", [ROW])], [Problem("p", partial=True)], "different"),
        ([Section("s", "S", [ROW])], [Problem("p")], "inconclusive"),
    ],
)
def test_verdict_follows_from_sections_and_problems(sections, problems, verdict):
    assert Report(aligner="x", headline="", sections=sections, problems=problems).verdict == verdict


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 30), st.slices(40), st.slices(40))
def test_lazy_changes_slice_as_a_list_does(length, first, second):
    lazy = numbered(length)
    assert list(lazy[first][second]) == list(lazy)[first][second]


def test_only_the_rows_read_are_built():
    built = []
    changes = numbered(10**12, built)
    assert [change.where for change in changes[5:][:2]] == ["5", "6"]
    assert changes[-1].where == str(10**12 - 1)
    assert built == [(5, 7), (10**12 - 1, 10**12)]
    with pytest.raises(IndexError):
        changes[10**12]


def test_a_builder_that_gives_too_few_rows_is_an_error():
    with pytest.raises(ValueError, match="0 to 3"):
        list(LazyChanges(3, lambda start, stop: [ROW]))


def test_keep_counts_what_it_drops_across_batches():
    kept = Section("s", "S", numbered(5000)).keep(lambda row: int(row.where) % 1000 != 7)
    assert (kept.total, kept.ignored) == (4995, 5)
    assert [int(row.where) for row in kept.changes] == [n for n in range(5000) if n % 1000 != 7]


def test_metrics_are_plain_numbers():
    metrics = mldiff.Findings("", {"n": np.int64(3), "x": np.float32(0.5)}).metrics
    assert [(type(value), value) for value in metrics.values()] == [(int, 3), (float, 0.5)]
    with pytest.raises(TypeError, match="'n' is a str"):
        mldiff.Findings("", {"n": "3"})


def test_figures_refuse_what_cannot_be_drawn():
    with pytest.raises(ValueError, match="one cell for each column"):
        mldiff.Table("t", ["a", "b"], [[1]])
    with pytest.raises(ValueError, match="finite"):
        mldiff.Series("s", [(0, math.nan)])
    with pytest.raises(ValueError, match="not in it"):
        mldiff.Diagram("d", [mldiff.Node("a", "A")], [mldiff.Edge("a", "b")])


def test_an_unknown_section_lists_the_known():
    with pytest.raises(KeyError, match="rows, figures, empty"):
        sample_report().section("regions")


@pytest.mark.parametrize("format", ["text", "json", "html", "markdown"])
def test_a_binary_stream_gets_utf8(format):
    stream = io.BytesIO()
    sample_report().write(stream, format)
    assert stream.getvalue().decode() == sample_report().render(format)
