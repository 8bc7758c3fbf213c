"""The error for a clip that cannot be loaded."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import av

from gpuload._common.errors import BadVideoError, StorageError
from gpuload._common.messages import Message
from gpuload.clips.clip import Clip
from gpuload.sources.locations import Location, Url

OnError = Literal["raise", "skip"]

_LISTED_AT_MOST = 20
_OUT_OF_RESOURCES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_UNSUPPORTED = (
    av.error.PatchWelcomeError,
    av.error.NotImplementedError,
    av.error.DecoderNotFoundError,
    av.error.DemuxerNotFoundError,
)


class ClipError(Exception):
    """A clip cannot be loaded, as when its file is missing or damaged."""

    def __init__(self, clip: Clip, reason: str) -> None:
        super().__init__(clip, reason)
        self.clip: Clip = clip
        """The clip that failed."""
        self.reason: str = str(reason)
        """Why it failed, in words."""

    def __str__(self) -> str:
        return f"{name_of(self.clip)}: {self.reason}"


class UnreadClipError(ClipError, StorageError):
    """A loader could not read a clip, as its storage kept failing. The file may well be healthy."""

    def __init__(self, clip: Clip, reason: str, number: int | None) -> None:
        super().__init__(clip, reason)
        self.errno, self.strerror, self.filename = number, self.reason, f"{clip.path}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self.args, self.errno)


def reason_of(error: ClipError) -> str:
    """Return ``error.reason`` as it was given, so that a ``Message`` still knows its options."""
    reason: str = error.args[1]
    return reason


def message_of(error: BaseException) -> str:
    """Return the text of any error or warning, as a ``Message`` if it was given one."""
    if isinstance(error, ClipError):
        return Message("{clip}: {reason}", clip=name_of(error.clip), reason=reason_of(error))
    if len(error.args) == 1 and isinstance(error.args[0], Message):
        return error.args[0]
    return str(error)


@contextmanager
def as_clip_error(clip: Clip, *, storage_too: bool = False) -> Iterator[None]:
    """Turn what is wrong with a file into a ``ClipError`` for ``clip``.

    Failing storage is not among that. A caller that will not remember the failure may ask for it
    with ``storage_too``, and gets an ``UnreadClipError``.
    """
    try:
        yield
    except MemoryError as error:  # PyAV's is an FFmpegError too, and is not the file's fault.
        error.add_note(f"gpuload was reading {clip.path}.")
        raise
    except BadVideoError as error:
        raise ClipError(clip, message_of(error)) from error
    except StorageError as error:
        if storage_too:
            raise UnreadClipError(clip, str(error.strerror), error.errno) from error
        raise
    except FileNotFoundError as error:
        what = "the URL" if isinstance(clip.path, Url) else "the path and the working directory"
        raise ClipError(clip, f"no such file. Check {what}.") from error
    except (OSError, av.FFmpegError) as error:
        if error.errno in _OUT_OF_RESOURCES or type(error) is TimeoutError:
            raise
        if isinstance(error, _UNSUPPORTED):
            reason = (
                f"uses a feature that PyAV's FFmpeg lacks (FFmpeg: {error.strerror}). "
                "Re-encode it as H.264."
            )
            raise ClipError(clip, reason) from error
        if isinstance(error, av.FFmpegError):
            reason = (
                f"not a video, or damaged (FFmpeg: {error.strerror}). Replace or remove the file."
            )
            raise ClipError(clip, reason) from error
        raise ClipError(clip, f"cannot be read: {error.strerror or error}.") from error


def without_traceback(error: ClipError) -> ClipError:
    """Return a copy that is safe to keep. A traceback would keep packets and decoders alive."""
    return _copy(error, error.clip, reason_of(error))


def for_another_clip(error: ClipError, clip: Clip) -> ClipError:
    """Return such a copy for a clip that suffers from the same fault."""
    return _copy(error, clip, reason_of(error))


def with_reason(error: ClipError, reason: str) -> ClipError:
    """Return such a copy with another reason."""
    return _copy(error, error.clip, reason)


def raise_together(errors: Sequence[ClipError]) -> None:
    """Raise the first of ``errors``, if any, and list the other files and causes in its reason."""
    distinct: dict[tuple[Location, str], ClipError] = {}
    for error in errors:
        distinct.setdefault((error.clip.path, error.reason), error)
    if not distinct:
        return
    first, *others = distinct.values()
    lines = [reason_of(first)]
    if others:
        lines.append(f"{len(others)} more cannot be loaded:")
        lines += [Message("  {other}", other=message_of(e)) for e in others[:_LISTED_AT_MOST]]
    if len(others) > _LISTED_AT_MOST:
        lines.append(f"  and {len(others) - _LISTED_AT_MOST} others")
    raise _copy(first, first.clip, Message.joined("\n", lines))


def _copy(error: ClipError, clip: Clip, reason: str) -> ClipError:
    if isinstance(error, UnreadClipError):
        return UnreadClipError(clip, reason, error.errno)
    return ClipError(clip, reason)


def name_of(clip: Clip) -> str:
    end = "end" if clip.end_s is None else f"{clip.end_s:g} s"
    return f"{clip.path} [{clip.start_s:g} s to {end}]"
