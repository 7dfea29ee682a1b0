import itertools

import wcwidth
from hypothesis import given, settings
from hypothesis import strategies as st

from mldiff import Change, Piece
from mldiff.toolkit.sides import line_up
from mldiff.toolkit.stack import stack, value_lists
from tests.support.reports import region, texts, tokens

seeded = settings(derandomize=True, deadline=None, max_examples=150)


def drawn(a, b, width=80, pieces=20):
    pairs, _ = stack(Change("changed", "", "", a, b), width=width, pieces=pieces)
    return [line.text.rstrip() for pair in pairs for line in pair]


def bar_cells(line):
    return [wcwidth.wcswidth(line[:index]) for index, character in enumerate(line) if character == "│"]


def test_a_stands_above_b():
    assert drawn(region().a, region().b) == ["in│·2024  │·we", "in│·│20│24│·we"]


def test_a_special_piece_on_one_side_shifts_nothing():
    word = Piece("hi", mark="context", span=(0, 2))
    assert drawn([word], [Piece("<s>", mark="special", span=(0, 0)), word]) == ["    │hi", "│<s>│hi"]


def test_pieces_of_context_do_not_run_together():
    ids = tokens("1", "2", "3", "4", "5", context=2)
    assert drawn(ids, ids)[0] == "1 2│3│4 5"


def test_pieces_of_one_character_share_its_span():
    parts = [Piece(text, span=(0, 3)) for text in ("<0xE6>", "<0x97>")]
    assert drawn([Piece("日", span=(0, 3))], parts) == ["│日           │", "│<0xE6>│<0x97>│"]


@seeded
@given(st.text("ab日😀é", min_size=1, max_size=12), st.data())
def test_boundaries_that_the_sides_share_fall_in_one_cell(text, data):
    cuts = [sorted({0, len(text), *data.draw(st.sets(st.integers(0, len(text))))}) for _ in "ab"]
    sides = [tokens(*(text[x:y] for x, y in itertools.pairwise(side)), context=0) for side in cuts]
    a, b = (
        dict(zip(side, bar_cells(line), strict=True)) for side, line in zip(cuts, drawn(*sides), strict=True)
    )
    assert all(a[cut] == b[cut] for cut in a.keys() & b.keys())


spans = st.none() | st.tuples(st.integers(0, 5), st.integers(0, 5))
any_pieces = st.lists(st.builds(Piece, texts, mark=st.sampled_from(["changed", "context"]), span=spans))


@seeded
@given(any_pieces, any_pieces)
def test_any_spans_place_every_piece_once_and_within_the_width(a, b):
    sides = line_up(Change("changed", "", "", a, b), pieces=1000, characters=10)
    for given_pieces, side in ((a, sides.a), (b, sides.b)):
        assert [placed.piece for placed in side] == given_pieces
        assert all(x.start < x.stop <= y.start for x, y in itertools.pairwise(side))
    assert max(map(wcwidth.wcswidth, drawn(a, b, width=33))) <= 33


def test_a_difference_deep_in_a_long_piece_stays_in_view():
    a, b = drawn(*([Piece("x" * 5000 + middle + "y" * 5000, span=(0, 1))] for middle in "AB"))
    assert "xAy" in a
    assert "xBy" in b


def test_a_difference_after_many_equal_pieces_stays_in_view():
    a, b = ([Piece(str(n)) for n in range(500)] + [Piece(last)] for last in "AB")
    sides = line_up(Change("changed", "", "", a, b), pieces=10, characters=10)
    assert value_lists(sides) == ("498, 499, A", "498, 499, B")
    assert sides.left_out == "3 of A's 501 pieces and 3 of B's 501 pieces shown"


def test_lists_that_would_read_alike_are_fenced():
    change = Change("changed", "", "", [Piece("a, b")], [Piece("a"), Piece("b")])
    assert value_lists(line_up(change, pieces=9, characters=9)) == ("│a, b│", "│a│, │b│")


def test_a_lookalike_is_spelt_out():
    assert drawn(tokens("pay", context=0), tokens("pаy", context=0))[1] == "│p<U+0430>y│"
