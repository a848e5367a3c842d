"""A complete job: data, fit, report, figures and circuit."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from .. import _checks, _memory
from ..errors import FileFormatError
from ..evaluation import Report, diagnostics, model_error
from ..evaluation.duplicates import find_training_duplicates
from ..evaluation.metrics import build_report
from ..generator import Generator
from ..states.ensemble import Ensemble
from ..states.overlaps import convert_to_ensembles
from ..storage.atomic import PathLike, atomic_write, has_content
from ..storage.files import load, save
from ..storage.records import versions
from ..training.api import estimate, fit
from ..training.results import FitResult, Stop
from ..transport import MAX_PAIRS, check_transport_size
from . import output_directory as files
from .config import ConfigLike, FileData, RunConfig, list_input_paths, to_run_config
from .data import make_data, remove_training_duplicates
from .output_directory import JobWriter, lock_directory
from .resource_monitor import ResourceMonitor
from .resumption import JobCheckpoint

_logger = logging.getLogger(__name__)
_BYTES_PER_PAIR = 80.0
"""The peak memory of an evaluation, for each entry of its largest cost matrix."""

type Data = tuple[Ensemble, Ensemble]
"""The training states and the held-out states."""


def run(
    config: ConfigLike,
    out: PathLike,
    *,
    force: bool = False,
    data: Data | None = None,
    progress: bool | None = None,
) -> dict[str, Any]:
    """Prepare the data, train, evaluate, and write the results into a directory.

    The data and the model are saved as soon as they exist, and `report.json` last. Ctrl-C during
    training saves the best model so far, and then raises `KeyboardInterrupt`. A job that was
    interrupted or killed resumes from its checkpoint when the call is repeated.

    Args:
        config: A `RunConfig`, a dict of its settings, or the path of a TOML file.
        out: The directory for `report.json`, `model.h5`, `circuit.qasm` and the figures, and for
            `train.h5` and `held_out.h5` if this call computes them.
        force: Replace all files of an earlier job in `out`, once this job is complete.
        data: The training and held-out states, such as the result of `make_data(config)`.
            Held-out states that are also training states are excluded, with a warning.
        progress: Show a progress bar. By default, only on a terminal.

    Returns:
        The contents of `report.json`.

    Raises:
        FileExistsError: `out` holds another job and `force` is false, or a run is writing to it.
    """
    config, directory = to_run_config(config), Path(out)
    _check_resource_limits(config)
    computes_data = data is None and not isinstance(config.data, FileData)
    names = files.RESULT_FILES + files.DATA_FILES * computes_data
    names += files.FIGURE_FILES * config.evaluate.figures
    with lock_directory(directory):
        input_paths = list_input_paths(config) + _find_saved_data(directory, data)
        writer = JobWriter(directory, names, input_paths, config.to_dict(), force=force)
        monitor = ResourceMonitor(writer.usage)
        with monitor.measure_stage("data"):
            saved_data = _load_saved_data(writer) if computes_data else None
            train, held_out = _prepare_data(config, saved_data or data)
            if computes_data and saved_data is None:
                _save_data(writer, train, held_out)
                writer.record_usage(monitor.to_dict())
        with monitor.measure_stage("train"):
            _logger.info("Training on %d states of %d qubits", len(train), train.qubits)
            checkpoint = JobCheckpoint(writer, monitor, force=force)
            result = fit(train, **config.fit_options(), progress=progress, checkpoint=checkpoint)
        monitor.split_stage("train", "compile", result.compile_seconds)
        qasm_noise = _save_model(writer, result, train)
        with monitor.measure_stage("evaluate"):
            samples, report = _evaluate_samples(config, result.generator, train, held_out)
            fit_summary = _summarize_fit(config, result, report, train, held_out)
        if config.evaluate.figures:
            _save_figures(writer, result, samples, held_out, report)
        record = report.to_dict() | fit_summary
        record |= {"qasm_noise": qasm_noise.tolist(), **monitor.to_dict()}
        record |= {"versions": versions(), "config": config.to_dict()}
        writer.publish_job(record)
    return record


def _check_resource_limits(config: RunConfig) -> None:
    """Reject a job that would otherwise fail after DMRG or training."""
    sizes = config.evaluate
    pair_count = max(sizes.samples, sizes.held_out) * sizes.held_out
    _checks.validate_integer("the number of pairs in `evaluate`", pair_count, 1, MAX_PAIRS)
    _memory.check_available_memory(
        _BYTES_PER_PAIR * pair_count, "`evaluate`", "Use fewer `samples` or `held_out`."
    )
    if not isinstance(config.data, FileData):
        estimate(config.data.qubits, config.circuit.build()).require()


def _find_saved_data(directory: Path, data: Data | None) -> list[Path]:
    """Return the data files in `directory` that hold the states of `data`, which may be loaded."""
    if data is None:
        return []
    ensembles = convert_to_ensembles(train=data[0], held_out=data[1])
    paths = [directory / name for name in files.DATA_FILES]
    return [
        path for path, states in zip(paths, ensembles, strict=True) if _has_states(path, states)
    ]


def _has_states(path: Path, states: Ensemble) -> bool:
    try:
        saved = load(path, kind="ensemble")
    except OSError, FileFormatError:
        return False
    return saved.qubits == states.qubits and bool(find_training_duplicates(saved, states).all())


def _prepare_data(config: RunConfig, data: Data | None) -> Data:
    _logger.info("Preparing the data")
    train, held_out = make_data(config) if data is None else remove_training_duplicates(*data)
    sample_count = 0 if config.fit.condition else config.evaluate.samples
    check_transport_size(max(sample_count, len(train), len(held_out)), len(held_out))
    for role, states in {"training": train, "held_out": held_out}.items():
        for name in config.fit.condition or ():
            if name not in states.labels:
                raise ValueError(
                    f"`fit.condition` is {name!r}, but the {role} states have the labels "
                    f"{list(states.labels)}.{_checks.format_suggestion(name, states.labels)}"
                )
            _checks.validate_real_array(f"{role} labels[{name!r}]", states.labels[name])
    return train, held_out


def _load_saved_data(writer: JobWriter) -> Data | None:
    """Return the data of a resumed job, if both of its files were saved."""
    paths = [writer.prepare_path(name) for name in files.DATA_FILES if writer.is_resumed]
    if not paths or not all(map(has_content, paths)):
        return None
    return load(paths[0], kind="ensemble"), load(paths[1], kind="ensemble")


def _save_data(writer: JobWriter, train: Ensemble, held_out: Ensemble) -> None:
    training_file, held_out_file = files.DATA_FILES
    save(writer.prepare_path(training_file), train, overwrite=writer.is_resumed)
    if held_out is not train:
        save(writer.prepare_path(held_out_file), held_out)


def _save_model(
    writer: JobWriter, result: FitResult, train: Ensemble
) -> Float[np.ndarray, " dims"]:
    """Save the generator and its OpenQASM circuit, and return the input of that circuit."""
    model_path = writer.prepare_path(files.MODEL_FILE)
    save(model_path, result.generator)
    if result.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt(
            f"Repeat the command to resume. The best model so far is in {model_path}."
        )
    noise = _select_central_input(result.generator, train)
    with atomic_write(writer.prepare_path(files.CIRCUIT_FILE), "w") as file:
        file.write(result.generator.to_qasm(noise))
    return noise


def _select_central_input(generator: Generator, train: Ensemble) -> Float[np.ndarray, " dims"]:
    """Return the median of the noise or, if that is extrapolation, the nearest training label."""
    noise = generator.noise_map.distributions[0]
    median = noise.from_standard(np.zeros(noise.dims))
    if not generator.is_extrapolation(median[None])[0]:
        return median
    inputs = model_error.get_condition_inputs(generator, train)
    return inputs[np.linalg.norm(noise.to_standard(inputs), axis=1).argmin()]


def _evaluate_samples(
    config: RunConfig, generator: Generator, train: Ensemble, held_out: Ensemble
) -> tuple[Ensemble, Report]:
    _logger.info("Evaluating the model")
    if generator.condition:
        samples = model_error.generate_at_labels(generator, held_out)
    else:  # `seed` itself would repeat the random numbers of the training couplings
        samples = generator.sample(config.evaluate.samples, seed=config.seed + 1)
    if held_out is not train:
        return samples, build_report(samples, held_out, train, include_remedy=False)
    report = build_report(samples, train, None, include_remedy=False)
    notes = [diagnostics.ONE_STATE_NOTE, *report.notes]
    return samples, dataclasses.replace(report, held_out=0, notes=notes)


def _summarize_fit(
    config: RunConfig, result: FitResult, report: Report, train: Ensemble, held_out: Ensemble
) -> dict[str, Any]:
    """Return the keys of `report.json` that describe the fit and its model error."""
    generator, circuit = result.generator, config.circuit.build()
    errors = [
        model_error.compute_model_error(stage, held_out, config.evaluate.held_out)
        for stage in result.stages
    ]
    # A model interpolates between labelled states, and between quantiles of one coupling.
    interpolates = generator.condition or all(
        model_error.get_quantile_levels(states) is not None for states in (train, held_out)
    )
    extrapolation = (
        model_error.measure_extrapolation(generator, held_out) if generator.condition else None
    )
    outcome = diagnostics.RunOutcome(
        model_errors=errors,
        layer_count=generator.layers,
        constant_baseline=report.constant_baseline,
        held_out_count=report.held_out,
        stop=result.stop.name.lower(),
        training_error=result.wasserstein,
        sampling_floor=None if interpolates else report.training_baseline,
        has_fixed_depth=config.circuit.layers is not None,
        circuit_advice=circuit.advice,
        extrapolation=extrapolation,
    )
    return {
        "model_error": errors[-1],
        "extrapolation": extrapolation and dataclasses.asdict(extrapolation),
        "advice": diagnostics.format_advice(outcome),
        "stop": outcome.stop,
        "stop_message": result.stop.value,
        "steps": len(result.losses),
        "resources": dataclasses.asdict(generator.resources),
        "stages": [
            {"layers": stage.layers, **dataclasses.asdict(stage.resources), "model_error": error}
            for stage, error in zip(result.stages, errors, strict=True)
        ],
    }


def _save_figures(
    writer: JobWriter, result: FitResult, samples: Ensemble, held_out: Ensemble, report: Report
) -> None:
    from .. import plots  # matplotlib takes a second to import

    figures = (
        plots.loss_curve(result),
        plots.magnetisation(samples, held_out),
        plots.observables(report),
    )
    for name, figure in zip(files.FIGURE_FILES, figures, strict=True):
        plots.save(writer.prepare_path(name), figure)
