"""Damage is detected, and files record exactly what they hold."""

import hashlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import reference as ref
from numpy.testing import assert_allclose

import tnreupload as tnr
from tnreupload.storage import container

DATA = Path(__file__).parents[1] / "data"
STATES = tnr.Ensemble.from_dense(np.eye(2), {"name": ["a", "b"]})
GENERATOR = tnr.Generator(tnr.Staircase(), np.zeros((1, 1, 1, 6)))


def write_scalar(path):
    with container.open_for_writing(path, "checkpoint") as file:
        container.write_array(file, "step", 3)
        container.write_record(file, fingerprint="example")


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("states.h5", lambda path: tnr.save(path, STATES), tnr.load),
        ("model.h5", lambda path: tnr.save(path, GENERATOR), tnr.load),
        ("checkpoint.h5", write_scalar, tnr.describe),
        ("tensors.npz", lambda path: tnr.export_arrays(path, STATES), tnr.load),
    ],
)
def test_flipped_bit_anywhere_is_detected(tmp_path, name, write, read):
    write(path := tmp_path / name)
    read(path)
    content = path.read_bytes()
    with path.open("r+b", buffering=0) as stream:
        for offset, byte in enumerate(content):
            is_near_checksum = min(offset, len(content) - offset) < 120
            for bit in range(8) if is_near_checksum else [offset % 8]:
                stream.seek(offset)
                stream.write(bytes([byte ^ 1 << bit]))
                with pytest.raises(tnr.FileFormatError):
                    read(path)
            stream.seek(offset)
            stream.write(bytes([byte]))
        for length in range(len(content) - 1, len(content) - 150, -1):
            stream.truncate(length)
            with pytest.raises(tnr.FileFormatError):
                read(path)


def test_checksum_is_as_documented_and_cannot_be_removed(tmp_path):
    tnr.save(path := tmp_path / "states.h5", STATES)
    content = path.read_bytes()
    assert content[18:82].decode() == hashlib.sha256(content[512:]).hexdigest()
    path.write_bytes(content[512:])
    with pytest.raises(tnr.FileFormatError, match="no checksum"):
        tnr.load(path)


@pytest.mark.parametrize("name", ["ensemble-parts-v1.h5", "tensors-v1.npz"])
def test_released_files_of_every_representation_load(name):
    states, basis = tnr.load(DATA / name), np.eye(8)
    fields = np.linspace(2, 1, 12)
    solutions = [ref.compute_ground_state(3, {"ZZ": -1, "X": -field}) for field in fields]
    expected = [
        np.cos(0.35) * basis[0b000] + np.sin(0.35) * basis[0b100],
        0.6 * basis[0b001] + 0.8j * basis[0b110],
        basis[0b010],
        (basis[0b000] + basis[0b111]) / np.sqrt(2),
        *(vector for _, vector in solutions),
    ]
    assert ref.compute_infidelity(states.to_dense(), np.array(expected)).max() < 1e-9
    assert states.labels["name"].tolist() == ["", "pair", "Néel", "GHZ", *[""] * 12]
    assert_allclose(states.labels["field"][4:], fields)
    assert_allclose(states.energies[4:], [energy for energy, _ in solutions])


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["Néel", ""], np.dtypes.StringDType()),
        np.array(["Néel".encode(), b""]),
        np.array(["Néel".encode(), ""], object),
    ],
)
def test_text_labels_of_any_type_are_stored_as_utf8(tmp_path, labels):
    states = tnr.Ensemble.from_dense(np.eye(2), {"phase": labels})
    assert states.labels["phase"].tolist() == ["Néel", ""]
    states.labels["added later"] = labels
    tnr.save(tmp_path / "a.h5", states)
    tnr.export_arrays(tmp_path / "a.npz", states)
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["labels/0"].asstr()[()].tolist() == ["Néel", ""]
    for path in tmp_path.iterdir():
        assert tnr.load(path).labels["added later"].tolist() == ["Néel", ""]


def test_bytes_that_are_not_utf8_are_rejected():
    with pytest.raises(ValueError, match=r"'phase' .* not UTF-8"):
        tnr.Ensemble.from_dense([[1, 0]], {"phase": ["Néel".encode("latin-1")]})


@pytest.fixture(scope="module")
def xxz_states():
    return tnr.datasets.xxz(10, [1.0, 0.5])


@pytest.mark.parametrize("max_bond", [2, 8, 32, None])
def test_export_records_truncation_and_only_true_energies(tmp_path, xxz_states, max_bond):
    tnr.export_arrays(path := tmp_path / "a.npz", xxz_states, max_bond=max_bond)
    loaded = tnr.load(path)
    vectors = loaded.to_dense()
    with np.load(path) as arrays:
        expected = ref.compute_infidelity(vectors, xxz_states.to_dense())
        assert_allclose(arrays["truncation_errors"], expected, atol=1e-13)
        if max_bond in (2, 8):
            assert "energies" not in arrays and loaded.energies is None
            assert_allclose(arrays["untruncated_energies"], xxz_states.energies)
            return
    for index, anisotropy in enumerate([1.0, 0.5]):
        hamiltonian = ref.build_hamiltonian(10, {"XX": 1, "YY": 1, "ZZ": anisotropy})
        actual = ref.compute_expectation(vectors[[index]], hamiltonian)[0]
        assert abs(loaded.energies[index] - actual) <= loaded.energy_errors[index] + 1e-13
