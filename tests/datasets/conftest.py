import pytest

from tnreupload.datasets import exact_diagonalization


@pytest.fixture(params=["exact diagonalisation", "DMRG"])
def each_solver(request, monkeypatch):
    """Run a test on a small chain twice: as by default, and with DMRG alone."""
    if request.param == "DMRG":
        monkeypatch.setattr(exact_diagonalization, "MAX_DIMENSION", 0)
