"""Writing a file so that no reader ever sees a part of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuload._common.partials import clear_abandoned, partial_name


@contextmanager
def replacing(target: Path, *, sync: bool = True, scratch: Path | None = None) -> Iterator[Path]:
    """Give a path to write to, which replaces ``target`` if the block ends without an error.

    A process's first write in a folder also clears what killed writers have left there.

    Args:
        sync: Wait for the disk, so that a power cut cannot spoil the file either.
        scratch: The folder of that path, on the target's disk. By default, the target's own.
    """
    partial = (scratch or target.parent) / partial_name(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(partial.parent.absolute())
        yield partial
        if sync:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(target: Path, data: bytes, *, sync: bool = True) -> None:
    with replacing(target, sync=sync) as partial:
        partial.write_bytes(data)
