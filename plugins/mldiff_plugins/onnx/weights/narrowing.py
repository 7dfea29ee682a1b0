"""What a change of floating-point type did to the values."""

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array, ElementType, differing


@attrs.define
class Narrowing:
    """The elements that lie outside the range of `element`, by what became of them.

    They are `clamped` if they became some other finite number. `only_cast` holds while every element
    is just the other side's, rounded.
    """

    element: ElementType
    to_zero: int = 0
    to_infinity: int = 0
    clamped: int = 0
    only_cast: bool = True

    def add(self, a: Array, b: Array) -> None:
        wide, narrow = (a, b) if b.dtype == self.element.dtype else (b, a)
        with np.errstate(all="ignore"):
            cast = wide.astype(narrow.dtype)
            self.only_cast = self.only_cast and not differing(cast, narrow).any()
            # Types with no infinity overflow to NaN.
            suspects = np.flatnonzero((cast == 0) | ~np.isfinite(cast))
            lost = narrow[suspects[(wide[suspects] != 0) & np.isfinite(wide[suspects])]]
            zeros, infinities = int(np.count_nonzero(lost == 0)), int(np.count_nonzero(~np.isfinite(lost)))
        self.to_zero += zeros
        self.to_infinity += infinities
        self.clamped += len(lost) - zeros - infinities


def narrowings(a: ElementType, b: ElementType) -> list[Narrowing]:
    """One for the narrower of two real floating-point types, or for each if they are equally wide."""
    if a is b or not all(element.is_float and element.dtype.kind != "c" for element in (a, b)):
        return []
    return [Narrowing(element) for element in (b, a) if element.bits == min(a.bits, b.bits)]
