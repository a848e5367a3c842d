"""Generate mixed states of one qubit by tracing out an ancilla, in an optax loop with POT plans.

The two tasks are those of Kwun, Zhang and Zhuang, "Mixed-State Quantum Denoising Diffusion
Probabilistic Model". Each state is (1 - q)|psi><psi| + q I/2, and the cost is 1 - superfidelity.
"""

import argparse
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import ot
from matplotlib.figure import Figure

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one seed, and few steps")
parser.add_argument("--out", default="results/mixed_states.png", help="the figure")
parser.add_argument("--force", action="store_true", help="replace an existing figure")
options = parser.parse_args()
if not options.force and Path(options.out).exists():
    parser.error(f"{options.out} exists. Give another --out, or --force.")
tnr.check_output(options.out, overwrite=True)
seed_count, step_count, repeat_count = (1, 200, 5) if options.quick else (5, 800, 100)
BATCH_SIZE, TRAINING_SIZE, SAMPLE_SIZE, DEGREE = 128, 10_000, 200, 3


def depolarize_vectors(vectors, strengths):
    projectors = vectors[:, :, None] * vectors[:, None].conj()
    projectors /= np.trace(projectors, axis1=1, axis2=2)[:, None, None]
    return projectors + strengths[:, None, None] * (np.eye(2) / 2 - projectors)


def draw_cluster(size, rng):
    vectors = np.column_stack([np.ones(size), 0.08 * rng.standard_normal((size, 2)) @ [1, 1j]])
    return depolarize_vectors(vectors, rng.uniform(0, 0.01, size))


def draw_ring(size, rng):
    angles = rng.uniform(0, 2 * np.pi, size)
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    return depolarize_vectors(vectors, rng.uniform(0, 0.04, size))


@jax.jit
def compute_costs(first, second):
    """Return 1 - tr(ab) - sqrt((1 - tr a^2)(1 - tr b^2)) for all pairs."""
    impurities = (1 - (rho * rho.conj()).real.sum((1, 2)) for rho in (first, second))
    roots = (jnp.sqrt(jnp.maximum(impurity, 1e-7)) for impurity in impurities)
    return 1 - jnp.einsum("aij,bji->ab", first, second).real - jnp.outer(*roots)


def solve_plan(costs):
    return ot.emd([], [], np.asarray(costs, float))


def train_generators(draw_states, noise_dims, angle_count):
    """Yield, for each seed, a generator on a qubit and an ancilla."""
    shape = (math.comb(DEGREE + noise_dims, DEGREE), 1, 1, angle_count)
    template = tnr.Generator(tnr.Staircase(), np.zeros(shape), tnr.Uniform(-1, 1, dims=noise_dims))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, step_count))

    @jax.jit
    def compute_batch_costs(params, noise, data):
        """Return the costs from one generated batch to the data, and to a second one."""
        states = template.apply(params, noise).compute_reduced_density_matrix([0])
        first, second = jnp.split(states, 2)
        return jnp.stack([compute_costs(first, data), compute_costs(first, second)])

    def compute_loss(params, noise, data, plans):
        # The second term cancels the bias of a finite batch, which would shrink the ensemble.
        distances = (plans * compute_batch_costs(params, noise, data)).sum((1, 2))
        return distances[0] - distances[1] / 2

    @jax.jit
    def update_params(params, state, *batch):
        updates, state = optimizer.update(jax.grad(compute_loss)(params, *batch), state)
        return optax.apply_updates(params, updates), state

    for seed in range(seed_count):
        rng = np.random.RandomState(seed)
        data, params = draw_states(TRAINING_SIZE, rng), jnp.array(0.05 * rng.randn(*shape))
        state = optimizer.init(params)
        for step in range(step_count):
            noise = rng.uniform(-1, 1, (2 * BATCH_SIZE, noise_dims))
            # With all dimensions at once, the noise would cover the ring's hole as a disc does.
            noise[:, 1:] *= np.clip(6 * step / step_count - 1, 0, 1)
            batch = data[rng.randint(len(data), size=BATCH_SIZE)]
            plans = np.array(
                list(map(solve_plan, np.array(compute_batch_costs(params, noise, batch))))
            )
            params, state = update_params(params, state, noise, batch, plans)
        yield template.with_params(params)


def sample_states(generator, size, seed):
    """Draw states with NumPy, in double precision, independently of the traced code."""
    return generator.sample(size, seed=seed).compute_reduced_density_matrix([0])


def compute_mean_distance(first, second):
    """Return the mean W between samples of `SAMPLE_SIZE` states."""
    pairs = zip(*(np.split(states, repeat_count) for states in (first, second)), strict=True)
    costs = (np.asarray(compute_costs(*pair)) for pair in pairs)
    return np.mean([np.vdot(solve_plan(matrix), matrix) for matrix in costs])


rng, size = np.random.RandomState(100), repeat_count * SAMPLE_SIZE
population = draw_cluster(10**6, rng)[:, 0, 0].real.mean()
population_errors, distance_ratios = [], []
for seed, generator in enumerate(train_generators(draw_cluster, noise_dims=3, angle_count=15)):
    cluster = sample_states(generator, 5 * size, seed)
    population_errors.append(cluster[:, 0, 0].real.mean() - population)
    print(f"Cluster, seed {seed}: mean <0|rho|0> is {population:.5f} {population_errors[-1]:+.5f}")
for seed, generator in enumerate(train_generators(draw_ring, noise_dims=2, angle_count=6)):
    ring, held_out = sample_states(generator, size, seed), draw_ring(size, rng)
    distance, floor = (compute_mean_distance(s, held_out) for s in (ring, draw_ring(size, rng)))
    distance_ratios.append(distance / floor)
    print(f"Ring, seed {seed}: W is {distance:.4f}, and {floor:.4f} between two data samples")
print(f"Median error of the population: {np.median(np.abs(population_errors)):.5f}")
print(f"Median ratio of the distances:  {np.median(distance_ratios):.2f}")


def compute_bloch_vectors(states):
    coherences, populations = states[:, 1, 0], states[:, 0, 0].real
    return np.array([2 * coherences.real, 2 * coherences.imag, 2 * populations - 1])


figure = Figure(figsize=(10.5, 3.6), layout="constrained")
cluster_axes, ring_axes, length_axes = figure.subplots(1, 3)
for label, color, cluster_states, ring_states in [
    ("data", "#8c96a3", draw_cluster(500, rng), held_out),
    ("circuit", "#d1495b", cluster, ring),
]:
    vectors = compute_bloch_vectors(ring_states)
    cluster_axes.plot(*compute_bloch_vectors(cluster_states[:500])[:2], ".", color=color, ms=3)
    ring_axes.plot(*vectors[::2, :200], ".", color=color, ms=3)
    strengths = 1 - np.linalg.norm(vectors, axis=0)
    length_axes.hist(
        strengths, np.linspace(0, 0.06, 31), histtype="step", color=color, lw=2, label=label
    )
cluster_axes.set(title="cluster", xlabel="$x$", ylabel="$y$", aspect=1)
ring_axes.set(title="ring", xlabel="$x$", ylabel="$z$", aspect=1)
length_axes.set(title="ring", xlabel="depolarisation $q$", ylabel="states")
length_axes.legend(frameon=False)
figure.suptitle("Bloch vectors of mixed states, from a qubit with one ancilla")
tnr.plots.save(options.out, figure, overwrite=options.force)
print(f"Wrote {options.out}")
