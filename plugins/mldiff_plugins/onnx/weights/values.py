"""A weight as the matcher hands it over."""

import attrs

from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.weights.quantised import Quantisation


@attrs.frozen
class Weight:
    """A constant, how it is dequantised, and the order of axes in which its reader takes it.

    `copies` names all the constants that it stands for, if several changed alike. `reader` names a
    node that reads it, since exporters give many weights a name that says nothing.
    """

    name: str
    tensor: Tensor
    quantisation: Quantisation | None = None
    perm: tuple[int, ...] | None = None
    copies: tuple[str, ...] = ()
    reader: str = ""
