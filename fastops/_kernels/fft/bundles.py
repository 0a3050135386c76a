"""Which stages share a kernel.

A stage that only some lengths need is compiled with others, so that new lengths soon stop stalling.
The usual lengths still compile little that they do not use.
"""

from collections.abc import Callable

from fastops._kernels.fft import spread, stages
from fastops._kernels.fft.stages import Variant

LARGEST_UNROLLED = 8  # radix


def _butterflies(*radices: int) -> list[Variant]:
    return [Variant(x, (radix,)) for radix in radices for x in (stages.decimate, stages.finish)]


def _spread_stores(*legs: int) -> list[list[Variant]]:
    return [
        [Variant(spread.store, (count, True)) for count in legs],
        [Variant(spread.store, (count, False)) for count in legs],
        [Variant(spread.store_untangled, (count,)) for count in legs],
    ]


_SMALL: list[Callable[..., None]] = [
    stages.clear,
    stages.pick,
    stages.weigh,
    stages.tangle,
    stages.untangle,
]
_FEWER_LEGS = 3, 4, 5, 7
_BUNDLES = [
    [*_butterflies(2, 4, 8), *(Variant(stage) for stage in _SMALL)],
    [*_butterflies(3, 5, 7), Variant(stages.decimate_any)],
    [
        Variant(spread.split, (8,)),
        *(store for (store,) in _spread_stores(8)),
        Variant(spread.load_tangled),
        Variant(spread.reflect),
    ],
    [Variant(spread.split, (count,)) for count in _FEWER_LEGS],
    *_spread_stores(*_FEWER_LEGS),
]
_BUNDLE_OF = {variant: tuple(bundle) for bundle in _BUNDLES for variant in bundle}


def bundle_of(variant: Variant) -> tuple[Variant, ...]:
    return _BUNDLE_OF.get(variant, (variant,))
