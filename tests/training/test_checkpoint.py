"""A checkpoint resumes exactly one fit."""

import shutil
from pathlib import Path

import numpy as np
import optax
import pytest
import reference as ref

import tnreupload as tnr

pytestmark = pytest.mark.filterwarnings("ignore:The fit is no better")

VECTORS = np.array(
    [ref.compute_ground_state(4, {"ZZ": -1, "X": -g})[1] for g in np.linspace(1, 2, 64)]
)


def run_fit(data=VECTORS, **options):
    return tnr.fit(data, **{"circuit": tnr.Staircase(2, degree=4), "steps": 120} | options)


@pytest.mark.parametrize(
    ("options", "interrupt_step"),
    [
        ({}, 95),
        ({"optimizer": optax.adam(0.02), "draws": "fresh"}, 95),
        ({"optimizer": optax.noisy_sgd(0.1, key=0)}, 95),
        ({"circuit": tnr.Reuploading(2), "steps": 1200}, 140),  # during the warmup
    ],
)
def test_resumed_fit_equals_uninterrupted_fit(options, interrupt_step, tmp_path):
    def raise_interrupt(step):
        if step.step == interrupt_step:
            raise KeyboardInterrupt

    checkpoint, steps = tnr.Checkpoint(tmp_path / "fit.h5"), []
    assert (
        run_fit(checkpoint=checkpoint, callbacks=[raise_interrupt], **options).wasserstein is None
    )
    resumed = run_fit(checkpoint=checkpoint, callbacks=[steps.append], **options)
    assert interrupt_step - 30 < steps[0].step <= interrupt_step
    assert resumed.losses == pytest.approx(run_fit(**options).losses, rel=1e-6)


def reverse_qubits(vectors):
    return vectors.reshape(-1, 2, 2, 2, 2).transpose(0, 4, 3, 2, 1).reshape(-1, 16)


ASYMMETRIC = ref.draw_random_vectors(30, 4, seed=0, real=True)
LATE_DROP = optax.piecewise_constant_schedule(0.02, {9: 0.1})


def label_states(values):
    return {"data": tnr.Ensemble.from_dense(VECTORS, {"g": values}), "condition": "g"}


def clip_adam(max_norm):
    return {"optimizer": optax.chain(optax.clip_by_global_norm(max_norm), optax.adam(0.02))}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"data": ASYMMETRIC}, {"data": reverse_qubits(ASYMMETRIC)}),
        ({"optimizer": optax.adam(0.02)}, {"optimizer": optax.adam(LATE_DROP)}),
        (clip_adam(1e-3), clip_adam(2e-3)),
        (label_states(np.arange(64.0)), label_states(np.arange(64.0)[::-1])),
        ({}, {"seed": 1}),
        ({}, {"cost": "linear"}),
        ({}, {"noise": tnr.Uniform(0, 1)}),
    ],
    ids=["qubit order", "schedule", "clipping", "labels", "seed", "cost", "noise"],
)
def test_checkpoint_rejects_another_fit_and_is_kept(first, second, tmp_path):
    options = {"checkpoint": tnr.Checkpoint(tmp_path / "fit.h5"), "steps": 12}
    expected = run_fit(**options, **first).generator.params
    with pytest.raises(FileExistsError, match="another fit"):
        run_fit(**options, **second)
    steps = []
    actual = run_fit(**options, **first, callbacks=[steps.append]).generator.params
    assert np.array_equal(actual, expected)
    assert not steps


@pytest.fixture
def version_1_path(tmp_path):
    """A default fit of `VECTORS` by release 0.1.0, interrupted after adding its second layer."""
    return Path(shutil.copy(Path(__file__).parents[1] / "data" / "checkpoint-v1.h5", tmp_path))


def test_fit_continues_from_version_1_checkpoint(version_1_path):
    checkpoint = tnr.Checkpoint(version_1_path)
    stored = checkpoint.load("any")
    result = tnr.fit(VECTORS, checkpoint=checkpoint)
    assert result.depths[0] == 2
    assert result.losses[0] < 3 * stored.arrays["losses"][-1]
    assert np.array_equal(result.stages[0].params, stored.generators[0].params)
    assert result.wasserstein < result.constant_baseline / 1e4


@pytest.mark.parametrize(
    "options",
    [{"data": ASYMMETRIC}, {"data": np.eye(8)}, {"data": VECTORS, "circuit": tnr.Reuploading(2)}],
)
def test_version_1_checkpoint_rejects_another_fit_and_is_kept(version_1_path, options):
    content = version_1_path.read_bytes()
    with pytest.raises(FileExistsError, match="another fit"):
        tnr.fit(**options, checkpoint=tnr.Checkpoint(version_1_path))
    assert version_1_path.read_bytes() == content
