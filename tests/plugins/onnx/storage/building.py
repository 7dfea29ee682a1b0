"""Tensors of every type, and models that hold them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mldiff import Source
from mldiff_plugins.onnx.storage.loading import load_model

NUMBER_TYPES = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})
NARROW_BITS = {"int2": 2, "int4": 4, "float4": 4, "float6": 6}


def type_name(code):
    return TensorProto.DataType.Name(code)


def random_bits(code, shape, seed=0):
    """Any bit patterns that the type allows, NaNs and infinities included."""
    dtype = helper.tensor_dtype_to_np_dtype(code)
    bits = next((n for name, n in NARROW_BITS.items() if name in dtype.name), 1 if dtype == "?" else 8)
    count = int(np.prod(shape)) * dtype.itemsize
    return np.random.default_rng(seed).integers(0, 2**bits, count, np.uint8).view(dtype).reshape(shape)


def typed(array, name="w"):
    """A tensor in its type's own field, laid out as onnx.proto describes."""
    raw = numpy_helper.from_array(array, name)
    field = helper.tensor_dtype_to_field(raw.data_type)
    if field in ("float_data", "double_data"):
        numbers = array.ravel().view("f4" if field == "float_data" else "f8")
    elif array.dtype.kind in "iu":
        numbers = array.ravel()
    elif "float6" in array.dtype.name:
        numbers = array.ravel().view("u1")
    else:
        numbers = np.frombuffer(raw.raw_data, f"u{array.itemsize}")
    return TensorProto(name=name, data_type=raw.data_type, dims=array.shape, **{field: numbers.tolist()})


def sparse(array, coordinates=False, name="w"):
    places = np.argwhere(array) if coordinates else np.flatnonzero(array)
    values = numpy_helper.from_array(array[array != 0], name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(places), array.shape)


def holding(*tensors):
    """A model whose outputs are these initializers."""
    graph = onnx.GraphProto(name="g")
    for number, tensor in enumerate(tensors):
        is_sparse = isinstance(tensor, onnx.SparseTensorProto)
        (graph.sparse_initializer if is_sparse else graph.initializer).append(tensor)
        name = tensor.values.name if is_sparse else tensor.name
        graph.node.append(helper.make_node("Identity", [name], [f"y{number}"]))
        graph.output.add(name=f"y{number}")
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def saved(model, path, external=False):
    path.parent.mkdir(exist_ok=True)
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=external, location=f"{path.name}.data", size_threshold=0)
    return path


def load(given):
    return load_model(Source.of(given))


def first_tensor(given):
    model = load(given)
    return model.tensor([*model.proto.graph.initializer, *model.proto.graph.sparse_initializer][0])


def tensor_of(value):
    return first_tensor(
        holding(numpy_helper.from_array(value, "w") if isinstance(value, np.ndarray) else value)
    )
