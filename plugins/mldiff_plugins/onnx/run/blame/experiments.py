"""Runs of B in which some of its tensors are replaced by A's, each measured against A."""

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mldiff_plugins.onnx.run.blame.activations import Activations, batches, record
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.blame.lookalikes import lookalikes, sketches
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
    """On one sample, for the `joints` that it is made with or any part of them."""

    def __init__(self, pair: Pair, joints: Joints, sample: Sample) -> None:
        self._pair, self._twin = pair, joints.twin
        self._share = pair.options.memory * 2**20 // _SHARES
        self._feeds = pair.slots.feeds(pair.b, sample)
        # By a piece's joint and parents, since most pieces stay as they are when some joints are dropped.
        self._created: dict[tuple[str, ...], Gap | None] = {}
        self._released: dict[tuple[str, ...], Gaps] = {}
        self._feeds_a = pair.slots.feeds(pair.a, sample)
        self._sizes_a, sizes_b = pair.a.byte_sizes(self._feeds_a), pair.b.byte_sizes(self._feeds)
        self._sizes = sizes_b | {b: max(sizes_b[b], self._sizes_a[a]) for b, a in joints.twin.items()}
        self._truth = Activations(self._share, pair.scratch)
        groups = batches(pair.a.in_order(joints.in_a), self._sizes_a, self._share)
        record(pair.a, groups, self._feeds_a, self._truth)
        with self._recorded(joints.twin, self._feeds) as values:
            self._dtypes = {name: values.dtype(name) for name in values}
            self._free = {name: self._gap(name, values[name]) for name in values if not self._is_random(name)}

    def close(self) -> None:
        self._truth.close()

    def _is_random(self, name: str) -> bool:
        return self._pair.random_source(self._twin[name], name) is not None

    def free(self, joints: Joints) -> Gaps:
        """The gap at each joint when B runs by itself, but for those that are random."""
        return {name: gap for name, gap in self._free.items() if name in joints.twin}

    def created(self, joints: Joints) -> Gaps:
        """The gap at each joint when its piece is fed A's values. Those that cannot be fed are left out."""
        pieces = {name: (name, *parents) for name, parents in joints.parents.items()}
        unfit = {name for name in joints.twin if not self._survives_cast(name)}
        wanted = []
        for name, piece in pieces.items():
            if piece not in self._created:
                self._created[piece] = self._free[name] if self._inherits_nothing(name, joints) else None
                if not self._created[piece] and unfit.isdisjoint(piece[1:]) and not self._draws(name, joints):
                    wanted.append(name)
        for name, value in self._fed(wanted, joints):
            self._created[pieces[name]] = self._gap(name, value)
        return {name: gap for name, piece in pieces.items() if (gap := self._created[piece])}

    def _fed(self, names: Sequence[str], joints: Joints) -> Iterator[tuple[str, Array]]:
        given = _Borrowed(self, joints.twin, self._feeds)
        pending = list(batches(names, self._sizes, self._share))
        while pending:
            batch = pending.pop()
            try:
                yield from self._pair.b.compute(batch, given).items()
            except RunError:
                # Halve the batch until only the piece that fails is lost.
                pending += [batch[: len(batch) // 2], batch[len(batch) // 2 :]] if len(batch) > 1 else []

    def released(self, names: Sequence[str], joints: Joints) -> Gaps:
        """The gaps when B computes these joints itself from A's values for the others; none if it fails."""
        own = set(names)
        fed = dict.fromkeys(parent for name in names for parent in joints.parents[name] if parent not in own)
        if (trial := (*names, *fed)) not in self._released:
            self._released[trial] = {}
            with (
                contextlib.suppress(RunError),
                self._recorded(names, _Borrowed(self, fed, self._feeds)) as values,
            ):
                self._released[trial] = {name: self._gap(name, values[name]) for name in names}
        return self._released[trial]

    def inner_pairs(self, name: str, joints: Joints) -> dict[str, str]:
        """Tensors inside a joint's two pieces that look alike when both are fed A's values."""
        given_a = ChainMap[str, Any](self._truth, self._feeds_a)  # type: ignore[arg-type]
        sides = (
            (self._pair.a, joints.twin[name], joints.in_a, given_a, self._sizes_a),
            (self._pair.b, name, joints.twin, _Borrowed(self, joints.twin, self._feeds), self._sizes),
        )
        found = []
        for side, end, edges, given, sizes in sides:
            made = (made for at in side.cutter.upstream([end], edges) for made in side.cutter.makes[at])
            groups = batches(
                [inner for inner in made if inner in sizes and inner not in edges], sizes, self._share
            )
            try:
                found.append(
                    sketches(item for group in groups for item in side.compute(group, given).items())
                )
            except RunError:
                return {}
        return lookalikes(*found)

    def borrow(self, name: str) -> Array:
        """A's value for a joint, in B's type."""
        with np.errstate(all="ignore"):
            return self._truth[self._twin[name]].astype(self._dtypes[name], copy=False)

    def _inherits_nothing(self, name: str, joints: Joints) -> bool:
        return all(near in self._free for near in (name, *joints.parents[name])) and all(
            self._free[parent].is_exact for parent in joints.parents[name]
        )

    def _survives_cast(self, name: str) -> bool:
        """A value that overflows B's type would make the pieces that read it look guilty."""
        is_same_type = self._truth.dtype(self._twin[name]) == self._dtypes[name]
        return is_same_type or self._gap(name, self.borrow(name)).kind is None

    def _draws(self, name: str, joints: Joints) -> bool:
        drawn = (self._pair.a.lineage.drawn, self._pair.b.lineage.drawn)
        return self._is_random(name) and any(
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
