"""The errors that the package raises besides `ValueError` and `TypeError`."""


class LimitError(ValueError):
    """The job exceeds a stated limit or the available memory. Raised before the allocation."""


class ConvergenceError(RuntimeError):
    """A solver did not reach its tolerance, so it returns no result."""


class DegeneracyError(ValueError):
    """A Hamiltonian has several ground states, and no symmetry sector selects one."""


class FileFormatError(ValueError):
    """A file is damaged, is not in a supported format, or has a newer format version."""
