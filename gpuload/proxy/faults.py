"""Which failures of a source would only happen again, and for how long that holds."""

import av
from PIL.Image import DecompressionBombError

from gpuload._common.errors import BadVideoError
from gpuload.clips.errors import ClipError
from gpuload.index import storage
from gpuload.sources.versions import CHANGED

_UNSTEADY = (CHANGED, "the file shrank")
"""These begin the reasons for which the storage, or whoever writes to it, is to blame."""


def is_the_files_fault(error: ClipError) -> bool:
    """Whether the bytes of the file explain an error, which must still have its cause."""
    cause = error.__cause__
    if not isinstance(cause, BadVideoError | av.InvalidDataError):
        return False
    return not (error.reason.startswith(_UNSTEADY) or _lies_outside(cause.__cause__))


def _lies_outside(cause: BaseException | None) -> bool:
    if cause is None:
        return False
    # Pillow reports a bad picture as an OSError with no number, and its limit is a setting.
    if isinstance(cause, OSError) and cause.errno:
        return True
    outside = TimeoutError | MemoryError | DecompressionBombError
    return isinstance(cause, outside) or _lies_outside(cause.__cause__)


def reader_version() -> str:
    """Name all that decides which files can be read. A failure lapses when this changes."""
    return f"index format {storage.FORMAT_VERSION}, PyAV {av.__version__}"
