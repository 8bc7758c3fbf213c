"""The errors that the stages raise, when they do not know which clip they are working for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_NO_MEMORY = re.compile(
    r"bad_alloc|out.of.memory|can(no|')t allocate|temporarily unavailable|: -12\b"
    r"|Error code : 2\b",  # This number is all that PyNvVideoCodec says of a failed decoder.
    re.IGNORECASE,
)


class BadVideoError(Exception):
    """The reason for a ``ClipError``, raised by code that does not know the clip."""


class ChangedFileError(BadVideoError):
    """The file is no longer the one that was indexed, so its bytes are not to blame."""


class StorageError(OSError):
    """The storage has kept failing. That says nothing about the file, so it is never recorded."""

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


class BackendError(RuntimeError):
    """A backend cannot run on this machine."""


@contextmanager
def naming_picture(name: str) -> Iterator[None]:
    """An error names the clip, which is a whole folder, so this adds which picture it was."""
    try:
        yield
    except BadVideoError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__
    except FileNotFoundError as error:
        raise BadVideoError(f"{name} is gone, or is a broken link. Restore it.") from error
    except (PermissionError, IsADirectoryError) as error:
        raise BadVideoError(f"{name} cannot be read: {error.strerror}.") from error


def raise_if_out_of_memory(error: Exception) -> None:
    """The decoding libraries report a lack of memory or threads as they report a bad file."""
    if _NO_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error
