"""onnxruntime, kept quiet, on one provider, and with its failures as short sentences."""

import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from mldiff import InputError
from mldiff.toolkit.extras import import_extra

CPU = "CPUExecutionProvider"

_FATAL_ONLY = 4
_LONGEST_REASON = 400
# The status prefix, C++ source locations and function signatures say nothing about the model.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^()]*::[^()]*\(.*?\)(?: const)?(?: \[.*?\])? |\S+ )"
)
_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: "
)


class RunError(Exception):
    """The runtime could not load or run a model. The message is its reason."""


def onnxruntime() -> Any:
    # Otherwise it reports usage over the network, and stores a device id in the user's home.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", "run", "running a model")


def find_provider(name: str, flag: str) -> str:
    """The full name of the available provider that is called `name`, as in `cuda`."""
    available = {_short(known): known for known in onnxruntime().get_available_providers()}
    # This one computes nothing itself: it sends special nodes to a web service.
    available.pop("azure", None)
    if _short(name) not in available:
        raise InputError(
            f"{flag}: this onnxruntime has no execution provider {name!r}; it has: {', '.join(available)}"
        )
    return str(available[_short(name)])


def _short(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


@attrs.frozen
class Runtime:
    """Opens sessions on one provider for models whose external data is under `folder`."""

    folder: Path
    provider: str = CPU
    timeout: float = 0

    def settings(self) -> Any:
        """Session options with the runtime's own optimisation off."""
        ort = onnxruntime()
        settings = ort.SessionOptions()
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.log_severity_level = _FATAL_ONLY
        # Most sessions run once. So weights stay mapped, and tensors are freed after use.
        settings.enable_cpu_mem_arena = False
        settings.enable_mem_pattern = False
        settings.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        settings.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self.folder)
        )
        return settings

    def open(self, model: ModelProto, settings: Any = None) -> "Session":
        ort = onnxruntime()
        with _explained():
            session = ort.InferenceSession(
                model.SerializeToString(),
                settings or self.settings(),
                [self.provider],
                enable_fallback=False,
                read_config_from_model=False,
            )
        # A provider whose libraries are missing is dropped with no more than a line in the log.
        if self.provider not in session.get_providers():
            raise RunError(f"{self.provider} is installed, but did not start")
        return Session(session, self.timeout)


class Session:
    """A loaded model. `output_types` are spelt as in `tensor(float)`."""

    def __init__(self, session: Any, timeout: float) -> None:
        self._session = session
        self._timeout = timeout
        self.output_types: dict[str, str] = {output.name: output.type for output in session.get_outputs()}

    def run(self, feeds: Mapping[str, Any], wanted: Sequence[str] = ()) -> dict[str, Any]:
        """The `wanted` outputs, or all of them."""
        wanted = list(wanted or self.output_types)
        settings = onnxruntime().RunOptions()
        settings.log_severity_level = _FATAL_ONLY
        timer = threading.Timer(
            min(self._timeout, threading.TIMEOUT_MAX), setattr, (settings, "terminate", True)
        )
        if self._timeout:
            timer.start()
        try:
            with _explained():
                return dict(zip(wanted, self._run(feeds, wanted, settings), strict=True))
        except RunError:
            if settings.terminate:
                raise RunTimeoutError(f"one run took longer than --timeout {self._timeout:g}") from None
            raise
        finally:
            timer.cancel()

    def _run(self, feeds: Mapping[str, Any], wanted: list[str], settings: Any) -> list[Any]:
        # The runtime's bridge to numpy refuses or misreads the types that come from ml_dtypes.
        if any(
            re.fullmatch(r"tensor\((bfloat|float[468][a-z]|u?int[24]\)).*", self.output_types[n])
            for n in wanted
        ):
            values = {name: _ort_value(value) for name, value in feeds.items()}
            return [_array(value) for value in self._session.run_with_ort_values(wanted, values, settings)]
        values = {name: _ort_value(value) if is_foreign(value) else value for name, value in feeds.items()}
        return list(self._session.run(wanted, values, settings))


class RunTimeoutError(RunError):
    """A run was given up."""


def is_foreign(value: object) -> bool:
    """Whether this is an array of a type that numpy itself lacks, such as bfloat16."""
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ != "numpy"


def _ort_value(array: Any) -> Any:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime().OrtValue.ortvalue_from_numpy_with_onnx_type(np.asarray(array, order="C"), code)


def _array(value: Any) -> Any:
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy_helper.to_array(
        TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    # The runtime's exceptions have no base class of their own.
    except Exception as error:
        reason = _NOISE.sub("", " ".join(str(error).split()))
        reason = _FAILED_NODE.sub(
            lambda found: f"{found[1]} node{f' {found[2]}' if found[2] else ''}: ", reason
        )
        reason = reason if len(reason) <= _LONGEST_REASON else reason[:_LONGEST_REASON] + "…"
        raise RunError(reason.rstrip(". ") or type(error).__name__) from None
