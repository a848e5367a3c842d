"""The orders in which a staircase's gates can act, and the choice of one under CNOT limits."""

import math

import numpy as np
from jaxtyping import Int

MAX_SEGMENTED_ROW_COUNT = 6
"""A further row doubles the bond dimension, and takes a fit of 100 qubits past five minutes."""
_MIN_WHOLE_CHAIN_LAYER_COUNT = 3
"""Three layers without cuts fit a gapped chain better than any segments of the same depth."""


def compute_segment_rows(
    layer_count: int, pair_count: int, segment_length: int | None
) -> Int[np.ndarray, "layer pair"]:
    """Return the row of each gate in a staircase whose other gates are identities.

    The first gate of a segment precedes the last gate of the segment to its left, so that last
    gate moves down one row. Each later layer moves one more gate down.
    """
    layers, pairs = np.indices((layer_count, pair_count))
    if segment_length is None or segment_length >= pair_count:
        return layers
    return layers + (layers + pairs % segment_length) // (segment_length - 1)


def select_segment_length(
    pair_count: int, max_gate_depth: float, layer_count: int | None, max_layer_count: float
) -> int | None:
    """Return the segment length that fits best within a depth, or `None` for the whole chain.

    At equal depth, more layers of shorter segments contain every gate of fewer, longer ones. So
    without a given `layer_count`, the best layout has the most layers that can be contracted.
    """
    chain_layer_count = layer_count or int(
        min(_MIN_WHOLE_CHAIN_LAYER_COUNT, max(max_layer_count, 1))
    )
    if pair_count < 3 or pair_count + 2 * (chain_layer_count - 1) <= max_gate_depth:
        return None
    for count in range(layer_count or int(min(max_layer_count, MAX_SEGMENTED_ROW_COUNT)), 0, -1):
        length = int(min(max(max_gate_depth // count, 2), pair_count - 1))
        row_count = count + math.ceil(count / (length - 1))
        if layer_count or (
            count * length <= max_gate_depth and row_count <= MAX_SEGMENTED_ROW_COUNT
        ):
            return length
    return 2
