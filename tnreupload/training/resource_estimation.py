"""The memory and work of a fit, from cotengra's plan."""

import dataclasses
import math

import numpy as np

from .. import _memory
from ..circuits.model import Model
from ..contraction import engine_selection
from ..contraction.engine import ContractionCost
from ..errors import LimitError
from ..loss.execution import COMPLEX_WORK_FACTOR

TYPICAL_BOND = 32
TYPICAL_LAYER_COUNT = 4
_TYPICAL_NODE_COUNT = 9
_INTERPRETER_BYTES = 2**29


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The cost of one training step.

    Attributes:
        qubits: The number of qubits.
        layers: The depth of the estimate.
        route: `"columns"` or `"dense"`.
        memory: Peak bytes, with the interpreter and its libraries.
        work: Multiplications in a step, with each element written counted as 16.
        deepest: The most layers, up to `layers`, that fit in the memory that is available now.
    """

    qubits: int
    layers: int
    route: str
    memory: float
    work: float
    deepest: int

    @property
    def fits(self) -> bool:
        """Whether the job fits in the available memory."""
        return self.deepest == self.layers

    def __str__(self) -> str:
        if math.isinf(self.memory):
            return f"{self.layers} layers on {self.qubits} qubits are too deep to contract exactly"
        return (
            f"{self.layers} layers on {self.qubits} qubits ({self.route} route) need about "
            f"{self.memory / 2**30:.3g} GiB and {self.work:.1e} operations a step"
        )

    def require(self) -> None:
        """Raise `LimitError`, with settings that would fit, unless this job fits."""
        if not self.fits:
            available = _memory.get_available_memory() / 2**30
            remedy = f"Use layers={self.deepest} or less." if self.deepest else "Use fewer qubits."
            raise LimitError(f"{self}; {available:.3g} GiB is free. {remedy}")


def estimate_resources(
    model: Model, layer_count: int, bond: int = TYPICAL_BOND, state_count: int = 1
) -> Estimate:
    """Estimate a fit of `model` at the depth `layer_count`, to data of the given bond."""
    template = model.grid_template.gates

    def estimate_depth(depth: int) -> tuple[ContractionCost, float]:
        gates = np.broadcast_to(template[:1, :1], (1, depth, *template.shape[2:]))
        grid = model.circuit.arrange_gates(gates, model.params.shape[-1])
        cost = engine_selection.select_contraction_method(grid, bond)
        data_size = state_count * cost.peak_size if cost.is_dense else 2 * model.qubits * bond**2
        size = 2 * _TYPICAL_NODE_COUNT * (cost.stored_size + 8 * gates.size) + 3 * data_size
        metric_bytes = min(2**30, 2**16 * model.qubits * depth**2)  # it is omitted above 1 GiB
        plan_bytes = 64 * state_count * min(max(state_count, 64), 1000)
        return cost, gates.itemsize * size + metric_bytes + plan_bytes

    (cost, memory), available = estimate_depth(layer_count), _memory.get_available_memory()
    deepest = next((n for n in range(layer_count, 0, -1) if estimate_depth(n)[1] <= available), 0)
    work = (
        _TYPICAL_NODE_COUNT * cost.work * (COMPLEX_WORK_FACTOR if np.iscomplexobj(template) else 1)
    )
    route = "dense" if cost.is_dense else "columns"
    return Estimate(model.qubits, layer_count, route, memory + _INTERPRETER_BYTES, work, deepest)
