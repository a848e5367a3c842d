"""The state of a fit in progress, kept in a file."""

from pathlib import Path

from ..training.results import VERSION_1_KEY, Snapshot
from . import container
from .atomic import PathLike, check_output, has_content
from .generators import read_generator, write_generator


class Checkpoint:
    """Lets `fit(data, checkpoint=Checkpoint(path))` resume where an earlier call stopped.

    The file belongs to one fit: its data, settings and seed. Any other fit rejects it, and never
    replaces it.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not has_content(path):
            check_output(path, overwrite=True)

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r})"

    def load(self, fingerprint: str) -> Snapshot | None:
        """Return the fit's latest snapshot, or `None` if it has stored none."""
        if not has_content(self.path):
            return None
        self._check_fingerprint(fingerprint)
        with container.open_for_reading(self.path) as file:
            record = container.read_record(file)
            return Snapshot(
                list(map(read_generator, container.list_members(file, "generators"))),
                container.read_arrays(file, "arrays", record["arrays"]),
                record["state"],
            )

    def store(self, fingerprint: str, snapshot: Snapshot) -> None:
        """Replace the fit's snapshot, atomically."""
        if has_content(self.path):
            self._check_fingerprint(fingerprint)
        with container.open_for_writing(self.path, "checkpoint") as file:
            generators = file.create_group("generators")
            for index, generator in enumerate(snapshot.generators):
                write_generator(generators.create_group(str(index)), generator)
            names = container.write_arrays(file, "arrays", snapshot.arrays)
            container.write_record(
                file, fingerprint=fingerprint, arrays=names, state=snapshot.record
            )

    def _check_fingerprint(self, fingerprint: str) -> None:
        """Raise unless the file is this fit's checkpoint. `fit` checks a version 1 state itself."""
        with container.open_for_reading(self.path) as file:
            kind, record = file.attrs["kind"], container.read_record(file)
        if kind != "checkpoint":
            raise FileExistsError(f"{self.path} is not a checkpoint. Use another path.")
        if record["fingerprint"] != fingerprint and VERSION_1_KEY not in record["state"]:
            raise FileExistsError(
                f"{self.path} is the checkpoint of another fit: the data, settings or seed differ. "
                "Use another path, or delete the file to start again."
            )
