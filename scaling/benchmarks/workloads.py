"""The inputs of a benchmark, and the computations that all its implementations share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from .timing import Values

OPTIMIZER_STEP_COUNT = 50
SHOT_COUNT = 200
SAMPLED_STATE_COUNT = 10
"""A peer's slow loop over states is timed on this many, and its time is scaled."""
MAX_PEER_QUBITS = 100
"""Only this package runs on longer chains."""

_CENTRAL_FIELD = 1.4
_MOMENTUM, _LEARNING_RATE = 0.9, 0.05


@dataclasses.dataclass(frozen=True)
class Workload:
    """The sizes of a benchmark's inputs. `inputs.write_inputs` writes them to `directory`."""

    kind: Literal["ising", "unrelated", "paper", "ensembles", "fields"]
    qubits: int
    state_count: int
    draw_count: int = 0
    layer_count: int = 0
    field_half_width: float = 0.1
    root_directory: Path = Path()

    @property
    def directory(self) -> Path:
        sizes = (self.qubits, self.state_count, self.draw_count, self.layer_count)
        name = "-".join([self.kind, *map(str, sizes), f"{self.field_half_width:.3g}"])
        return self.root_directory / name

    @property
    def arrays_path(self) -> Path:
        """The inputs as plain arrays, for the peers. It is written last."""
        return self.directory / "arrays.npz"

    @property
    def fields(self) -> Float[np.ndarray, " state"]:
        """The midpoints of equal bins of the field range."""
        midpoints = (2 * np.arange(self.state_count) + 1) / self.state_count - 1
        return _CENTRAL_FIELD + self.field_half_width * midpoints

    @property
    def checked_indices(self) -> Int[np.ndarray, " 3"]:
        """The indices of the fields at which energies are checked."""
        return np.array([1, self.state_count // 2, self.state_count - 1])

    @property
    def sampled_states(self) -> slice:
        return slice(None, None, self.state_count // SAMPLED_STATE_COUNT)

    def load_arrays(self, *names: str) -> list[np.ndarray]:
        with np.load(self.arrays_path) as file:
            return [file[name] for name in names]

    def load_sites(self, name: str = "sites") -> list[Float[np.ndarray, "state left 2 right"]]:
        """Return the MPS tensors of each site, without the padding that all states share."""
        [padded] = self.load_arrays(name)
        is_used = np.any(padded, axis=(0, 2, 3))
        bonds = [1, *(np.flatnonzero(row).max() + 1 for row in is_used[:-1]), 1]
        return [padded[:, n, : bonds[n], :, : bonds[n + 1]].copy() for n in range(self.qubits)]

    def to_quick(self) -> Workload:
        """Return the workload at a size that only checks that implementations run and agree."""
        return dataclasses.replace(
            self,
            qubits=6 if self.qubits <= MAX_PEER_QUBITS else 12,
            state_count=min(self.state_count, 100),
            layer_count=min(self.layer_count, 2),
        )


def run_gradient_descent(
    value_and_grad: Callable[[np.ndarray], Any], params: Float[np.ndarray, "*params"]
) -> Values:
    """Return the losses of descent with momentum, which unlike Adam does not amplify rounding."""
    losses, velocity = [], np.zeros_like(params)
    for _ in range(OPTIMIZER_STEP_COUNT):
        loss, gradient = value_and_grad(params)
        velocity = _MOMENTUM * velocity - _LEARNING_RATE * np.asarray(gradient)
        params = params + velocity
        losses.append(float(loss))
    return {"losses": np.array(losses), "last_loss": losses[-1]}


def compute_energy_error(workload: Workload, energies: ArrayLike) -> Values:
    """Return the mean error of `energies` at `workload.checked_indices`, against free fermions."""
    hopping = np.eye(workload.qubits, k=1)
    exact = [
        -np.linalg.svdvals(field * np.eye(workload.qubits) + hopping).sum()
        for field in workload.fields[workload.checked_indices]
    ]
    return {"energy_error": float(np.abs(np.real(np.asarray(energies)) - exact).mean())}


def estimate_zz_correlation(outcomes: Int[np.ndarray, "shot qubit"]) -> Values:
    """Return the mean of ZZ on neighbours, and its standard error."""
    shot_means = np.where(outcomes[:, 1:] == outcomes[:, :-1], 1, -1).mean(1)
    return {"mean": shot_means.mean(), "error": shot_means.std(ddof=1) / np.sqrt(len(shot_means))}
