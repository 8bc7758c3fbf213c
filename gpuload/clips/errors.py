"""The error for a clip that cannot be loaded."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import av

from gpuload._common.errors import BadVideoError
from gpuload.clips.clip import Clip

OnError = Literal["raise", "skip"]

_LISTED_AT_MOST = 20
_OUT_OF_RESOURCES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class ClipError(Exception):
    """A clip cannot be loaded. ``clip`` is the :class:`Clip`, and ``reason`` says why."""

    def __init__(self, clip: Clip, reason: str) -> None:
        super().__init__(clip, reason)
        self.clip = clip
        self.reason = reason

    def __str__(self) -> str:
        end = "end" if self.clip.end_s is None else f"{self.clip.end_s:g} s"
        return f"{self.clip.path} [{self.clip.start_s:g} s to {end}]: {self.reason}"


@contextmanager
def as_clip_error(clip: Clip) -> Iterator[None]:
    """Turn what is wrong with a file into a ``ClipError`` for ``clip``."""
    try:
        yield
    except MemoryError as error:  # PyAV's is an FFmpegError too, and is not the file's fault.
        error.add_note(f"gpuload was reading {clip.path}.")
        raise
    except BadVideoError as error:
        raise ClipError(clip, str(error)) from error
    except FileNotFoundError as error:
        raise ClipError(clip, "no such file. Check the path and the working directory.") from error
    except (OSError, av.FFmpegError) as error:
        if error.errno in _OUT_OF_RESOURCES:
            raise
        if isinstance(error, av.FFmpegError):
            reason = (
                f"not a video, or damaged (FFmpeg: {error.strerror}). Replace or remove the file."
            )
            raise ClipError(clip, reason) from error
        raise ClipError(clip, f"cannot be read: {error.strerror or error}.") from error


def without_traceback(error: ClipError) -> ClipError:
    """A copy with no traceback, which would keep packets and decoders alive."""
    return ClipError(error.clip, error.reason)


def raise_together(errors: Sequence[ClipError]) -> None:
    """Raise the first of ``errors``, if any, and list the other files and causes in its reason."""
    if not errors:
        return
    firsts = {(error.clip.path, error.reason): error for error in reversed(errors)}
    first, *others = (error for error in errors if firsts[error.clip.path, error.reason] is error)
    if not others:
        raise without_traceback(first)
    lines = [first.reason, f"{len(others)} more cannot be loaded:"]
    lines += [f"  {error}" for error in others[:_LISTED_AT_MOST]]
    if len(others) > _LISTED_AT_MOST:
        lines.append(f"  and {len(others) - _LISTED_AT_MOST} others")
    raise ClipError(first.clip, "\n".join(lines))
