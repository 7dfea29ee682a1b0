"""Weights and storage through the whole comparison."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import mldiff
from tests.plugins.onnx import models
from tests.plugins.onnx.storage.building import holding, saved, sparse, typed
from tests.support.cli import assert_refused, run_mldiff

VALUES = np.arange(6000, dtype="f4").reshape(60, 100)


def model_of(values):
    return holding(numpy_helper.from_array(values, "w"))


def test_every_weight_of_quantised_minilm_against_numpy():
    paths = models.minilm_path(), models.minilm_path("model_quantized")
    a, b = ({t.name: numpy_helper.to_array(t) for t in onnx.load(p).graph.initializer} for p in paths)
    rows = mldiff.compare(*paths).section("weights").changes
    assert {row.data["name_b"] for row in rows} == {name for name in b if name.endswith("_quantized")}
    for row in rows:
        name = row.data["name_a"]
        codes, scale, zero_point = (b[f"{name}_{part}"] for part in ("quantized", "scale", "zero_point"))
        real, errors = (
            a[name].astype(float),
            a[name].astype(float) - (codes.astype("f4") - zero_point) * scale,
        )
        assert row.kind == "quantised"
        assert row.data["max_abs"] == np.abs(errors).max() == abs(errors[tuple(row.data["index"])])
        assert row.data["relative_l2"] == pytest.approx(
            np.linalg.norm(errors) / np.linalg.norm(real), rel=1e-9
        )


def test_storage_is_cosmetic(tmp_path):
    inline = saved(model_of(VALUES), tmp_path / "inline.onnx")
    external = saved(model_of(VALUES), tmp_path / "external.onnx", external=True)
    for other in (external, saved(holding(typed(VALUES)), tmp_path / "typed.onnx"), holding(sparse(VALUES))):
        assert mldiff.compare(inline, other).verdict == "same"
        assert mldiff.compare(inline, other, strict=True).verdict == "different"


def test_equal_model_files_with_other_data_differ(tmp_path):
    edited = VALUES.copy()
    edited[11, 7] += 2
    a, b = (
        saved(model_of(v), tmp_path / side / "m.onnx", external=True)
        for v, side in [(VALUES, "a"), (edited, "b")]
    )
    assert a.read_bytes() == b.read_bytes()
    (row,) = mldiff.compare(a, b).section("weights").changes
    assert (row.data["max_abs"], row.data["index"]) == (2, [11, 7])


def test_a_model_with_short_data_is_not_the_same_as_itself(tmp_path):
    path = saved(model_of(VALUES), tmp_path / "m.onnx", external=True)
    (tmp_path / "m.onnx.data").write_bytes(bytes(100))
    assert_refused(run_mldiff(path, path), "m.onnx.data", "has only 100")


def test_a_report_is_never_saved_over_external_data(tmp_path):
    path = saved(model_of(VALUES), tmp_path / "m.onnx", external=True)
    with pytest.raises(mldiff.InputError):
        mldiff.compare(path, path).save(tmp_path / "m.onnx.data", "json")
    assert (tmp_path / "m.onnx.data").read_bytes() == VALUES.tobytes()


def test_rows_outlive_the_files(tmp_path):
    a, b = (saved(model_of(VALUES * factor), tmp_path / f"{factor}.onnx") for factor in (1, 2))
    report = mldiff.compare(a, b)
    a.unlink(), b.unlink()
    assert "max error 5,999 at [59, 99]" in report.render(width=200)
