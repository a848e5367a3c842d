"""The settings of one run, as a TOML file gives them."""

import inspect
import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from .. import _checks, distributions
from ..circuits.base import Circuit, get_circuit_class, list_circuit_kinds
from ..storage.atomic import PathLike
from ..storage.records import to_json
from ..training.config import MAX_TRAINING_STATES
from .schema import (
    CouplingConfig,
    DistributionConfig,
    NonNegativeInt,
    PositiveInt,
    StateCount,
    StringList,
    Table,
    convert_integral_float,
    format_validation_error,
)

DEFAULT_LEARNING_RATE = 0.05
"""Adam's learning rate in the paper."""

type Coupling = float | list[float] | list[list[float]] | distributions.Distribution


class GroundStateData(Table):
    """The keys that all ground-state datasets share."""

    table_name = "data"
    kind: str
    qubits: Annotated[NonNegativeInt, pydantic.Field(ge=2, le=_checks.MAX_QUBITS)]
    size: Annotated[PositiveInt, pydantic.Field(le=MAX_TRAINING_STATES)] | None = None
    sampling: Literal["random", "quantiles"] = "random"
    tolerance: pydantic.PositiveFloat | None = None
    max_bond: PositiveInt | None = None

    def build_couplings(self) -> dict[str, Coupling]:
        """Return the couplings by name, as the dataset functions take them."""
        return {
            name: distributions.from_dict(value) if isinstance(value, dict) else value
            for name, value in self._get_coupling_configs().items()
        }

    def _get_coupling_configs(self) -> dict[str, Any]:
        return self.model_dump(include={"field", "longitudinal", "anisotropy"})


class TfimData(GroundStateData):
    kind: Literal["tfim"]
    field: CouplingConfig
    longitudinal: CouplingConfig = 0.0


class XxzData(GroundStateData):
    kind: Literal["xxz"]
    anisotropy: CouplingConfig


class PauliData(GroundStateData):
    kind: Literal["pauli"]
    terms: dict[str, object]
    couplings: dict[str, CouplingConfig] = pydantic.Field(default_factory=dict)
    sector: dict[str, int] | None = None

    def _get_coupling_configs(self) -> dict[str, Any]:
        return self.couplings


class FileData(Table):
    table_name = "data"
    kind: Literal["file"]
    path: str
    held_out: str | None = None

    @pydantic.field_validator("path", "held_out")
    @classmethod
    def _resolve_path(cls, path: str | None, info: pydantic.ValidationInfo) -> str | None:
        directory = (info.context or {}).get("directory")
        return str(directory / Path(path).expanduser()) if path and directory else path


class CircuitSettings(Table):
    """The `kind` of a registered circuit, and the keys that its `from_config` accepts."""

    model_config = pydantic.ConfigDict(extra="allow")
    table_name = "circuit"
    kind: str = "staircase"
    layers: PositiveInt | None = None

    @classmethod
    def list_keys(cls) -> Collection[str]:
        """Return the keys of all circuits. `from_config` rejects those of another kind."""
        classes = map(get_circuit_class, list_circuit_kinds())
        keys = (
            k for c in classes for k in inspect.signature(c).parameters if k not in c.array_fields
        )
        return dict.fromkeys(["kind", *keys])

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalize_options(cls, values: object) -> object:
        """Drop unset keys and convert 2.0 to 2, so that equal settings compare equal."""
        if not isinstance(values, Mapping):
            return values
        return {k: convert_integral_float(v) for k, v in values.items() if v is not None}

    @pydantic.model_validator(mode="after")
    def _validate_circuit(self) -> CircuitSettings:
        try:
            self.build()
        except TypeError as error:  # pydantic only reports a ValueError with its key
            raise ValueError(str(error)) from None
        return self

    def build(self) -> Circuit:
        options = self.model_dump(exclude={"kind"}, exclude_none=True)
        return get_circuit_class(self.kind).from_config(options)


class FitSettings(Table):
    table_name = "fit"
    steps: PositiveInt | None = None
    transport: Literal["sinkhorn", "exact"] = "sinkhorn"
    regularization: pydantic.PositiveFloat | None = None
    cost: Literal["log", "linear"] = "log"
    draws: Literal["quantiles", "fresh"] = "quantiles"
    start: Literal["data", "random"] = "data"
    condition: StringList | None = None
    optimizer: Literal["lbfgs", "adam"] = "lbfgs"
    learning_rate: pydantic.PositiveFloat | None = None
    max_cnot_depth: PositiveInt | None = None
    max_cnot_count: PositiveInt | None = None
    target_error: pydantic.PositiveFloat | None = None

    @pydantic.model_validator(mode="after")
    def _validate_combination(self) -> FitSettings:
        if self.learning_rate is not None and self.optimizer != "adam":
            raise ValueError(
                f"`learning_rate` requires `optimizer` 'adam', got {self.optimizer!r}. "
                "Set the optimizer, or omit the rate."
            )
        if self.regularization is not None and self.transport == "exact":
            raise ValueError("`regularization` is for Sinkhorn plans. Omit it, or `transport`.")
        return self


class EvaluateSettings(Table):
    table_name = "evaluate"
    samples: StateCount = 1000
    held_out: StateCount = 1000
    figures: bool = True


class RunConfig(Table):
    """The validated settings of one run. The manual's command-line page lists the keys."""

    table_name = ""
    seed: NonNegativeInt = 0
    data: TfimData | XxzData | PauliData | FileData = pydantic.Field(discriminator="kind")
    circuit: CircuitSettings = CircuitSettings()
    noise: DistributionConfig | None = None
    fit: FitSettings = FitSettings()
    evaluate: EvaluateSettings = EvaluateSettings()

    @pydantic.model_validator(mode="after")
    def _validate_combination(self) -> RunConfig:
        if self.noise:
            _checks.validate_integer("noise.dims", self.noise["dims"], 1, _checks.MAX_NOISE_DIMS)
        if not isinstance(self.data, FileData):
            for name in self.fit.condition or ():
                _checks.validate_choice("fit.condition", name, self.data.build_couplings())
        if self.fit.condition and (self.noise or self.fit.draws == "fresh"):
            raise ValueError("`fit.condition` replaces the noise. Omit `noise` and `fit.draws`.")
        return self

    @classmethod
    def load(cls, path: PathLike) -> RunConfig:
        """Read a TOML file. The paths in it are relative to its directory."""
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
            return cls.from_dict(tomllib.loads(text), folder=Path(path).parent)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save the config as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            # The repr reveals invisible characters, such as a no-break space.
            line = error.doc.split("\n")[error.lineno - 1]
            raise ValueError(
                f"{path} is not valid TOML: {error}. That line reads {line!r:.100}."
            ) from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], *, folder: PathLike | None = None) -> RunConfig:
        """Validate nested dicts with the keys of the TOML file. Paths are relative to `folder`.

        NumPy values, `Path` objects and distributions are converted to plain values.

        Examples:
            >>> RunConfig.from_dict({"data": {"kind": "xxz", "qubits": 8, "anisotropy": 1}}).seed
            0
        """
        context = {"directory": None if folder is None else Path(folder).absolute()}
        try:
            return cls.model_validate(json.loads(to_json(dict(values))), context=context)
        except pydantic.ValidationError as error:
            raise ValueError(format_validation_error(error)) from None

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as plain values, with defaults filled in and unset keys left out."""
        return self.model_dump(exclude_none=True)

    def fit_options(self) -> dict[str, Any]:
        """Return the keyword arguments that these settings give to `fit`."""
        options = self.fit.model_dump(exclude={"optimizer", "learning_rate"})
        if self.fit.optimizer == "adam":
            import optax

            options["optimizer"] = optax.adam(self.fit.learning_rate or DEFAULT_LEARNING_RATE)
        noise = self.noise and distributions.from_dict(self.noise)
        return options | {"circuit": self.circuit.build(), "noise": noise, "seed": self.seed}


def list_input_paths(config: RunConfig) -> list[Path]:
    """Return the files of states that the config names."""
    paths = (config.data.path, config.data.held_out) if isinstance(config.data, FileData) else ()
    return [Path(path) for path in paths if path]


type ConfigLike = RunConfig | Mapping[str, Any] | PathLike


def to_run_config(config: ConfigLike) -> RunConfig:
    if isinstance(config, RunConfig):
        return config
    return RunConfig.from_dict(config) if isinstance(config, Mapping) else RunConfig.load(config)
