"""What happens when clips cannot be loaded."""

import math
import warnings
from collections.abc import Sequence
from typing import get_args

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload.clips.errors import (
    ClipError,
    OnError,
    UnreadClipError,
    message_of,
    raise_together,
    reason_of,
)
from gpuload.plan.rows import Row
from gpuload.sources.locations import Location

_DEFAULT_SHARE = 0.1
_ALWAYS_ALLOWED = 10
"""The default allows this many, so that one bad file does not stop a trial on a handful."""


def fail_together(outcomes: Sequence[Row | ClipError], views: int) -> list[Row | ClipError]:
    """Give all of a clip's adjacent rows the error of any one, so that no clip is left in part."""
    shared: list[Row | ClipError] = []
    for first in range(0, len(outcomes), views):
        own = outcomes[first : first + views]
        errors = [outcome for outcome in own if isinstance(outcome, ClipError)]
        # An error of the storage goes first, as it may be one that must not be skipped.
        errors.sort(key=lambda error: not isinstance(error, UnreadClipError))
        shared += errors[:1] * views or own
    return shared


class FailurePolicy:
    def __init__(self, on_error: OnError, max_error_share: float | None) -> None:
        checks.one_of("on_error", on_error, get_args(OnError))
        if max_error_share is not None:
            valid = checks.is_number(max_error_share) and 0 <= max_error_share <= 1
            checks.require(valid, "max_error_share", max_error_share, "from 0 to 1, or None")
            if on_error != "skip":
                raise ValueError(Message("{@max_error_share} applies only to {on_error='skip'}."))
        self.skips = on_error == "skip"
        self._share = max_error_share
        self._warned: set[Location] = set()
        self._clips = self._known = 0

    def before_epochs(self, errors: Sequence[ClipError], clips: int, draws: int | None) -> None:
        """Raise or warn for the clips that indexing has ruled out.

        They are never among an epoch's ``draws``, of which later failures are then a share.
        """
        self._clips, self._known = clips, len(errors)
        self._handle(errors, len(errors), self._allowed())
        if draws:
            self._clips, self._known = draws, 0

    def during_epoch(self, errors: Sequence[ClipError], failed: int, world_size: int) -> None:
        """Do the same for a batch. ``failed`` counts this rank's further failures in the epoch."""
        left = self._allowed() - self._known
        own_share = min(left, max(math.ceil(left / world_size), _ALWAYS_ALLOWED))
        self._handle(errors, self._known + failed, self._known + own_share)

    def _handle(self, errors: Sequence[ClipError], failed: int, allowed: int) -> None:
        if not self.skips:
            raise_together(errors)
        if errors and failed > allowed:
            template = (
                "{failed:,} of {clips:,} clips have failed, and {on_error='skip'} allows this "
                "process {allowed:,}. Check the paths and that the disk is mounted, or raise "
                "{@max_error_share}."
            )
            count = Message(template, failed=failed, clips=self._clips, allowed=allowed)
            raise ClipError(errors[0].clip, Message.joined("\n", [reason_of(errors[0]), count]))
        for error in errors:
            if error.clip.path not in self._warned:
                self._warned.add(error.clip.path)
                note = Message("Skipping {error}", error=message_of(error))
                warnings.warn(note, stacklevel=1)  # The trainer knows these by this module.

    def _allowed(self) -> int:
        if self._share is not None:
            return int(self._share * self._clips + 1e-9)
        return min(max(int(_DEFAULT_SHARE * self._clips), _ALWAYS_ALLOWED), self._clips - 1)
