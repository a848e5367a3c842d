"""Growing a circuit, or changing its input range, keeps its states."""

import numpy as np
import pytest
from random_generators import build_random_generator

import tnreupload as tnr
from tnreupload.circuits.base import Requirements
from tnreupload.circuits.noise_encoding import NoiseMap


@pytest.mark.parametrize(
    ("layout", "expected_names"),
    [
        ({}, {"restart", "add_layer", "raise_degree"}),
        ({"segment_length": 3}, {"restart", "add_layer"}),
        ({"bond_qubits": 2}, {"restart", "add_layer", "widen_ladder"}),
    ],
)
def test_every_growth_action_keeps_the_states(layout, expected_names):
    params = np.random.RandomState(0).randn(3, 4, 5, 6)
    generator = tnr.Generator(tnr.Staircase(**layout), params)
    requirements = Requirements(6, generator.noise_map, degree=2, is_smooth=True)
    actions = tnr.Staircase().list_growth_actions(generator, requirements)
    assert {action.name for action in actions} == expected_names
    for action in actions:
        circuit, params = action.apply(generator, 0, np.random.RandomState(0))
        grown, xs = (
            generator.with_params(params, circuit),
            [0] if action.is_restart else [-0.8, 0.3],
        )
        assert grown.circuit != generator.circuit
        assert grown.states(xs).to_dense() == pytest.approx(generator.states(xs).to_dense())


def test_narrower_range_keeps_the_states():
    generator, xs = build_random_generator("complex", 3, 2)[0], [-0.2, 0.1, 0.5]
    requirements = Requirements(3, NoiseMap.from_noise(tnr.Uniform(-0.2, 0.5)), degree=3)
    adapted = tnr.Staircase().adapt_to_input_range(generator, requirements)[0]
    assert adapted.noise == tnr.Uniform(-0.2, 0.5)
    assert adapted.states(xs).to_dense() == pytest.approx(generator.states(xs).to_dense())
