"""The citation file describes this release."""

from pathlib import Path

import tnreupload as tnr


def test_citation_has_the_package_version():
    lines = (Path(__file__).parents[1] / "CITATION.cff").read_text(encoding="utf-8").splitlines()
    assert f"version: {tnr.__version__}" in lines
