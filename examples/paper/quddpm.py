"""QuDDPM on one qubit (Zhang, Xu, Chen and Zhuang, PRL 132, 100602): the paper's baseline.

In a step's circuit the data is qubit 0, and two ancillas follow.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Complex, Float, Int

import tnreupload as tnr

type States = Complex[np.ndarray | Array, "state 2"]
type StepAngles = Float[np.ndarray | Array, "layer qubit 3"]
type OutcomeMask = Float[np.ndarray | Array, " 4"]
"""1 for each ancilla outcome that a step accepts, and 0 for the others."""

LAYER_COUNT = 4
STEP_SHAPE = (LAYER_COUNT, 3, 3)
ANY_OUTCOME = np.ones(4)
POST_SELECTED = np.eye(4)[0]

_CZ_CHAIN = np.kron([1, 1, 1, -1], [1, 1]) * np.kron([1, 1], [1, 1, 1, -1])
_POOL_SIZE = 20_000
_BATCH_SIZE = 200
_LEARNING_RATE = 0.05
_LAST_STEP_EPOCH_FACTOR = 4
"""The last step trains for longer, since no later step can correct its errors."""
_ADAM = optax.scale_by_adam()


@dataclasses.dataclass(frozen=True)
class QuDDPM:
    """A trained backward process.

    Attributes:
        angles: The Euler angles, in the order in which the steps run.
        outcome_mask: `ANY_OUTCOME` or `POST_SELECTED`.
    """

    angles: Float[np.ndarray, "step layer qubit 3"]
    outcome_mask: OutcomeMask

    def sample(self, size: int, *, seed: int) -> tuple[tnr.Ensemble, float]:
        """Return `size` states, and the probability that every step accepts a run.

        Rejected runs are replaced by copies of accepted ones, from a pool far larger than `size`,
        so the time does not depend on that probability.
        """
        rng = np.random.RandomState(seed)
        pool, success_probability = draw_haar_states(max(_POOL_SIZE, 20 * size), rng), 1.0
        for angles in self.angles:
            pool, acceptance = _apply_step(angles, pool, self.outcome_mask, rng)
            success_probability *= acceptance
        return tnr.Ensemble.from_dense(rng.permutation(pool)[:size]), success_probability


def train_model(
    data: tnr.Ensemble, step_count: int, outcome_mask: OutcomeMask, *, epoch_count: int, seed: int
) -> QuDDPM:
    """Train each backward step against its forward ensemble, from the previous step's angles."""
    rng = np.random.RandomState(seed)
    copies = np.tile(data.to_dense(), (-(-_POOL_SIZE // len(data)), 1))
    pool, trained_angles = draw_haar_states(_POOL_SIZE, rng), []
    angles = rng.uniform(0, 2 * np.pi, STEP_SHAPE)
    forward_ensembles = apply_diffusion(copies, step_count, rng)
    for step in reversed(range(step_count)):
        target_sets = forward_ensembles[step].reshape(-1, len(data), 2)
        step_epoch_count = epoch_count if step else _LAST_STEP_EPOCH_FACTOR * epoch_count
        angles = _train_step(angles, pool, target_sets, outcome_mask, step_epoch_count, rng)
        pool, _ = _apply_step(angles, pool, outcome_mask, rng)
        trained_angles.append(angles)
    return QuDDPM(np.array(trained_angles), outcome_mask)


def draw_haar_states(size: int, rng: np.random.RandomState) -> States:
    states = rng.standard_normal((size, 2, 2)) @ [1, 1j]
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def apply_diffusion(states: States, step_count: int, rng: np.random.RandomState) -> list[States]:
    """Return the forward ensembles after 0 to `step_count` random rotations of growing size."""
    ensembles = [states]
    for step in range(1, step_count + 1):
        # Most steps are small, so that most backward steps operate close to the data.
        angles = np.pi * (step / step_count) ** 4 * rng.uniform(-1, 1, (3, len(states)))
        ensembles.append(np.einsum("nab,nb->na", tnr.rotation(*angles), ensembles[-1]))
    return ensembles


@jax.jit
def compute_branches(
    angles: StepAngles, states: States, outcome_mask: OutcomeMask
) -> tuple[Complex[Array, "branch 2"], Float[Array, " branch"]]:
    """Return a step's output for each input and outcome, and its probability if it is accepted."""
    gates = tnr.rotation(angles[..., 0], angles[..., 1], angles[..., 2])
    layers = jnp.einsum("lab,lcd,lef->lacebdf", *gates.swapaxes(0, 1)).reshape(-1, 8, 8)
    isometry = functools.reduce(lambda v, u: u @ v, _CZ_CHAIN[:, None] * layers, np.eye(8)[:, ::4])
    outputs = jnp.einsum("akb,nb->nka", isometry.reshape(2, 4, 2), states)
    probabilities = (outputs.real**2 + outputs.imag**2).sum(-1) + 1e-30
    outputs /= jnp.sqrt(probabilities)[..., None]
    return outputs.reshape(-1, 2), (probabilities * outcome_mask).ravel() / len(states)


def _train_step(
    angles: StepAngles,
    pool: States,
    target_sets: Complex[np.ndarray, "set target 2"],
    outcome_mask: OutcomeMask,
    epoch_count: int,
    rng: np.random.RandomState,
) -> StepAngles:
    schedule = _LEARNING_RATE * np.cos(np.linspace(0, np.pi / 2, epoch_count, endpoint=False)) ** 2
    with jax.enable_x64(True):
        adam_state = _ADAM.init(angles)
        for learning_rate in schedule:
            inputs = pool[rng.randint(len(pool), size=_BATCH_SIZE)]
            targets = target_sets[rng.randint(len(target_sets))]
            outputs, probabilities = map(np.asarray, compute_branches(angles, inputs, outcome_mask))
            measured = outputs[_draw_stratified_indices(probabilities, len(targets), rng)]
            _, potentials = tnr.transport_potentials(1 - np.abs(measured.conj() @ targets.T))
            angles, adam_state = _update_angles(
                angles, adam_state, learning_rate, inputs, outcome_mask, targets, potentials
            )
    return np.asarray(angles)


def compute_dual_loss(
    angles: StepAngles,
    inputs: States,
    outcome_mask: OutcomeMask,
    targets: Complex[Array, "target 2"],
    potentials: Float[Array, " target"],
) -> Float[Array, ""]:
    """Return W in Kantorovich's dual form, given the targets' `potentials`.

    A fixed plan gives a gradient only for the states. This form also gives one for the
    probabilities of the outcomes, which depend on the angles just as much.
    """
    outputs, probabilities = compute_branches(angles, inputs, outcome_mask)
    overlaps = jax.lax.stop_gradient(outputs).conj() @ targets.T
    matches = jnp.argmax(jnp.sqrt(overlaps.real**2 + overlaps.imag**2) + potentials, axis=1)
    costs = 1 - jnp.abs((outputs.conj() * targets[matches]).sum(1)) - potentials[matches]
    return probabilities @ costs / probabilities.sum() + potentials.mean()


@jax.jit
def _update_angles(
    angles: StepAngles, adam_state: optax.OptState, learning_rate: float, *loss_arguments: Array
) -> tuple[StepAngles, optax.OptState]:
    gradient = jax.grad(compute_dual_loss)(angles, *loss_arguments)
    direction, adam_state = _ADAM.update(gradient, adam_state)
    return angles - learning_rate * direction, adam_state


def _apply_step(
    angles: StepAngles, pool: States, outcome_mask: OutcomeMask, rng: np.random.RandomState
) -> tuple[States, float]:
    """Return a pool of accepted outputs, and the probability of acceptance."""
    with jax.enable_x64(True):
        outputs, probabilities = map(np.asarray, compute_branches(angles, pool, outcome_mask))
    indices = _draw_stratified_indices(probabilities, len(pool), rng)
    return outputs[indices], float(probabilities.sum())


def _draw_stratified_indices(
    weights: Float[np.ndarray, " branch"], size: int, rng: np.random.RandomState
) -> Int[np.ndarray, " size"]:
    """Draw one index from each of `size` strata of equal weight."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, cumulative[-1] * (np.arange(size) + rng.rand(size)) / size)
