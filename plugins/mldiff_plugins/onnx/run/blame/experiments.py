"""Runs of B in which some of its tensors are replaced by A's, each measured against A."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mldiff_plugins.onnx.run.blame.activations import Activations, batches, record
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.inputs.slots import Sample
from mldiff_plugins.onnx.run.masks import without_masks
from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.runtime import RunError
from mldiff_plugins.onnx.run.tolerance import Gap, measure
from mldiff_plugins.onnx.storage.elements import Array

Gaps = dict[str, Gap]

# The budget is shared by A's tensors, B's, a batch's inputs and its outputs.
_SHARES = 4


class Experiments:
    """On one sample. `free` holds the gap at each joint when B runs by itself, but for random ones."""

    def __init__(self, pair: Pair, joints: Joints, sample: Sample) -> None:
        self._pair, self._twin = pair, joints.twin
        self._share = pair.options.memory * 2**20 // _SHARES
        self._feeds = pair.slots.feeds(pair.b, sample)
        feeds_a, names_a = pair.slots.feeds(pair.a, sample), pair.a.in_order(joints.in_a)
        sizes_a = pair.a.byte_sizes(names_a, feeds_a)
        sizes_b = pair.b.byte_sizes(list(joints.twin), self._feeds)
        self._sizes = {b: max(sizes_b[b], sizes_a[a]) for b, a in joints.twin.items()}
        self._truth = Activations(self._share, pair.scratch)
        record(pair.a, batches(names_a, sizes_a, self._share), feeds_a, self._truth)
        with self._recorded(joints.twin, self._feeds) as values:
            self._dtypes = {name: values.dtype(name) for name in values}
            self.free = {name: self._gap(name, values[name]) for name in values if not self.is_random(name)}

    def close(self) -> None:
        self._truth.close()

    def is_random(self, name: str) -> bool:
        return self._pair.random_source(self._twin[name], name) is not None

    def created(self, joints: Joints) -> Gaps:
        """The gap at each joint when its piece is fed A's values. Those that cannot be fed are left out."""
        gaps = {name: self.free[name] for name in joints.twin if self._inherits_nothing(name, joints)}
        unfit = {name for name in joints.twin if not self._survives_cast(name)}
        wanted = [
            name
            for name, parents in joints.parents.items()
            if name not in gaps and unfit.isdisjoint(parents) and not self._draws(name, joints)
        ]
        given = _Borrowed(self, joints.twin, self._feeds)
        pending = list(batches(wanted, self._sizes, self._share))
        while pending:
            batch = pending.pop()
            try:
                gaps |= {
                    name: self._gap(name, value) for name, value in self._pair.b.compute(batch, given).items()
                }
            except RunError:
                # Halve the batch until only the piece that fails is lost.
                pending += [batch[: len(batch) // 2], batch[len(batch) // 2 :]] if len(batch) > 1 else []
        return {name: gaps[name] for name in joints.twin if name in gaps}

    def released(self, names: Sequence[str], joints: Joints) -> Gaps | None:
        """The gaps when B computes these joints itself, and is fed A's values for all the others."""
        own = set(names)
        parents = (parent for name in names for parent in joints.parents[name] if parent not in own)
        try:
            with self._recorded(names, _Borrowed(self, dict.fromkeys(parents), self._feeds)) as values:
                return {name: self._gap(name, values[name]) for name in names}
        except RunError:
            return None

    def borrow(self, name: str) -> Array:
        """A's value for a joint, in B's type."""
        with np.errstate(all="ignore"):
            return self._truth[self._twin[name]].astype(self._dtypes[name], copy=False)

    def _inherits_nothing(self, name: str, joints: Joints) -> bool:
        return all(near in self.free for near in (name, *joints.parents[name])) and all(
            self.free[parent].is_exact for parent in joints.parents[name]
        )

    def _survives_cast(self, name: str) -> bool:
        """A value that overflows B's type would make the pieces that read it look guilty."""
        is_same_type = self._truth.dtype(self._twin[name]) == self._dtypes[name]
        return is_same_type or self._gap(name, self.borrow(name)).kind is None

    def _draws(self, name: str, joints: Joints) -> bool:
        drawn = (self._pair.a.lineage.drawn, self._pair.b.lineage.drawn)
        return self.is_random(name) and any(
            not names.isdisjoint(node.output)
            for names, piece in zip(drawn, joints.pieces(name), strict=True)
            for node in piece
        )

    def _gap(self, name: str, value: Array) -> Gap:
        twin = self._twin[name]
        return measure(*without_masks(self._truth[twin], value), self._pair.default_tolerance(twin, name))

    @contextlib.contextmanager
    def _recorded(self, names: Iterable[str], given: Mapping[str, Any]) -> Iterator[Activations]:
        with contextlib.closing(Activations(self._share, self._pair.scratch)) as values:
            record(self._pair.b, batches(names, self._sizes, self._share), given, values)
            yield values


class _Borrowed(Mapping[str, Any]):
    """B's inputs, and A's values for some joints, each read only when it is needed."""

    def __init__(
        self, experiments: Experiments, joints: Mapping[str, object], feeds: Mapping[str, Any]
    ) -> None:
        self._borrow, self._joints, self._feeds = experiments.borrow, joints, feeds

    def __getitem__(self, name: str) -> Any:
        return self._borrow(name) if name in self._joints else self._feeds[name]

    def __contains__(self, name: object) -> bool:
        return name in self._joints or name in self._feeds

    def __iter__(self) -> Iterator[str]:
        return iter({**self._feeds, **self._joints})

    def __len__(self) -> int:
        return sum(1 for _ in self)
