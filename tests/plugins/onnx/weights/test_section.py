import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from mldiff_plugins.onnx.weights.quantised import Quantisation
from mldiff_plugins.onnx.weights.section import weights_section
from mldiff_plugins.onnx.weights.values import Weight
from tests.plugins.onnx.storage.building import NUMBER_TYPES, random_bits, sparse, tensor_of, type_name


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f4")


def row(a, b, perm_a=None, perm_b=None):
    pair = Weight("w", tensor_of(a), perm=perm_a), Weight("v", tensor_of(b), perm=perm_b)
    (change,) = weights_section([pair]).changes
    return change


def test_one_changed_element_is_located():
    a = normal(700, 300)
    b = a.copy()
    a[650, 7], b[650, 7] = 1, 1.5
    change = row(a, b)
    assert (change.kind, change.where) == ("values", "w")
    assert change.data["name_b"] == "v"
    assert (change.data["changed"], change.data["max_abs"], change.data["index"]) == (1, 0.5, [650, 7])
    assert change.data["changed_share"] == 1 / 210_000
    assert change.data["relative_l2"] == pytest.approx(0.5 / np.linalg.norm(a.astype(float)), rel=1e-12)
    assert change.b[0].text == "1.5"
    assert change.note.startswith("float32[700, 300]: 1 of 210,000 changed; max error 0.5 at [650, 7]")


@pytest.mark.parametrize("code", NUMBER_TYPES, ids=type_name)
def test_every_type_gets_a_row(code):
    a, b = random_bits(code, [5, 7], seed=1), random_bits(code, [5, 7], seed=2)
    expected = sum(repr(x) != repr(y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True))
    assert row(a, b).data["changed"] == expected


def test_strings_have_no_errors():
    change = row(np.array(["a", "b"], object), np.array(["a", "é"], object))
    assert (change.data["changed"], change.data["index"], change.data["max_abs"]) == (1, [1], None)
    assert change.b[-1].text == "string[2] = ['a', 'é']"
    assert row(np.array(["1"], object), np.array([1])).kind == "type"


def test_the_sign_of_a_zero():
    change = row(np.float32([0.0]), np.float32([-0.0]))
    assert (change.data["changed"], change.data["max_abs"]) == (1, 0)
    assert "zero changed its sign" in change.note


def test_a_new_nan_is_never_shown_as_no_error():
    change = row(np.float32([1, 2]), np.float32([9, np.nan]))
    assert (change.data["max_abs"], change.data["max_abs_finite"]) == ("Infinity", 8)
    assert (change.data["non_finite"], change.data["index"]) == (1, [1])
    assert "NaN" in change.note


@pytest.mark.parametrize(
    ("shape", "perm"),
    [((3, 3), (1, 0)), ((900, 1100), (1, 0)), ((64, 64), (1, 0)), ((8, 4, 3, 3), (0, 2, 3, 1))],
)
def test_a_transposed_weight_is_recognised(shape, perm):
    a = normal(*shape)
    change = row(a, a.transpose(perm))
    assert (change.kind, change.data["changed"]) == ("transposed", 0)
    assert np.array_equal(a.transpose(perm).transpose(change.data["perm"]), a)


def test_a_change_in_a_transposed_weight_is_located_in_a():
    a = normal(900, 1100)
    b = a.T.copy()
    b[1000, 800] += 1
    change = row(a, b)
    assert (change.kind, change.data["changed"], change.data["index"]) == ("transposed", 1, [800, 1000])


def test_square_weights_are_not_called_transposed_by_chance():
    assert row(normal(4, 4), normal(4, 4, seed=1)).kind == "values"
    symmetric = np.eye(40, dtype="f4")
    edited = symmetric.copy()
    edited[30, 35] = 1
    assert row(symmetric, edited).kind == "values"


def test_the_readers_transposition_is_used_for_unrelated_values():
    a, b = normal(4, 6), normal(6, 4, seed=1)
    assert row(a, b, perm_b=(1, 0)).data["max_abs"] == np.abs(a.astype(float) - b.T).max()


def test_a_reshaped_weight():
    change = row(normal(4, 6), normal(6, 4))
    assert (change.kind, change.data["changed"]) == ("shape", 0)


def test_a_grown_table_is_compared_where_both_have_rows():
    a = normal(100, 8)
    change = row(a, np.vstack([a, normal(3, 8)]))
    assert (change.kind, change.data["max_abs"]) == ("shape", None)
    assert (change.data["common_part"]["elements"], change.data["common_part"]["changed"]) == (800, 0)


@pytest.mark.parametrize("swap", [False, True])
def test_values_lost_to_a_narrower_type(swap):
    wide = np.float32([1e-8, -1e-8, 0, 1e6, np.inf, 0.1])
    with np.errstate(over="ignore"):
        pair = wide, wide.astype("f2")
    change = row(*pair[:: -1 if swap else 1])
    assert (change.kind, change.data["flushed_to_zero"], change.data["flushed_to_infinity"]) == ("type", 2, 1)
    assert "2 flushed to zero in float16" in change.note


def test_a_converter_that_clamps_is_pointed_out():
    assert (
        "2 clamped to the range of float16" in row(np.float32([1e-12, -3e38]), np.float16([1e-7, -1e4])).note
    )


def test_a_cast_is_told_from_a_cast_and_an_edit():
    a = normal(100)
    b = a.astype(ml_dtypes.bfloat16)
    assert "only cast" in row(a, b).note
    b[5] = 0
    assert "only cast" not in row(a, b).note
    assert row(a, b).data["flushed_to_zero"] == 0


def test_codes_without_a_scale_are_marked():
    assert "no scale was found" in row(normal(4), np.int8([1, 2, 3, 4])).note
    assert "no scale" not in row(np.int64([1]), np.int8([2])).note


def test_sparse_against_dense():
    a = np.eye(50, dtype="f4")
    assert row(sparse(a), a * 2).data["changed"] == 50


def test_vast_sparse_tensors_are_not_expanded():
    def vast(places, values):
        parts = numpy_helper.from_array(np.float32(values), "w"), numpy_helper.from_array(np.array(places))
        return helper.make_sparse_tensor(*parts, [10**6, 10**6])

    data = row(vast([[1, 2], [5, 999_999]], [1, 2]), vast([[1, 2], [7, 7]], [1, 3])).data
    assert (data["elements"], data["changed"], data["max_abs"], data["index"]) == (10**12, 2, 3, [7, 7])


def test_a_transposition_that_no_reader_accounts_for_comes_first():
    square = normal(4, 4)
    weights = [Weight(name, tensor_of(square)) for name in ("accounted", "scaled", "wrong")]
    others = [
        Weight("b", tensor_of(square.T), perm=(1, 0)),
        Weight("b", tensor_of(square * 2)),
        Weight("b", tensor_of(square.T)),
    ]
    rows = weights_section(list(zip(weights, others, strict=True))).changes
    assert [change.where for change in rows] == ["wrong", "scaled", "accounted"]


def test_rows_come_worst_first():
    def pair(name, factor):
        return Weight(name, tensor_of(normal(9))), Weight(name, tensor_of(normal(9) * factor))

    unused = Weight("unused", tensor_of(normal(2)))
    section = weights_section([(None, unused), pair("small", 1.01), pair("nan", np.nan), pair("large", 2)])
    assert [change.where for change in section.changes] == ["nan", "large", "small", "unused"]
    assert section.changes[-1].op == "added"


SHAPES = st.lists(st.integers(0, 4), max_size=3)
TENSORS = st.builds(random_bits, st.sampled_from(NUMBER_TYPES), SHAPES, st.integers(0, 2)).map(tensor_of)
SMALL = st.integers(-1, 4)
QUANTISATIONS = st.builds(
    Quantisation,
    TENSORS,
    st.none() | TENSORS,
    SMALL,
    SMALL,
    st.sampled_from([0, 0, 2, 4, 8, 9]),
    st.none() | st.tuples(SMALL, SMALL),
)
PERMS = st.none() | st.lists(SMALL, max_size=3).map(tuple) | st.just((1, 0))
WEIGHTS = st.builds(Weight, st.just("w"), TENSORS, st.none() | QUANTISATIONS, PERMS)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=300)
@given(WEIGHTS, WEIGHTS)
def test_any_two_weights_give_one_row_of_plain_json(a, b):
    (change,) = weights_section([(a, b)]).changes
    assert json.loads(json.dumps(change.data, allow_nan=False)) == change.data
