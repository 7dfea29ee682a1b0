"""One of the two models, ready to be run whole or in part."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from mldiff_plugins.onnx.extraction import Cutter
from mldiff_plugins.onnx.run.lineage import trace_lineage
from mldiff_plugins.onnx.run.mapped import mapped
from mldiff_plugins.onnx.run.runtime import Runtime, Session
from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.structure.protos import names_read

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
        self.lineage = trace_lineage(model, self.cutter)
        self.inputs = {value.name: value for value in self.proto.graph.input}
        self.outputs = [value.name for value in self.proto.graph.output]
        # The nodes that lead to an output, in the file's own order if that is topological.
        live = sorted(self.cutter.upstream(self.outputs))
        self.order = self.cutter.upstream(
            name for position in live for name in self.cutter.nodes[position].output
        )
        made = (name for position in self.order for name in self.cutter.nodes[position].output)
        self.rank = {name: rank for rank, name in enumerate(made) if name}

    def __str__(self) -> str:
        return f"{self.label} ({self.model.name})"

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.rank.__getitem__)

    @functools.cached_property
    def required_inputs(self) -> list[str]:
        return [name for name in self.inputs if name not in self.cutter.initializers]

    def open(self) -> Session:
        """The whole model, with no node or output added."""
        return self.runtime.open(self.proto)

    @functools.cached_property
    def element_types(self) -> dict[str, str]:
        """The runtime's name, such as `float`, for the type of each tensor between an input and an output."""
        wanted = [name for name in self.rank if name in self.lineage.varying or name in self.outputs]
        types = self.runtime.open(self._probe([], wanted)).output_types
        return {name: spelt[7:-1] for name, spelt in types.items() if spelt.startswith("tensor(")}

    def byte_sizes(self, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, int]:
        """How large each tensor is on these inputs, found by a run that keeps none of them."""
        counters = [helper.make_node("Size", [name], [name + _OWN]) for name in names]
        counts = self.runtime.open(self._probe(counters, [name + _OWN for name in names])).run(feeds)
        return {
            name: int(counts[name + _OWN])
            * _ELEMENT_BYTES.get(self.element_types[name], _WIDEST_ELEMENT_BYTES)
            for name in names
        }

    def _probe(self, more_nodes: list[NodeProto], outputs: Iterable[str]) -> ModelProto:
        nodes = [self.cutter.nodes[position] for position in self.order]
        probe = self.cutter.cut([*nodes, *more_nodes], [], (ValueInfoProto(name=name) for name in outputs))
        probe.graph.input.extend(self.inputs.values())
        if not any(opset.domain in ("", "ai.onnx") for opset in probe.opset_import):
            probe.opset_import.add(version=13)
        return probe

    def compute(self, wanted: Collection[str], given: Mapping[str, Any]) -> dict[str, Array]:
        """Run just the nodes between the `given` values and the `wanted` ones.

        A value may be both: its node computes it, and the nodes after that read the given one instead.
        """
        nodes = self.cutter.nodes_for(wanted, given)
        read = dict.fromkeys(name for node in nodes for name in names_read(node))
        feeds = {name: given[name] for name in read if name in given}
        inputs = [self.inputs.get(name) or _declared(name, value) for name, value in feeds.items()]
        inputs += [self.inputs[name] for name in read if name in self.required_inputs and name not in feeds]
        renamed = {name: name + _OWN if name in feeds else name for name in wanted}
        piece = self.cutter.cut(nodes, inputs, (ValueInfoProto(name=name) for name in renamed.values()))
        for node in piece.graph.node:
            if not feeds.keys().isdisjoint(node.output):
                node.output[:] = [name + _OWN if name in feeds else name for name in node.output]
        values = self.runtime.open(piece).run(feeds)
        return {name: values[renamed[name]] for name in wanted}


def _declared(name: str, value: Array) -> ValueInfoProto:
    # Only the rank: with known sizes, the runtime would reject an If branch that is not taken.
    return helper.make_tensor_value_info(name, element_code(value), [None] * value.ndim)


def element_code(value: Array) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(object) if value.dtype.kind in "SU" else value.dtype))
