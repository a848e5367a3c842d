"""Atomic file replacement, through which the package writes every file."""

import contextlib
import functools
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from .. import _checks

type PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *, overwrite: bool = False) -> Path:
    """Raise unless a file can be written at `path`. Call it before a long computation.

    Missing directories are accepted, and are not created. Returns the path with links resolved.

    Raises:
        FileExistsError: The file is not empty, and `overwrite` is false.
        PermissionError: The file is read-only, whatever `overwrite` is.
        OSError: The path is not a regular file, or its directory cannot be written.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a directory. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file. Give another path.")
    # `os.access` is always true for root, so test the mode bits too.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is read-only. Give another path, or make it writable.")
    if not overwrite and has_content(target):
        raise FileExistsError(f"{path} exists. Give another path, or pass `overwrite=True`.")
    directory = next(parent for parent in target.parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise type(error)(f"{path} cannot be written in {directory}: {error.strerror}.") from None
    return target


def has_content(path: PathLike) -> bool:
    """Return whether `path` is a file that is not empty."""
    return Path(path).is_file() and Path(path).stat().st_size > 0


@contextlib.contextmanager
def atomic_write(path: PathLike, mode: str = "wb", *, overwrite: bool = True) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only once it is complete and on disk.

    After an error, a kill or a full disk, the old file is intact. Missing directories are created.
    A read-only file is never replaced.

    Args:
        path: The destination.
        mode: `"wb"` for bytes, or `"w"` for UTF-8 text without newline translation.
        overwrite: If false, never replace a file that is not empty, even one that another writer
            creates in the meantime.
    """
    check_target = functools.partial(check_output, path, overwrite=overwrite)
    with open_replacement(path, mode, check_target) as file:
        yield file


@contextlib.contextmanager
def open_replacement(
    path: PathLike, mode: str, check_target: Callable[[], object]
) -> Iterator[IO[Any]]:
    """Like `atomic_write`. `check_target` raises if the present file must not be replaced."""
    _checks.validate_choice("mode", mode, ("w", "wb"))
    check_target()
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not `tempfile`, whose files only their owner may read.
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with (
            temporary.open("x+b")
            if mode == "wb"
            else temporary.open("x", encoding="utf-8", newline="")
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _commit_file(temporary, target, check_target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _commit_file(temporary: Path, target: Path, check_target: Callable[[], object]) -> None:
    """Move `temporary` to `target`, with no other writer between the check and the rename."""
    try:
        target.hardlink_to(temporary)  # atomic, and fails if the target exists
    except OSError:  # it exists, or the file system has no hard links
        with _lock_file(target):
            check_target()
            with contextlib.suppress(FileNotFoundError):
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)


@contextlib.contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock on the file at `path`, which is created if it is missing."""
    if sys.platform == "win32":  # an open file cannot be replaced there
        yield
        return
    import fcntl

    while True:
        with path.open("ab") as file:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            # The previous holder may have replaced the file while this process waited.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return
