"""The checkpoint from which a killed run continues its fit."""

import logging
import time

from ..errors import FileFormatError
from ..storage.checkpoint import Checkpoint
from ..training.results import Snapshot
from .output_directory import CHECKPOINT_FILE, JobWriter
from .resource_monitor import ResourceMonitor

_logger = logging.getLogger(__name__)
_MAX_TIME_FRACTION = 0.03
"""Snapshots are skipped while writing them has taken more than this fraction of the time."""


class JobCheckpoint:
    """A `SnapshotStore` in a job's directory, which also records the resources used so far."""

    def __init__(self, writer: JobWriter, monitor: ResourceMonitor, *, force: bool) -> None:
        self._writer, self._monitor, self._force = writer, monitor, force
        self._next_store_time = 0.0

    def load(self, fingerprint: str) -> Snapshot | None:
        if not self._writer.is_resumed:
            return None
        path = self._writer.prepare_path(CHECKPOINT_FILE)
        try:
            snapshot = Checkpoint(path).load(fingerprint)
        except FileExistsError, FileFormatError:
            if not self._force:
                raise FileExistsError(
                    f"The unfinished job in {path.parent} was trained on other states, or its "
                    "checkpoint is damaged. Give another output directory, or pass `force=True`."
                ) from None
            path.unlink()
            self._monitor.discard_stage("train")
            return None
        if snapshot is not None:
            _logger.info("Resuming after step %d", len(snapshot.arrays["losses"]))
        return snapshot

    def store(self, fingerprint: str, snapshot: Snapshot) -> None:
        if (start_time := time.perf_counter()) < self._next_store_time:
            return
        Checkpoint(self._writer.prepare_path(CHECKPOINT_FILE)).store(fingerprint, snapshot)
        self._writer.record_usage(self._monitor.to_dict())
        self._next_store_time = start_time + (time.perf_counter() - start_time) / _MAX_TIME_FRACTION
