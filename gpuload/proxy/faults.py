"""Which failures of a source would only happen again, and for how long that holds."""

import av
from PIL.Image import DecompressionBombError

from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload.clips.errors import ClipError
from gpuload.index import storage


def is_the_files_fault(error: ClipError) -> bool:
    """Whether the bytes of the file explain an error, which must still have its cause."""
    cause = error.__cause__
    return isinstance(cause, BadVideoError | av.InvalidDataError) and not _lies_outside(cause)


def _lies_outside(cause: BaseException | None) -> bool:
    if cause is None:
        return False
    # Pillow reports a bad picture as an OSError with no number, and its limit is a setting.
    if isinstance(cause, OSError) and cause.errno:
        return True
    outside = ChangedFileError | TimeoutError | MemoryError | DecompressionBombError
    return isinstance(cause, outside) or _lies_outside(cause.__cause__)


def reader_version() -> str:
    """Name all that decides which files can be read. A failure lapses when this changes."""
    return f"index format {storage.FORMAT_VERSION}, PyAV {av.__version__}"
