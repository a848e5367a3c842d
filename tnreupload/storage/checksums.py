"""A SHA-256 checksum over every byte of a file, verified before a library parses the file.

An HDF5 file holds it in its user block, and an `.npz` archive in its ZIP comment.
"""

import hashlib
import os
import zipfile
from typing import IO

USER_BLOCK_SIZE = 512
_MAGIC = b"tnreupload sha256 "
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_CHECKSUM_SIZE = len(_MAGIC) + 2 * hashlib.sha256().digest_size
_ZIP_END_SIGNATURE, _ZIP_END_SIZE = b"PK\x05\x06", 22
_READ_SIZE = 2**20
_MISMATCH = "its SHA-256 checksum is missing or does not match its contents"


def write_hdf5_checksum(stream: IO[bytes]) -> None:
    checksum = _compute_checksum(stream, USER_BLOCK_SIZE, stream.seek(0, os.SEEK_END))
    stream.seek(0)
    stream.write(checksum.ljust(USER_BLOCK_SIZE, b"\0"))


def verify_hdf5_checksum(stream: IO[bytes]) -> bool:
    """Raise `ValueError` on a mismatch. Return `False` for an HDF5 file without a user block."""
    user_block = stream.read(USER_BLOCK_SIZE)
    if user_block.startswith(_HDF5_SIGNATURE):
        return False
    if not user_block.startswith(_MAGIC) or user_block != _compute_checksum(
        stream, USER_BLOCK_SIZE, stream.seek(0, os.SEEK_END)
    ).ljust(USER_BLOCK_SIZE, b"\0"):
        raise ValueError(_MISMATCH)
    return True


def write_zip_checksum(stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream, "a") as archive:
        archive.comment = bytes(_CHECKSUM_SIZE)
    comment_start = stream.seek(-_CHECKSUM_SIZE, os.SEEK_END)
    checksum = _compute_checksum(stream, 0, comment_start)
    stream.seek(comment_start)
    stream.write(checksum)


def verify_zip_checksum(stream: IO[bytes]) -> None:
    """Raise `ValueError` on a mismatch. Archives written by NumPy alone have no checksum."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(0, size - _CHECKSUM_SIZE - _ZIP_END_SIZE))
    tail = stream.read()
    # Either the magic or the declared comment length marks a checksum, so damage to one is caught.
    declared_length = tail.partition(_ZIP_END_SIGNATURE)[2][16:18]
    if _MAGIC not in tail and int.from_bytes(declared_length, "little") != _CHECKSUM_SIZE:
        return
    if tail[-_CHECKSUM_SIZE:] != _compute_checksum(stream, 0, size - _CHECKSUM_SIZE):
        raise ValueError(_MISMATCH)


def _compute_checksum(stream: IO[bytes], start: int, stop: int) -> bytes:
    digest = hashlib.sha256()
    stream.seek(start)
    for offset in range(start, stop, _READ_SIZE):
        digest.update(stream.read(min(_READ_SIZE, stop - offset)))
    return _MAGIC + digest.hexdigest().encode()
