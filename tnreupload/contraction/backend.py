"""The operations that let one copy of the numerical code run on NumPy and on JAX.

JAX is imported only when one of its arrays arrives.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import autoray
import numpy as np
from jaxtyping import Float, Inexact

if TYPE_CHECKING:
    import jax

    type BackendArray = np.ndarray | jax.Array
else:
    BackendArray = np.ndarray  # Annotations are not checked at run time, so JAX is not needed.


class ScaledArray(NamedTuple):
    """Numbers `values * exp(log_scales)`, which can be far outside the floating-point range.

    `log_scales` has the leading axes of `values`.
    """

    values: Inexact[Any, "..."]
    log_scales: Float[Any, "..."]

    def to_array(self) -> Inexact[Any, "..."]:
        """Apply the scales. Small entries underflow to zero."""
        scales = get_namespace(self.log_scales).exp(self.log_scales)
        return self.values * _append_axes(scales, self.values.ndim)


def get_namespace(*arrays: BackendArray) -> Any:
    """Return autoray's namespace for `arrays`: that of JAX if any of them belongs to JAX."""
    return autoray.get_namespace(autoray.infer_backend_multi(*arrays))


def is_numpy(array: object) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def match_precision[A: BackendArray](array: A, reference: BackendArray) -> A:
    """Return `array` in the precision of `reference`. A real array stays real.

    Without this, a float64 constant would promote a caller's float32 arrays.
    """
    real_dtype = np.finfo(reference.dtype).dtype
    dtype = np.result_type(real_dtype, np.complex64) if array.dtype.kind == "c" else real_dtype
    return array if array.dtype == dtype else array.astype(dtype)  # type: ignore[return-value]


def get_underflow_threshold(array: BackendArray) -> float:
    """Return a tiny number whose reciprocal is still far from overflow in the dtype of `array`."""
    info = np.finfo(array.dtype)
    return float(info.tiny / info.eps)


def extract_scale(array: Inexact[BackendArray, "..."], batch_ndim: int) -> ScaledArray:
    """Divide each batch entry by its largest magnitude. The divisors have no gradient."""
    xp = get_namespace(array)
    scales = xp.max(xp.abs(array.reshape(*array.shape[:batch_ndim], -1)), axis=-1)
    scales = stop_gradient(xp.where(scales > get_underflow_threshold(scales), scales, 1.0))
    return ScaledArray(array * _append_axes(1 / scales, array.ndim), xp.log(scales))


def _append_axes(array: BackendArray, ndim: int) -> BackendArray:
    return array.reshape(array.shape + (1,) * (ndim - array.ndim))


def stop_gradient[A: BackendArray](array: A) -> A:
    if is_numpy(array):
        return array
    import jax

    return jax.lax.stop_gradient(array)


def scan[C](step: Callable[..., C], carry: C, *sequences: Sequence[Any] | BackendArray) -> C:
    """Fold `step(carry, *items)` over the leading axis of `sequences`.

    Under JAX this is one `lax.scan`, so compile time does not grow with the length.
    """
    if all(is_numpy(sequence[0]) for sequence in sequences):
        for items in zip(*sequences, strict=True):
            carry = step(carry, *items)
        return carry
    import jax

    checkpointed = jax.checkpoint(step, prevent_cse=False, policy=_is_real_matrix_product)
    return jax.lax.scan(lambda state, xs: (checkpointed(state, *xs), None), carry, sequences)[0]


def _is_real_matrix_product(primitive: Any, *operands: Any, **params: Any) -> bool:
    """Select the intermediates that the backward pass stores; it recomputes all others.

    JAX applies `reduce_precision` to a stored intermediate, which rejects complex dtypes.
    """
    import jax

    is_product = jax.checkpoint_policies.dots_saveable(primitive, *operands, **params)
    return is_product and not any(operand.dtype.kind == "c" for operand in operands)


def compute_log_magnitude(
    values: Inexact[BackendArray, "*batch"], log_scales: Float[BackendArray, "*#batch"] | float
) -> Float[BackendArray, "*batch"]:
    """Return log|values| + log_scales, with a finite value and gradient at zero."""
    squares = values.real**2 + values.imag**2 + get_underflow_threshold(values)
    return get_namespace(values).log(squares) / 2 + log_scales


def conjugate_transpose(matrices: Inexact[Any, "*batch m n"]) -> Inexact[Any, "*batch n m"]:
    return matrices.conj().swapaxes(-1, -2)


def to_real_matrix(array: Inexact[BackendArray, "..."], axis: int) -> Float[BackendArray, "..."]:
    """Insert two axes at `axis` that hold each number a + ib as the matrix [[a, -b], [b, a]].

    XLA multiplies real matrices several times faster than complex ones.
    """
    xp = get_namespace(array)
    rows = [xp.stack(row, axis) for row in ([array.real, -array.imag], [array.imag, array.real])]
    return xp.stack(rows, axis)
