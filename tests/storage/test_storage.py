"""Round trips, released formats, failed writes and malformed files."""

import contextlib
import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import quimb.tensor as qtn

import tnreupload as tnr
from tnreupload.storage import checksums
from tnreupload.training.results import Snapshot

DATA = Path(__file__).parents[1] / "data"


def draw_normal(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape)


@contextlib.contextmanager
def edit_file(path):
    """Edit an HDF5 file and update its checksum, as a faulty writer would."""
    with h5py.File(path, "r+") as file:
        yield file
    with path.open("r+b") as stream:
        checksums.write_hdf5_checksum(stream)


def build_category_generator():
    noise = {"ferro": tnr.Uniform(-3, -1), 2: tnr.Uniform(1, 3)}
    base = np.linalg.qr(draw_normal(2, 1, 2, 4, 4) + 1j * draw_normal(2, 1, 2, 4, 4, seed=1))[0]
    return tnr.Generator(tnr.Staircase(base=base), draw_normal(4, 1, 2, 15), noise)


GENERATORS = {
    "categories": build_category_generator,
    "paper": lambda: tnr.Generator(
        tnr.Reuploading(2, "ring"), draw_normal(2, 3, 3), tnr.Normal(0, 1)
    ),
    "condition": lambda: tnr.Generator(
        tnr.Staircase(),
        draw_normal(3, 2, 2, 6),
        tnr.Uniform([0, 1], [1, 5]),
        condition=["g", "h"],
        provenance={"seed": 4},
    ),
}


@pytest.fixture(scope="module")
def mixed():
    """States from every representation, out of order, with unusual label names."""
    chains = [qtn.MPS_rand_state(3, 2, seed=n, dtype=complex) for n in range(2)]
    joined = tnr.Ensemble.concatenate(
        [
            tnr.datasets.tfim(3, np.linspace(1, 2, 12)),
            tnr.Ensemble.from_mps(chains, {"a/b": ["=1+1", "é, ü"], "": np.eye(2)}),
            tnr.Ensemble.from_dense(draw_normal(2, 8), {"states": [7, 8]}),
            build_category_generator().sample(6, seed=0),
        ]
    )
    return joined[np.random.RandomState(0).permutation(len(joined))]


@pytest.fixture
def dense_file(tmp_path):
    tnr.save(tmp_path / "states.h5", tnr.Ensemble.from_dense(draw_normal(4, 8)))
    return tmp_path / "states.h5"


def test_an_ensemble_round_trips_exactly(mixed, tmp_path):
    tnr.save(tmp_path / "new directory" / "é.h5", mixed)
    loaded = tnr.load(tmp_path / "new directory" / "é.h5")
    np.testing.assert_allclose(loaded.to_dense(), mixed.to_dense(), rtol=0, atol=1e-15)
    assert list(loaded.labels) == list(mixed.labels)
    np.testing.assert_equal(loaded.labels, mixed.labels)
    np.testing.assert_equal(loaded.energies, mixed.energies)
    np.testing.assert_equal(loaded.energy_errors, mixed.energy_errors)
    assert loaded.provenance == mixed.provenance


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_round_trips_exactly(name, tmp_path):
    generator = GENERATORS[name]()
    tnr.save(tmp_path / "model.h5", generator)
    loaded = tnr.load(tmp_path / "model.h5")
    for attribute in "circuit", "noise", "condition", "provenance":
        assert getattr(loaded, attribute) == getattr(generator, attribute)
    assert np.array_equal(*(g.sample(8, seed=1).to_dense() for g in (loaded, generator)))
    assert tnr.describe(tmp_path / "model.h5")["versions"]["numpy"] == np.__version__


def test_samples_are_stored_as_noise_and_not_as_states(tmp_path):
    generator = tnr.Generator(tnr.Staircase(), draw_normal(2, 2, 99, 6))
    tnr.save(tmp_path / "samples.h5", generator.sample(10_000, seed=0))
    assert (tmp_path / "samples.h5").stat().st_size < 500_000


def test_version_1_files_keep_their_meaning():
    states = tnr.load(DATA / "ensemble-v1.h5")
    g = 1.5  # two qubits: E = -sqrt(1 + 4 g^2), and <X> = 2 g / |E|
    assert states.labels["field"][0] == g
    assert states.energies[0] == pytest.approx(-np.sqrt(1 + 4 * g**2))
    assert states.expectation("X") == pytest.approx([2 * g / np.sqrt(1 + 4 * g**2), 1, np.sin(0.6)])
    # The gate turns qubit 0 about Y, by 2 (0.2 + 0.3 * 0.5 u) with u = x - 1.
    generator = tnr.load(DATA / "generator-v1.h5")
    assert generator.states([2.0]).expectation("X", sites=[0]) == pytest.approx([np.sin(0.7)])
    snapshot = tnr.Checkpoint(DATA / "checkpoint-v1.h5").load("any")
    assert [generator.layers for generator in snapshot.generators] == [1, 2]
    assert snapshot.arrays["depths"].tolist() == [1] * 75
    assert snapshot.record["notes"]["stage_start"] == 75


def test_the_documented_recipe_reads_states_with_h5py_alone(tmp_path, monkeypatch):
    states = tnr.datasets.tfim(5, np.linspace(1, 2, 30))
    monkeypatch.chdir(tmp_path)
    tnr.save("train.h5", states)
    page = (DATA.parents[1] / "docs" / "file-format.md").read_text(encoding="utf-8")
    recipe = next(b for b in page.split("```") if b.startswith("python") and "h5py.File" in b)
    exec(recipe[recipe.index("import h5py") :], names := {})
    np.testing.assert_allclose(names["vectors"], states.to_dense(), atol=1e-14)


def test_files_get_ordinary_permissions_and_keep_their_own(dense_file, tmp_path):
    (tmp_path / "plain").touch()
    assert dense_file.stat().st_mode == (tmp_path / "plain").stat().st_mode
    dense_file.chmod(0o640)
    tnr.save(dense_file, tnr.load(dense_file))
    assert dense_file.stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_old_file(dense_file):
    before, states = dense_file.read_bytes(), tnr.load(dense_file)
    states.provenance["oops"] = object()
    with pytest.raises(TypeError, match="cannot be recorded"):
        tnr.save(dense_file, states, overwrite=True)
    assert dense_file.read_bytes() == before
    assert list(dense_file.parent.iterdir()) == [dense_file]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize(
    ("defect", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))", 28),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -9),
    ],
    ids=["full disk", "kill"],
)
def test_interrupted_write_keeps_the_old_file(dense_file, defect, status):
    before = dense_file.read_bytes()
    script = f"""
import os, resource, sys, numpy, tnreupload as tnr
states, save = tnr.Ensemble.from_dense(numpy.ones((100, 256))), tnr.save
{defect}
try:
    save(sys.argv[1], states, overwrite=True)
except OSError:
    sys.exit(28)
"""
    process = subprocess.run([sys.executable, "-c", script, dense_file], capture_output=True)
    assert (process.returncode, process.stderr) == (status, b"")
    assert dense_file.read_bytes() == before


@pytest.mark.parametrize("length", [0, 5, 1000, -100])
def test_a_truncated_file_is_rejected(dense_file, length):
    dense_file.write_bytes(dense_file.read_bytes()[:length])
    with pytest.raises(tnr.FileFormatError, match=r"states\.h5 is damaged, truncated"):
        tnr.load(dense_file)


def test_a_flipped_bit_is_rejected(dense_file):
    content = bytearray(dense_file.read_bytes())
    content[content.index(tnr.load(dense_file).to_dense().tobytes())] ^= 1
    dense_file.write_bytes(content)
    with pytest.raises(tnr.FileFormatError, match="damaged"):
        tnr.load(dense_file)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "newer format version 3"), ({"format": "x"}, "not one of tnreupload")],
)
def test_newer_and_foreign_files_are_rejected(dense_file, change, message):
    with edit_file(dense_file) as file:
        file.attrs.update(change)
    with pytest.raises(tnr.FileFormatError, match=message):
        tnr.load(dense_file)


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("link", "links are never followed"),
        ("virtual", "another file"),
        ("external", "another file"),
        ("enormous", "declares the shape"),
        ("enormous compressed", "declares the shape"),
        ("rescaled", "not normalised"),
        ("short", "do not make up 4 states"),
    ],
)
def test_malformed_arrays_are_rejected(dense_file, tmp_path, defect, message):
    other, name = str(shutil.copy(dense_file, tmp_path / "other.h5")), "parts/0/amplitudes"
    with edit_file(dense_file) as file:
        values = file[name][()]
        del file[name]
        if defect == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif defect == "virtual":
            layout = h5py.VirtualLayout(values.shape, float)
            layout[:] = h5py.VirtualSource(other, name, values.shape)
            file.create_virtual_dataset(name, layout)
        elif defect == "external":
            file.create_dataset(name, values.shape, float, external=[(other, 0, values.nbytes)])
        elif defect.startswith("enormous"):
            compression = "gzip" if "compressed" in defect else None
            file.create_dataset(name, (4, 2**50), float, chunks=(1, 8), compression=compression)
        else:
            file[name] = 2 * values if defect == "rescaled" else values[:3]
    with pytest.raises((tnr.FileFormatError, tnr.LimitError), match=message):
        tnr.load(dense_file)


def test_a_file_larger_than_memory_is_rejected(tmp_path, monkeypatch):
    with h5py.File(
        shutil.copy(Path(__file__).parents[1] / "data/generator-v1.h5", tmp_path), "r+"
    ) as file:
        del file["params"]
        file.create_dataset("params", data=np.zeros(2**23), compression="gzip")
    monkeypatch.setattr("tnreupload._memory.get_available_memory", lambda: 2**26)
    with pytest.raises(tnr.LimitError, match="of memory"):
        tnr.load(tmp_path / "generator-v1.h5")


def test_numpy_files_load_as_states(tmp_path):
    vectors = draw_normal(3, 4).astype(np.float32)
    np.save(tmp_path / "a.npy", vectors)
    np.savez(tmp_path / "b.npz", vectors)
    np.savez_compressed(tmp_path / "c.npz", states=vectors, time=[1, 2, 3], qubits=2)
    for name in "a.npy", "b.npz", "c.npz":
        states = tnr.load(tmp_path / name)
        expected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        np.testing.assert_allclose(states.to_dense(), expected, atol=1e-6)
    np.testing.assert_equal(states.labels, {"time": [1, 2, 3]})


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize("defect", ["pickled objects", "declares the shape"])
def test_malformed_numpy_files_are_rejected(tmp_path, suffix, defect):
    path, content = tmp_path / f"states{suffix}", io.BytesIO()
    if defect == "pickled objects":
        np.save(content, np.array([{}, None]))
    else:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**20, 2**30)}
        np.lib.format.write_array_header_1_0(content, header)
    if suffix == ".npy":
        path.write_bytes(content.getvalue())
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("states.npy", content.getvalue())
    with pytest.raises(tnr.FileFormatError, match=defect):
        tnr.load(path)


def test_exported_tensors_load_again(mixed, tmp_path):
    tnr.export_arrays(tmp_path / "a.npz", mixed)
    loaded = tnr.load(tmp_path / "a.npz")
    assert np.abs((loaded.to_dense().conj() * mixed.to_dense()).sum(1)) == pytest.approx(1)
    np.testing.assert_equal(loaded.energies, mixed.energies)
    np.testing.assert_equal(loaded.labels["label_states"], mixed.labels["states"])
    with pytest.raises(FileExistsError):
        tnr.export_arrays(tmp_path / "a.npz", mixed)


def test_exported_measurements_need_only_numpy(tmp_path):
    states = tnr.Ensemble.from_dense(np.eye(4)[[1, 2]], {"phase": ["up", "down"]})
    tnr.export_arrays(tmp_path / "a.npz", states, shots=50, basis="random", seed=0)
    with np.load(tmp_path / "a.npz") as arrays:
        in_z = arrays["bases"] == 2
        bits = np.broadcast_to(np.eye(2)[::-1, None], (2, 50, 2))
        assert in_z.any() and np.array_equal(arrays["outcomes"][in_z], bits[in_z])
        assert arrays["phase"].tolist() == ["up", "down"]
        assert json.loads(str(arrays["provenance"]))["export"]["seed"] == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.npy", {}, "End the name in .npz"),
        ("out.npz", {"basis": "X"}, "Give `shots` too"),
        ("out.npz", {"shots": 1, "max_bond": 2}, "Give one"),
    ],
)
def test_export_rejects_conflicting_options(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        tnr.export_arrays(tmp_path / name, np.eye(2), **options)


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    labels = {"=name": ["=1+1", "a,\nb"], "Z": [-1.5, 2], "h": [[1, 2], [3, 4]]}
    states = tnr.Ensemble.from_dense([[0, 0, 0, 1], [1, 0, 0, 1]], labels)
    tnr.export_observables(tmp_path / "a.csv", states, operators=["Z"])
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["state", "'=name", "label_Z", "h_0", "h_1", "Z", "entropy"]
    assert [row[1] for row in rows] == ["'=1+1", "a,\nb"]
    numbers = np.array([row[2:] for row in rows], float)
    np.testing.assert_allclose(numbers, [[-1.5, 1, 2, -1, 0], [2, 3, 4, 0, 1]], atol=1e-12)


def test_checkpoint_rejects_another_fit(tmp_path, dense_file):
    checkpoint = tnr.Checkpoint(tmp_path / "fit.h5")
    assert checkpoint.load("one") is None
    arrays = {"count": np.array(3), "none": np.zeros((0, 2)), "a/b": draw_normal(2)}
    for step in 1, 2:
        snapshot = Snapshot(
            [build_category_generator()] * 11, arrays, {"step": step, "best": np.inf}
        )
        checkpoint.store("one", snapshot)
    for other in checkpoint, tnr.Checkpoint(dense_file):
        with pytest.raises(FileExistsError, match=r"another fit|not a checkpoint"):
            other.load("two")
        with pytest.raises(FileExistsError):
            other.store("two", snapshot)
    loaded = checkpoint.load("one")
    assert (loaded.record, len(loaded.generators)) == (snapshot.record, 11)
    np.testing.assert_equal(loaded.arrays, arrays)
