"""What a change of floating-point type did to the values."""

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array, differing


@attrs.define
class Narrowing:
    """The elements that lie outside the narrow type's range, by what became of them.

    They are `clamped` if they became some other finite number. `only_rounded` holds while every element
    is just the wide one, cast.
    """

    to_zero: int = 0
    to_infinity: int = 0
    clamped: int = 0
    only_rounded: bool = True

    def add(self, wide: Array, narrow: Array) -> None:
        with np.errstate(all="ignore"):
            cast = wide.astype(narrow.dtype)
            self.only_rounded = self.only_rounded and not differing(cast, narrow).any()
            # Types with no infinity overflow to NaN.
            suspects = np.flatnonzero((cast == 0) | ~np.isfinite(cast))
            lost = narrow[suspects[(wide[suspects] != 0) & np.isfinite(wide[suspects])]]
            zeros, infinities = int(np.count_nonzero(lost == 0)), int(np.count_nonzero(~np.isfinite(lost)))
        self.to_zero += zeros
        self.to_infinity += infinities
        self.clamped += len(lost) - zeros - infinities
