"""Invokes `python -m scaling` in this process, and reads its table."""

import csv

from click.testing import CliRunner

from scaling.__main__ import main


def invoke_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def read_results(output_directory):
    with (output_directory / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
