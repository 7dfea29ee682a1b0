import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mldiff import InputError
from mldiff.toolkit.ids import as_ids, first_diff_index, is_identical, match_prefix
from tests.support import needs

FORMS = [list, tuple, np.array, lambda ids: np.array([ids], np.int32)]
few_ids = st.lists(st.integers(-1, 2), max_size=8)


def plain_match(processed, new, time_step):
    matched = 0
    for old, id_ in zip(processed[time_step:], new, strict=False):
        if old != id_ or id_ < 0:
            break
        matched += 1
    return matched


@pytest.mark.parametrize("form", FORMS)
def test_the_cases_of_litert(form):
    cases = list(map(json.loads, needs.shared_file("litert_prefix_cases.jsonl").read_text().splitlines()))
    assert len(cases) == 10
    for case in cases:
        match = match_prefix(form(case["processed_tokens"]), form(case["input_ids"]), case["time_step"])
        assert list(match.remaining) == case["expected_input_ids"]
        assert match.time_step == case["expected_time_step"]


@settings(derandomize=True, deadline=None)
@given(few_ids, few_ids, st.integers(0, 8), st.sampled_from(FORMS))
def test_equals_a_plain_loop(a, b, time_step, form):
    time_step = min(time_step, len(a))
    matched = plain_match(a, b, time_step)
    match = match_prefix(form(a), form(b), time_step)
    assert (match.matched, match.time_step, list(match.remaining)) == (
        matched,
        time_step + matched,
        b[matched:],
    )
    differing = [
        index for index in range(max(len(a), len(b))) if a[index : index + 1] != b[index : index + 1]
    ]
    assert first_diff_index(form(a), form(b)) == min(differing, default=None)
    assert is_identical(form(a), form(b)) == (a == b)


@pytest.mark.parametrize("position", [0, 1023, 1024, 5119, 5120, 299_999])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_a_difference_or_placeholder_is_found_in_any_chunk(position, form):
    same, other = np.arange(300_000), np.arange(300_000)
    other[position] = -1
    assert first_diff_index(form(same), form(other)) == position
    assert match_prefix(form(other), form(other)).matched == position


def test_inputs_are_not_changed():
    processed, new = [1, 2, 3], [1, 2, 4]
    match_prefix(processed, new).remaining.clear()
    assert (processed, new) == ([1, 2, 3], [1, 2, 4])


@pytest.mark.parametrize("time_step", [-1, 4])
def test_a_time_step_outside_the_processed_ids_is_refused(time_step):
    with pytest.raises(InputError, match="outside the processed ids"):
        match_prefix([1, 2, 3], [1], time_step)


def test_large_ids_of_mixed_types_are_compared_exactly():
    assert first_diff_index(np.array([2**62], np.uint64), np.array([2**62 + 1], np.int64)) == 0


@pytest.mark.parametrize("ids", [[1.5], ["1"], [[1], [2]], [[1], [2, 3]], 5, [2**63], [True], None])
def test_what_is_not_one_list_of_ids_is_refused(ids):
    with pytest.raises(InputError, match="x: "):
        as_ids(ids, "x")
