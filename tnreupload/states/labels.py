"""Arrays with one row for each state of an ensemble."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Shaped
from numpy.typing import ArrayLike

type Label = Shaped[np.ndarray, "state ..."]


def validate_labels(labels: Mapping[str, ArrayLike] | None, state_count: int) -> dict[str, Label]:
    """Return copies of the labels, with every kind of text converted to NumPy's `str_`."""
    if labels is not None and not isinstance(labels, Mapping):
        raise TypeError(f"`labels` is {labels!r:.60}. Give a dict, such as {{'field': values}}.")
    arrays = {}
    for name, values in (labels or {}).items():
        if not isinstance(name, str):
            raise TypeError(f"The name of a label must be a string, got {name!r}.")
        array = arrays[name] = _decode_text(name, np.array(values))
        if array.dtype.kind not in "biufcU":
            raise TypeError(
                f"The label {name!r} must hold only numbers or only text, got dtype {array.dtype}."
            )
        if array.shape[:1] != (state_count,):
            raise ValueError(
                f"The label {name!r} has shape {array.shape}, but there are {state_count} states. "
                "Give one entry for each state."
            )
    return arrays


def _decode_text(name: str, array: Label) -> Label:
    """Convert bytes, `StringDType` and object arrays of text. Return any other array as it is."""
    values = array.ravel().tolist() if array.dtype.kind in "OST" else []
    if not values or not all(isinstance(value, str | bytes) for value in values):
        return array
    try:
        texts = [value.decode() if isinstance(value, bytes) else value for value in values]
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The label {name!r} holds {error.object!r:.60}, which is not UTF-8. Decode it first."
        ) from None
    return np.array(texts, str).reshape(array.shape)


def concatenate_labels(name: str, arrays: Sequence[Label | None], counts: Sequence[int]) -> Label:
    """Concatenate a label. Where it is missing, numbers become NaN and text becomes empty."""
    present = [array for array in arrays if array is not None]
    if len({(array.shape[1:], array.dtype.kind == "U") for array in present}) > 1:
        raise ValueError(f"The label {name!r} differs in shape or type between the ensembles.")
    fill_value = "" if present[0].dtype.kind == "U" else np.nan
    return np.concatenate(
        [
            np.full((count, *present[0].shape[1:]), fill_value) if array is None else array
            for array, count in zip(arrays, counts, strict=True)
        ]
    )
