import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tnreupload.contraction import batching


@pytest.mark.parametrize("layout", ["rows", "pairs", "rectangles"])
@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 50), st.sampled_from([0.05, 1]))
def test_shards_cover_plan_exactly_once(layout, draw_count, target_count, capacity, density):
    rng = np.random.RandomState(0)
    plan = rng.rand(draw_count, target_count) * (rng.rand(draw_count, target_count) < density)
    shards = getattr(batching, f"shard_by_{layout}")(np.arange(draw_count)[:, None], plan, capacity)
    actual = np.zeros_like(plan)
    for shard in shards:
        for tile, (draws, masses) in enumerate(zip(shard.features, shard.plan, strict=True)):
            targets = np.arange(target_count) if layout == "rows" else shard.partners[tile]
            np.add.at(actual, (draws, targets[:, None] if layout == "pairs" else targets), masses)
            assert (len(draws) if layout == "rows" else masses.size) <= capacity
    assert_array_equal(actual, plan)
    assert len({shard.plan.shape for shard in shards}) == 1
