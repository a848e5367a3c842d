"""The advice of a run names what limits its model error."""

import re

import pytest

import tnreupload as tnr
from tnreupload.evaluation.diagnostics import RunOutcome, format_advice

DEFAULTS = {
    "model_errors": [0.05, 0.02],
    "layer_count": 2,
    "constant_baseline": 0.1,
    "held_out_count": 100,
    "training_error": 0.02,
    "stop": "stalled",
}
REMEDIES = {
    "CNOT_LIMIT": "raise `max_cnot_depth`",
    "CONVERGED": "reached its goal",
    "STALLED": "More layers no longer",
    "OUT_OF_STEPS": "raise `steps`",
    "OUT_OF_BUDGET": "work budget",
    "OUT_OF_MEMORY": "fit in memory",
    "MAX_LAYERS": "`layers` to 3",
    "NO_BETTER_THAN_CONSTANT": "learnt no variation",
    "NOT_FINITE": "`learning_rate`",
    "CALLBACK": "callback",
    "INTERRUPTED": "interrupted",
}


@pytest.mark.parametrize("stop", tnr.Stop)
def test_each_stop_reason_has_only_its_own_remedy(stop):
    advice = format_advice(RunOutcome(**DEFAULTS | {"stop": stop.name.lower()}))
    assert [name for name, remedy in REMEDIES.items() if remedy in advice] == [stop.name]
    assert "more states" not in advice


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"model_errors": [1e-2, 1e-5]}, "10,000.0 times below the constant baseline.$"),
        ({"sampling_floor": 0.015}, 'use more states, or `sampling = "quantiles"`.$'),
        ({"training_error": 1e-5}, "only 1.00e-05.*use more states.$"),
        ({"sampling_floor": 0.015, "stop": "out_of_steps"}, "more states.*raise `steps`"),
        ({"model_errors": [0.2], "stop": "out_of_steps"}, "no better than.*raise `steps`"),
        ({"has_fixed_depth": True}, "5.0 times below.*`layers` to 3"),
        ({"has_fixed_depth": True, "model_errors": [0.02, 0.0199]}, "More layers no longer"),
        ({"circuit_advice": "Use another circuit."}, "Use another circuit.$"),
    ],
)
def test_advice_names_the_limit(change, expected):
    assert re.search(expected, format_advice(RunOutcome(**DEFAULTS | change)))
