"""Choosing the stages and tables of a transform whose signals fit the cache."""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.fft import bundles, spread, stages
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, new
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.records import flattened
from fastops._simd.lang.target import vector_width

MOST_POINTS = 8192  # of signals in lanes, whose buffer should stay in L2
_ODD_RADICES = (3, 5, 7, 11, 13, 17, 19, stages.LARGEST_RADIX)
_SPREAD = 8  # lanes for one signal, of which its first butterfly fills one with each leg
_SHORT_ROW_POINTS = 200
_BLOCK_BYTES = 1 << 15


class Kind(enum.Enum):
    FORWARD = "fft"
    BACKWARD = "ifft"
    FROM_REAL = "rfft"
    TO_REAL = "irfft"

    __hash__ = object.__hash__  # Enum's own runs in Python, for each cached plan

    def __init__(self, name: str) -> None:
        self.is_forward = not name.startswith("i")

    @property
    def on_complex(self) -> "Kind":
        """The complex transform in the same direction."""
        return Kind.FORWARD if self.is_forward else Kind.BACKWARD


class Transform(NamedTuple):
    """One axis's transform: its input is cut or padded to what `length` samples call for."""

    kind: Kind
    length: int
    real: DType  # float32 or float64
    scale: float = 1.0
    mirror: int = 0  # 1 or -1: extend a real signal's spectrum to its whole fft or ifft

    @property
    def source_dtype(self) -> DType:
        return self.real if self.kind is Kind.FROM_REAL else dt.complex_dtype(self.real)

    @property
    def target_dtype(self) -> DType:
        return self.real if self.kind is Kind.TO_REAL else dt.complex_dtype(self.real)

    @property
    def source_length(self) -> int:
        return self.length // 2 + 1 if self.kind is Kind.TO_REAL else self.length

    @property
    def target_length(self) -> int:
        halved = self.kind is Kind.FROM_REAL and not self.mirror
        return self.length // 2 + 1 if halved else self.length

    @property
    def is_paired(self) -> bool:
        """Whether two real samples make a point."""
        return self.kind in (Kind.FROM_REAL, Kind.TO_REAL) and self.length % 2 == 0

    @property
    def points(self) -> int:
        return self.length // 2 if self.is_paired else self.length


class Layout(NamedTuple):
    """Dense slabs of signals. In a slab they are rows, or else columns."""

    slabs: int
    signals: int
    given: int  # elements in each signal of the source
    from_rows: bool
    to_rows: bool


def _radices(points: int) -> list[int]:
    """The factors of `points` that we have butterflies for, in the order of their stages.

    The first is the one that fills the most lanes of a spread signal.
    """
    found = []
    for radix in (8, 4, 2, *_ODD_RADICES):
        while points % radix == 0:
            found.append(radix)
            points //= radix
    if fitting := [radix for radix in found if radix <= _SPREAD]:
        found.insert(0, found.pop(found.index(max(fitting))))
    return found


def can_spread(transform: Transform) -> bool:
    """Whether the stages of `spread` can do this transform."""
    points, factors = transform.points, _radices(transform.points)
    is_whole = transform.is_paired or transform.kind is transform.kind.on_complex
    return is_whole and math.prod(factors) == points >= 64 and 2 < factors[0] <= _SPREAD


def _spreads(transform: Transform, layout: Layout) -> bool:
    """Signals that fill the lanes are faster there, as long as the buffer stays cached."""
    is_plain = layout.from_rows and layout.to_rows and layout.given >= transform.source_length
    wants = layout.signals <= _SPREAD // 2 or transform.points > MOST_POINTS
    return is_plain and wants and can_spread(transform)


def _width_for(transform: Transform, layout: Layout) -> int:
    """More than 8 long rows that are written at once evict each other from L1."""
    if layout.signals == 1:  # scalar code rounds as a lane does, and needs no transposes
        return 1
    width = vector_width(transform.real)
    are_long_rows = layout.to_rows and transform.points > _SHORT_ROW_POINTS
    return min(width, 8) if are_long_rows or layout.signals <= 8 else width


def roots(exponents: np.ndarray, length: int) -> np.ndarray:
    """exp(-2 pi i k / length) in double precision. Quarter turns are taken out exactly."""
    quarters = (4 * exponents + length // 2) // length
    rest = (4 * exponents - quarters * length) / length
    return np.array([1, -1j, -1, 1j])[quarters % 4] * np.exp(-0.5j * np.pi * rest)


def convenient_length(least: int) -> int:
    """1, 3 or 5 times a power of two."""
    return min(odd << (ceil_div(least, odd) - 1).bit_length() for odd in (1, 3, 5))


@functools.cache
def _turns(radix: int) -> np.ndarray:
    """The table of `decimate_any`."""
    half = radix // 2
    bins = np.arange(1, half + half % 2 + 1).reshape(-1, 1, 2)
    return roots(-bins * np.arange(1, half + 1)[:, None], radix)


def _cells(points: np.ndarray) -> np.ndarray:
    return np.add.outer(2 * points, (0, 1))


def _as_points(values: np.ndarray) -> np.ndarray:
    """Complex numbers whose last axis is the lanes, laid out as a buffer's points."""
    return np.stack([values.real, values.imag], -2)


def _mirrored(order: np.ndarray, length: int, direction: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells and signs of a whole spectrum whose first half is at the points `order`."""
    bins, signs = direction * np.arange(length) % length, np.ones((length, 2))
    signs[2 * bins > length, 1] = -1
    return _cells(order[np.minimum(bins, length - bins)]), signs


class Plan:
    """With `twist`, element j of signal k is first turned by j k / twist of a clockwise turn."""

    def __init__(self, transform: Transform, layout: Layout, threads: int, twist: int = 0) -> None:
        self._transform, self._layout = transform, layout
        self._complex = dt.complex_dtype(transform.real)
        spreads = not twist and _spreads(transform, layout)
        self._together = width = 1 if spreads else _width_for(transform, layout)
        self._width = _SPREAD if spreads else width
        self._tables: list[np.ndarray] = []
        self._stages: list[stages.Stage] = []
        self._start = 0  # the point of the buffer at which the signals now begin
        self._room = transform.points + 1  # in points
        if spreads:
            self._spread()
        else:
            self._load()
            if twist:
                self._twist(twist)
            self._store(self._compute())

        buffer_bytes = self._room * width * self._complex.itemsize + CACHE_LINE
        groups = layout.slabs * ceil_div(layout.signals, width)
        # Groups are independent, so blocks may follow the thread count. Runs help prefetching.
        per_block = max(_BLOCK_BYTES // buffer_bytes, min(groups // (4 * threads), 16), 1)
        source_size, target_size = transform.source_dtype.itemsize, transform.target_dtype.itemsize
        walk = stages.Walk(
            width=width,
            signals=layout.signals,
            groups=groups,
            groups_per_block=per_block,
            source_slab=layout.signals * layout.given * source_size,
            source_signal=(layout.given if layout.from_rows else 1) * source_size,
            target_slab=layout.signals * transform.target_length * target_size,
            target_signal=(transform.target_length if layout.to_rows else 1) * target_size,
            buffer_bytes=buffer_bytes,
            stage_count=len(self._stages),
            stages=[word for stage in self._stages for word in flattened(stage)],
        )
        blocks = ceil_div(groups, per_block)
        vectors = self._room * width / self._width
        workers, nanoseconds = min(blocks, threads), groups * (50 + 5 * vectors * walk.stage_count)
        self._buffers = (workers * buffer_bytes,)
        self._grid = grid.Grid(stages.task().address, blocks, nanoseconds, walk, workers)
        self._grid.tables += self._tables

    def apply(self, source: AnyArray, result: AnyArray) -> None:
        """Record the launch if `result` is a `Ref`, and else run it."""
        is_planned = isinstance(result, Ref)
        buffers = (new if is_planned else grid.empty)(self._buffers, dt.UINT8)
        start = self._grid.launch if is_planned else self._grid.run
        start(stages.Arguments(source=source, target=result, buffers=buffers))

    def _add(
        self,
        stage: Callable[..., None],
        *settings: Any,
        dtype: DType | None = None,
        fixed: tuple[int, ...] = (),
    ) -> None:
        """Tables among the settings are stored as int32, or in the transform's precision."""
        stored = {"i": dt.INT32, "f": self._transform.real, "c": self._complex}
        dtype = self._transform.real if dtype is None else dtype
        variant = stages.Variant(stage, fixed)
        bundle = bundles.bundle_of(variant)
        address = stages.address_of(bundle, dtype, self._width)
        start, words = self._start * self._width * self._complex.itemsize, []
        for setting in settings:
            if isinstance(setting, np.ndarray):
                self._tables.append(setting.astype(stored[setting.dtype.kind], order="C"))
                setting = self._tables[-1].ctypes.data
            words.append(setting)
        self._stages.append(stages.Stage(address, bundle.index(variant), start, words))

    def _spread(self) -> None:
        """All the stages, for one signal at a time."""
        transform, width = self._transform, self._width
        kind, length, points = transform.kind, transform.length, transform.points
        legs, *factors = _radices(points)
        span, scale = points // legs, transform.scale
        self._room = span * width
        if staged := kind is Kind.TO_REAL:
            self._add(spread.load_tangled, points, span, roots(-np.arange(points // 2 + 1), length))
            self._room += points
        offsets = np.add.outer(np.minimum(np.arange(0, span, width), span - width), range(width))
        twiddles = roots(offsets[:, None] * np.arange(1, legs)[:, None], points)
        self._add(spread.split, span, _as_points(twiddles), staged, fixed=(legs,))
        order = self._decimate(span, factors)
        if kind is not Kind.FROM_REAL:
            fixed = legs, kind.is_forward
            self._add(spread.store, span, order, np.array(scale, float), fixed=fixed)
            return
        twiddles = roots(np.add.outer(legs * np.arange(span // 2 + 1), range(width)), length) / 2
        scales = np.array([scale, scale * (transform.mirror or 1)], float)
        self._add(spread.store_untangled, span, order, _as_points(twiddles), scales, fixed=(legs,))
        if transform.mirror:
            self._add(spread.reflect, points)

    def _load(self) -> None:
        dtype, wanted = self._transform.source_dtype, self._transform.source_length
        _, signals, given, from_rows, _ = self._layout
        count, parts = min(given, wanted), 1 + (dtype in dt.COMPLEX)
        if from_rows:
            self._add(stages.load_rows, given * dtype.itemsize, count * parts)
        else:
            self._add(stages.load_columns, signals * dtype.itemsize, count, dtype=dtype)
        if count < wanted:
            self._add(stages.clear, count * parts, wanted * parts)

    def _store(self, cells: np.ndarray) -> None:
        dtype, count = self._transform.target_dtype, self._transform.target_length
        scale = np.array(self._transform.scale, float)
        if self._layout.to_rows:
            self._add(stages.store_rows, count * dtype.itemsize, cells.size, cells, scale)
        else:
            step = self._layout.signals * dtype.itemsize
            self._add(stages.store_columns, step, count, cells, scale, dtype=dtype)

    def _twist(self, turn: int) -> None:
        points = np.arange(self._transform.source_length) * (1 if turn > 0 else -1)
        by_lane = roots(np.outer(points, np.arange(self._width)), abs(turn))
        by_group = roots(
            np.outer(np.arange(0, self._layout.signals, self._width), points), abs(turn)
        )
        self._add(stages.twist, len(points), _as_points(by_lane), by_group)

    def _compute(self) -> np.ndarray:
        """Returns the cells that hold the result."""
        transform = self._transform
        kind, length, points = transform.kind, transform.length, transform.points
        if kind is Kind.TO_REAL and transform.is_paired:
            self._add(stages.tangle, points, roots(-np.arange(points // 2 + 1), length))
        elif kind is not kind.on_complex and not transform.is_paired:
            self._make_complex()
        factors = _radices(points)
        is_smooth = math.prod(factors) == points
        order = self._decimate(points, factors) if is_smooth else self._convolve(points)
        if not kind.is_forward:  # the backward transform is the forward one, read from the end
            order = order[-np.arange(points)]
        if kind is Kind.FROM_REAL and transform.is_paired:
            bins = 1 + np.argsort(order[1 : points // 2 + 1])  # so as to walk the buffer in order
            pairs = np.stack([order[bins], order[-bins]], 1)
            self._add(stages.untangle, points, pairs, roots(bins, length) / 2)
            order = np.append(order, points)
        elif kind is Kind.FROM_REAL:
            self._add(stages.clear, 1, 2)  # the first bin is real
            order = order[: length // 2 + 1]
        elif kind is Kind.TO_REAL and not transform.is_paired:
            return 2 * order
        if transform.mirror:
            self._pick(*_mirrored(order, length, transform.mirror))
            return np.arange(2 * length)
        return _cells(order)

    def _make_complex(self) -> None:
        """A real signal of odd length takes zeros for imaginary parts; its spectrum, a mirror."""
        length = self._transform.length
        index = np.arange(length)
        if self._transform.kind is Kind.FROM_REAL:
            self._add(stages.clear, length, length + 1)
            self._pick(np.stack([index, np.full(length, length)], 1), np.ones((length, 2)))
        else:
            self._add(stages.clear, 1, 2)
            self._pick(*_mirrored(index, length, 1))

    def _pick(self, cells: np.ndarray, signs: np.ndarray) -> None:
        """Move to the other end of the buffer."""
        length = len(cells)
        to = 0 if self._start >= length else self._start + length + 1
        self._add(stages.pick, 2 * (to - self._start), cells.size, cells, signs)
        self._start, self._room = to, max(self._room, to + length)

    def _decimate(self, points: int, factors: list[int]) -> np.ndarray:
        """The forward transform. Returns the point at which each bin is left."""
        span, order = points, np.zeros(1, np.intp)
        for index, radix in enumerate(factors):
            span //= radix
            shares = self._shares(index, len(factors), points // radix)
            order = np.add.outer(span * np.arange(radix), order).ravel()
            if span == 1 and radix <= bundles.LARGEST_UNROLLED:
                self._add(stages.finish, points, *shares, fixed=(radix,))
                continue
            twiddles = roots(np.outer(np.arange(span), np.arange(1, radix)), radix * span)
            settings = points, span, twiddles, *shares
            if radix <= bundles.LARGEST_UNROLLED:
                self._add(stages.decimate, *settings, fixed=(radix,))
            else:
                self._add(stages.decimate_any, radix, _turns(radix), *settings)
        return order

    def _shares(self, index: int, count: int, butterflies: int) -> list[int]:
        """What stage `index` of `count` prefetches. Columns are too scattered to stay cached."""
        transform, layout = self._transform, self._layout
        source = layout.from_rows * layout.given * transform.source_dtype.itemsize
        result = layout.to_rows * transform.target_length * transform.target_dtype.itemsize
        source, result = source * self._together, result * self._together
        return [
            *(source + source * index // count, ceil_div(source, count * butterflies)),
            *(result * index // count, ceil_div(result, count * butterflies)),
        ]

    def _convolve(self, points: int) -> np.ndarray:
        """`_decimate` for any length, as a convolution with a chirp (Bluestein)."""
        padded, index = convenient_length(2 * points), np.arange(points)
        chirp, response = roots(index**2, 2 * points), np.zeros(padded, complex)
        response[index] = response[-index] = chirp.conj()
        self._room, factors = max(self._room, 2 * padded), _radices(padded)
        self._weigh(index, chirp, padded)
        self._add(stages.clear, 2 * points, 2 * padded)
        self._weigh(self._decimate(padded, factors), np.fft.fft(response, norm="forward"), 0)
        self._weigh(self._decimate(padded, factors)[-index], chirp, padded)
        return index

    def _weigh(self, order: np.ndarray, weights: np.ndarray, to: int) -> None:
        self._add(stages.weigh, to - self._start, len(order), order, weights)
        self._start = to


plan = functools.lru_cache(maxsize=64)(Plan)  # long signals ask for theirs on every call
