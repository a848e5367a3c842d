"""Division of work into chunks that fit in memory, tiles that fit in cache, and thread shards."""

import math
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from .._threads import split_range
from .engine import ContractionCost

CHUNK_SIZE = 2**22
"""The elements that one chunk of states may allocate: 32 MiB of float64."""

CACHE_SIZE = 2**16
"""The float64 elements that fit in the L2 cache of a CPU core."""

_ACCELERATOR_CACHE_SIZE = 2**23
_MAX_STORED_SIZE = 2**24
"""The elements that the backward pass of one tile may store."""

_MAX_SHARD_COUNT = 4
"""A constant, so that the order of summation is the same on every machine."""

_NEGLIGIBLE_MASS = 1e-12
"""The fraction of the largest plan entry below which a pair needs no gradient."""


class Shard(NamedTuple):
    """The tiles of a transport plan that one thread evaluates in sequence.

    Attributes:
        features: The circuit features of each draw.
        plan: The mass between each draw and each of its targets. Padding has zero mass.
        partners: The target indices of each tile, or `None` for all targets.
    """

    features: Float[np.ndarray, "tile draw feature"]
    plan: Float[np.ndarray, "tile draw target"]
    partners: Int[np.ndarray, "tile partner"] | None


def split_into_chunks(count: int, item_size: float) -> list[slice]:
    """Split `count` items of `item_size` elements each into chunks of at most `CHUNK_SIZE`."""
    return split_range(count, CHUNK_SIZE / item_size)


def select_tile_width(row_count: int, column_count: int, capacity: float) -> float:
    """Return the columns in a tile of `capacity` pairs: a square, unless a side is too short."""
    return min(column_count, max(math.sqrt(capacity), capacity / row_count))


def compute_tile_capacity(cost: ContractionCost, is_complex: bool, on_accelerator: bool) -> int:
    """Return the number of pairs whose gradient fits in cache and in `_MAX_STORED_SIZE`."""
    # A gradient has two environments in cache, one from each side.
    cache_size = (_ACCELERATOR_CACHE_SIZE if on_accelerator else CACHE_SIZE) / 2
    capacity = min(_MAX_STORED_SIZE / cost.stored_size, cache_size / cost.peak_size)
    return max(1, int(capacity / (1 + is_complex)))


def is_sparse_plan(plan: Float[np.ndarray, "draw target"]) -> bool:
    """Return whether `plan` has no more nonzero entries than an exact transport plan can."""
    return bool(np.count_nonzero(plan) <= sum(plan.shape))


def shard_by_rows(
    features: Float[np.ndarray, "draw feature"],
    plan: Float[np.ndarray, "draw target"],
    capacity: int,
) -> list[Shard]:
    """Return tiles of at most `capacity` draws, each with all targets."""
    tile_count = _count_tiles(len(plan), capacity)
    return _split_into_shards(
        _split_padded(features, tile_count, "edge"),
        _split_padded(plan, tile_count, "constant"),
        None,
    )


def shard_by_pairs(
    features: Float[np.ndarray, "draw feature"],
    plan: Float[np.ndarray, "draw target"],
    capacity: int,
) -> list[Shard]:
    """Return tiles of at most `capacity` pairs (draw, target), for the nonzero plan entries."""
    # A pair count that depends only on the shape lets all exact plans share one compilation.
    pair_count = len(plan) if len(plan) % plan.shape[1] == 0 else sum(plan.shape)
    pair_count = max(pair_count, int(np.count_nonzero(plan > _NEGLIGIBLE_MASS * plan.max())))
    largest = np.argsort(-plan, axis=None, kind="stable")[:pair_count]
    draws, partners = np.unravel_index(largest, plan.shape)
    tile_count = _count_tiles(len(draws), capacity)
    return _split_into_shards(
        _split_padded(features[draws], tile_count, "edge"),
        _split_padded(plan[draws, partners][:, None], tile_count, "constant"),
        _split_padded(partners, tile_count, "edge"),
    )


def shard_by_rectangles(
    features: Float[np.ndarray, "draw feature"],
    plan: Float[np.ndarray, "draw target"],
    capacity: int,
) -> list[Shard]:
    """Return nearly square tiles of draws and targets, with at most `capacity` pairs."""
    draw_count, target_count = plan.shape
    minimum = math.ceil(target_count / select_tile_width(draw_count, target_count, capacity))
    # Among slightly narrower tiles, take those with the least padding.
    column_count = min(range(minimum, 3 * minimum // 2 + 1), key=lambda n: -target_count % n)
    partners = _split_padded(np.arange(target_count), column_count, "edge")
    row_count = _count_tiles(draw_count, max(1, capacity // partners.shape[1]))
    masses = _split_padded(plan.T, column_count, "constant").transpose(2, 0, 1)
    masses = _split_padded(masses, row_count, "constant").swapaxes(1, 2)
    return _split_into_shards(
        np.repeat(_split_padded(features, row_count, "edge"), column_count, axis=0),
        masses.reshape(-1, *masses.shape[2:]),
        np.tile(partners, (row_count, 1)),
    )


def _count_tiles(item_count: int, capacity: int) -> int:
    """Return a tile count that divides evenly into shards."""
    count = math.ceil(item_count / capacity)
    multiple = _MAX_SHARD_COUNT if count > 2 * _MAX_SHARD_COUNT else min(count, 2)
    return math.ceil(count / multiple) * multiple


def _split_padded(
    rows: Shaped[np.ndarray, "row ..."], tile_count: int, mode: Literal["edge", "constant"]
) -> Shaped[np.ndarray, "tile tile_row ..."]:
    widths = [(0, -len(rows) % tile_count)] + [(0, 0)] * (rows.ndim - 1)
    return np.pad(rows, widths, mode).reshape(tile_count, -1, *rows.shape[1:])


def _split_into_shards(
    features: Float[np.ndarray, "tile draw feature"],
    plan: Float[np.ndarray, "tile draw target"],
    partners: Int[np.ndarray, "tile partner"] | None,
) -> list[Shard]:
    shard_size = len(plan) // math.gcd(len(plan), _MAX_SHARD_COUNT)
    return [
        Shard(features[tiles], plan[tiles], None if partners is None else partners[tiles])
        for tiles in split_range(len(plan), shard_size)
    ]
