"""Which files a writer may replace."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tnreupload as tnr

IMPORTED = tnr.Ensemble.from_dense(np.eye(4), {"name": list("abcd"), "x": [1, 2, 3, np.nan]})


def build_generator(angle=0.1):
    return tnr.Generator(tnr.Staircase(), np.full((2, 1, 1, 6), angle))


BUILDERS = {
    "computed": lambda: tnr.datasets.tfim(2, [1.0, 2.0]),
    "other computed": lambda: tnr.datasets.tfim(2, [1.0, 2.5]),
    "imported": lambda: IMPORTED,
    "reordered": lambda: tnr.Ensemble.from_dense(np.eye(4)[::-1], IMPORTED.labels),
    "unlabelled": lambda: tnr.Ensemble.from_dense(np.eye(4)),
    "mixed": lambda: IMPORTED + build_generator().sample(2, seed=0),
    "samples": lambda: build_generator().sample(2, seed=0),
    "other samples": lambda: build_generator().sample(2, seed=1),
    "model": build_generator,
    "other model": lambda: build_generator(0.2),
}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("computed", new) for new in ("samples", "other computed", "imported", "model")],
        *[("imported", new) for new in ("samples", "reordered", "unlabelled")],
        ("mixed", "samples"),
        ("samples", "model"),
        ("model", "samples"),
    ],
)
def test_save_needs_overwrite_to_discard_data(tmp_path, old, new):
    path = tmp_path / "file.h5"
    tnr.save(path, BUILDERS[old]())
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tnr.save(path, BUILDERS[new]())
    assert path.read_bytes() == before
    tnr.save(path, BUILDERS[new](), overwrite=True)
    assert path.read_bytes() != before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[(name, name) for name in ("computed", "imported", "mixed")],
        ("unlabelled", "imported"),
        ("samples", "other samples"),
        ("samples", "computed"),
        ("model", "other model"),
    ],
)
def test_save_replaces_copies_samples_and_models(tmp_path, old, new):
    path, replacement = tmp_path / "file.h5", BUILDERS[new]()
    path.touch()
    tnr.save(path, BUILDERS[old]())
    replacement.provenance = {"is_new": True}
    tnr.save(path, replacement)
    assert tnr.load(path).provenance == {"is_new": True}


def test_save_keeps_a_file_of_another_format(tmp_path):
    (path := tmp_path / "notes").write_text("notes")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tnr.save(path, IMPORTED)
    assert path.read_text() == "notes"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.h5", lambda path: tnr.save(path, IMPORTED, overwrite=True)),
        ("a.npz", lambda path: tnr.export_arrays(path, IMPORTED, overwrite=True)),
        ("a.csv", lambda path: tnr.export_observables(path, IMPORTED, overwrite=True)),
        ("a.csv", lambda path: tnr.write_csv(path, ["x"], [[1]])),
        ("a.txt", lambda path: tnr.check_output(path, overwrite=True)),
    ],
)
def test_read_only_file_is_never_replaced(tmp_path, name, write):
    (path := tmp_path / name).write_text("original")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write(path)
    assert path.read_text() == "original"


@pytest.mark.parametrize("start", ["missing", "empty", "no hard links"])
def test_only_one_concurrent_writer_succeeds(tmp_path, monkeypatch, start):
    path, barrier = tmp_path / "file.h5", threading.Barrier(4, timeout=20)
    replace = os.replace

    def reject_link(*_):
        raise PermissionError

    def replace_slowly(*paths):
        time.sleep(0.02)
        replace(*paths)

    def try_save(index):
        try:
            tnr.save(path, IMPORTED[[index]])
        except FileExistsError:
            return False
        return True

    if start == "empty":
        path.touch()
    if start == "no hard links":
        monkeypatch.setattr(os, "link", reject_link)
    # Every writer has passed its first check before any of them commits.
    monkeypatch.setattr(os, "fsync", lambda _: barrier.wait())
    monkeypatch.setattr(os, "replace", replace_slowly)
    with ThreadPoolExecutor(4) as pool:
        successes = list(pool.map(try_save, range(4)))
    assert tnr.load(path).labels["name"].tolist() == IMPORTED.labels["name"][successes].tolist()
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_write_keeps_a_file_created_meanwhile(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FileExistsError), tnr.atomic_write(path, "w", overwrite=False) as file:
        file.write("second")
        path.write_text("first")
    assert path.read_text() == "first"
