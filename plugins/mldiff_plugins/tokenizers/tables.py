"""A base for the engines that read their pieces and the pieces' roles in one pass."""

import abc
import functools
from collections.abc import Mapping

from mldiff.toolkit.tokenizer import Engine, Role

Tables = tuple[dict[int, bytes], dict[int, Role]]


class TabledEngine(Engine):
    @abc.abstractmethod
    def read_tables(self) -> Tables:
        """The bytes of each id, and the role of each that is not plain."""

    def vocabulary(self) -> Mapping[int, bytes]:
        return self._tables[0]

    @functools.cached_property
    def roles(self) -> Mapping[int, Role]:
        return self._tables[1]

    @functools.cached_property
    def _tables(self) -> Tables:
        return self.read_tables()
