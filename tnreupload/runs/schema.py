"""The base of every config table, the shared value types, and the text of validation errors."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar

import pydantic
from pydantic_core import ErrorDetails

from .. import _checks, distributions

DATA_KINDS = ("tfim", "xxz", "pauli", "file")


class Table(pydantic.BaseModel):
    """A TOML table that rejects unknown keys."""

    model_config = pydantic.ConfigDict(strict=True, frozen=True, allow_inf_nan=False)
    table_name: ClassVar[str | None] = None
    """The name in a config: empty for the top level, and `None` for an inline table."""

    @classmethod
    def list_keys(cls) -> Collection[str]:
        return cls.model_fields

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: object) -> object:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.list_keys():
                raise ValueError(
                    f"Unknown key {key!r}.{cls._format_key_hint(key)} "
                    f"The valid keys are: {', '.join(cls.list_keys())}."
                )
        return values

    @classmethod
    def _format_key_hint(cls, key: str) -> str:
        """Name the table that has this key, or else the most similar key of this table."""
        for other in Table.__subclasses__():
            name = other.table_name
            if name not in (None, cls.table_name) and key in other.list_keys():
                return f" It belongs {f'under [{name}]' if name else 'above the first table'}."
        return _checks.format_suggestion(key, cls.list_keys())


def convert_integral_float(value: object) -> object:
    """Return 1e3, which TOML reads as a float, as an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _wrap_string(value: object) -> object:
    return [value] if isinstance(value, str) else value


NonNegativeInt = Annotated[
    int, pydantic.BeforeValidator(convert_integral_float), pydantic.Field(ge=0)
]
PositiveInt = Annotated[NonNegativeInt, pydantic.Field(ge=1)]
StateCount = Annotated[PositiveInt, pydantic.Field(le=_checks.MAX_STATES)]
StringList = Annotated[list[str], pydantic.BeforeValidator(_wrap_string)]
_Pair = Annotated[list[object], pydantic.Field(min_length=2, max_length=2)]


class _DistributionTable(Table):
    uniform: _Pair | None = None
    normal: _Pair | None = None
    dims: PositiveInt = 1


def _validate_distribution(table: object) -> dict[str, object]:
    values = _DistributionTable.model_validate(table).model_dump(exclude_none=True)
    if ("uniform" in values) == ("normal" in values):
        raise ValueError("Give either `uniform = [low, high]` or `normal = [mean, std]`.")
    try:
        return distributions.from_dict(values).to_dict()
    except TypeError as error:
        raise ValueError(str(error)) from None


def _validate_coupling(value: object) -> object:
    if isinstance(value, Mapping):
        return _validate_distribution(value)
    try:
        return _checks.validate_real_array("coupling", value).tolist()
    except TypeError:
        raise ValueError(
            f"{value!r:.60} is not a coupling. Give a number, a list, or "
            "{ uniform = [low, high] }."
        ) from None


# Both are stored as plain values in a canonical form, so that equal settings compare equal.
DistributionConfig = Annotated[Any, pydantic.AfterValidator(_validate_distribution)]
CouplingConfig = Annotated[Any, pydantic.AfterValidator(_validate_coupling)]


def format_validation_error(error: pydantic.ValidationError) -> str:
    """Return all of pydantic's errors on one line, each with its key and value."""
    return " ".join(map(_format_error, error.errors()))


def _format_error(error: ErrorDetails) -> str:
    location = list(error["loc"])
    if location[:1] == ["data"] and len(location) > 1 and location[1] in DATA_KINDS:
        del location[1]  # pydantic lists the kind as if it were a key
    key, error_type = ".".join(map(str, location)), error["type"]
    if error_type == "value_error":
        return f"In `{key}`: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
    if error_type == "missing":
        return f"`{key}` is missing. Add it."
    if error_type.startswith("union_tag"):
        return _format_kind_error(key, error["ctx"].get("tag"), error["input"])
    remedy = "It should be a table" if error_type.startswith("model_") else error["msg"]
    return f"`{key}` is {error['input']!r:.60}. {remedy.replace('Input', 'It')}."


def _format_kind_error(key: str, kind: str | None, table: Collection[str]) -> str:
    choices = f"Use one of: {', '.join(DATA_KINDS)}."
    if kind is not None:
        return f"`{key}.kind` is {kind!r}.{_checks.format_suggestion(kind, DATA_KINDS)} {choices}"
    if misspelling := _checks.find_closest_match("kind", table):
        return f"In `{key}`: Unknown key {misspelling!r}. Did you mean 'kind'?"
    return f"`{key}.kind` is missing. {choices}"
