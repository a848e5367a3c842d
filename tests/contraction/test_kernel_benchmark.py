from click.testing import CliRunner

from scaling.benchmarks import kernels


def test_benchmark_reports_times_of_gradients_that_agree():
    result = CliRunner().invoke(kernels.main, ["--qubits", "6", "--only", "3 rows, 32 pairs"])
    assert result.exit_code == 0, result.output
    assert float(result.output.split()[-1]) > 0
