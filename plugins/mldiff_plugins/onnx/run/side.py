"""One of the two models, ready to be run whole or in part."""

import functools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from mldiff_plugins.onnx.extraction import FREE_INITIALIZERS_IR, Cutter
from mldiff_plugins.onnx.run.lineage import trace_lineage
from mldiff_plugins.onnx.run.mapped import mapped
from mldiff_plugins.onnx.run.runtime import Runtime, Session
from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.model import Model

# Added to a value's name to make one that no graph is likely to hold.
_OWN = "::mldiff"
_WIDEST_ELEMENT_BYTES = 8
_ELEMENT_BYTES = {"float": 4, "int32": 4, "float16": 2, "bfloat16": 2, "int8": 1, "uint8": 1, "bool": 1}


class Side:
    """`label` is "A" or "B". `scratch` is a folder that is deleted after the comparison."""

    def __init__(self, label: str, model: Model, provider: str, timeout: float, scratch: Path) -> None:
        self.label = label
        self.model = model
        self.proto, folder = mapped(model, scratch / f"{label}.data")
        self.runtime = Runtime(folder, provider, timeout)
        self.cutter = Cutter(self.proto)
        self.inputs = {value.name: value for value in self.proto.graph.input}
        self.outputs = {value.name: value for value in self.proto.graph.output}
        # The nodes that lead to an output, in the file's own order if that is topological.
        live = sorted(self.cutter.upstream(self.outputs))
        self.order = self.cutter.upstream(name for position in live for name in self.cutter.makes[position])
        made = (name for position in self.order for name in self.cutter.makes[position])
        self.rank = {name: rank for rank, name in enumerate(made)}
        self.lineage = trace_lineage(model, self.cutter, self.order)

    def __str__(self) -> str:
        return f"{self.label} ({self.model.name})"

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.rank.__getitem__)

    @functools.cached_property
    def required_inputs(self) -> list[str]:
        return [name for name in self.inputs if name not in self.cutter.initializers]

    @property
    def feedable_inputs(self) -> Iterable[str]:
        """An old model lists every initializer as an input, but the runtime lets none be overridden."""
        return self.inputs if self.proto.ir_version >= FREE_INITIALIZERS_IR else self.required_inputs

    def open(self) -> Session:
        """The whole model, with no node or output added."""
        settings = self.runtime.settings()
        # This session runs several times, so it gains from keeping its memory.
        settings.enable_cpu_mem_arena = True
        return self.runtime.open(self.proto, settings)

    @functools.cached_property
    def element_types(self) -> dict[str, str]:
        """The runtime's name, such as `float`, for the type of each tensor between an input and an output."""
        wanted = [name for name in self.rank if name in self.lineage.varying or name in self.outputs]
        types = self.runtime.open(self._probe([], wanted)).output_types
        return {name: spelt[7:-1] for name, spelt in types.items() if spelt.startswith("tensor(")}

    def byte_sizes(self, feeds: Mapping[str, Any]) -> dict[str, int]:
        """How large each tensor is on these inputs, found by a run that keeps none of them."""
        names = self.element_types
        readers = [helper.make_node("Shape", [name], [name + _OWN]) for name in names]
        shapes = self.runtime.open(self._probe(readers, [name + _OWN for name in names])).run(feeds)
        return {
            name: int(shapes[name + _OWN].prod())
            * _ELEMENT_BYTES.get(self.element_types[name], _WIDEST_ELEMENT_BYTES)
            for name in names
        }

    def _probe(self, more_nodes: list[NodeProto], outputs: Iterable[str]) -> ModelProto:
        probe = self.cutter.cut(self.order, [], (ValueInfoProto(name=name) for name in outputs))
        probe.graph.node.extend(more_nodes)
        probe.graph.input.extend(self.inputs.values())
        if not any(opset.domain in ("", "ai.onnx") for opset in probe.opset_import):
            probe.opset_import.add(version=13)
        return probe

    def compute(self, wanted: Collection[str], given: Mapping[str, Any]) -> dict[str, Array]:
        """Run just the nodes between the `given` values and the `wanted` ones.

        A value may be both: its node computes it, and the nodes after that read the given one instead.
        """
        nodes = self.cutter.upstream(wanted, given)
        read = dict.fromkeys(name for position in nodes for name in self.cutter.reads[position])
        feeds = {name: given[name] for name in read if name in given}
        inputs = [self.inputs.get(name) or _declared(name, value) for name, value in feeds.items()]
        inputs += [self.inputs[name] for name in read if name in self.required_inputs and name not in feeds]
        renamed = {name: name + _OWN if name in feeds else name for name in wanted}
        piece = self.cutter.cut(nodes, inputs, (ValueInfoProto(name=name) for name in renamed.values()))
        # The runtime would hand a 16-bit result on unrounded, unless it passes through an Identity.
        rounded = [name for name in wanted if name not in feeds and self.element_types.get(name) == "float16"]
        diverted = {*feeds, *rounded}
        for node, position in zip(piece.graph.node, nodes, strict=True):
            if not diverted.isdisjoint(self.cutter.makes[position]):
                node.output[:] = [name + _OWN if name in diverted else name for name in node.output]
        piece.graph.node.extend(helper.make_node("Identity", [name + _OWN], [name]) for name in rounded)
        values = self.runtime.open(piece).run(feeds)
        return {name: values[renamed[name]] for name in wanted}


def _declared(name: str, value: Array) -> ValueInfoProto:
    # Only the rank: with known sizes, the runtime would reject an If branch that is not taken.
    return helper.make_tensor_value_info(name, element_code(value), [None] * value.ndim)


def element_code(value: Array) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(object) if value.dtype.kind in "SU" else value.dtype))
