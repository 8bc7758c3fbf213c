"""What happens when clips cannot be loaded."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from gpuload import checks
from gpuload.errors import ClipError, raise_together

OnError = Literal["raise", "skip"]

_DEFAULT_SHARE = 0.1
_ALWAYS_ALLOWED = 10
"""By default, so that one bad file does not stop a trial on a handful."""


class FailurePolicy:
    def __init__(self, on_error: OnError, max_error_share: float | None) -> None:
        checks.one_of("on_error", on_error, get_args(OnError))
        if max_error_share is not None:
            valid = checks.is_number(max_error_share) and 0 <= max_error_share <= 1
            checks.require(valid, "max_error_share", max_error_share, "from 0 to 1, or None")
            if on_error != "skip":
                raise ValueError("max_error_share applies only to on_error='skip'.")
        self._skip = on_error == "skip"
        self._share = max_error_share
        self._warned: set[Path] = set()

    def handle(self, errors: Sequence[ClipError], *, failed: int, clips: int) -> None:
        """Raise, or warn once for each file. ``failed`` counts these errors and earlier ones."""
        if not self._skip:
            raise_together(errors)
        if errors and failed > (allowed := self._allowed(clips)):
            raise ClipError(
                errors[0].clip,
                f"{errors[0].reason}\n{failed:,} of {clips:,} clips have failed, and "
                f"on_error='skip' allows {allowed:,}. Check the paths and that the disk is "
                "mounted, or raise max_error_share.",
            )
        for error in errors:
            if error.clip.path not in self._warned:
                self._warned.add(error.clip.path)
                warnings.warn(f"Skipping {error}", stacklevel=2)

    def _allowed(self, clips: int) -> int:
        if self._share is not None:
            return int(self._share * clips + 1e-9)
        return min(max(int(_DEFAULT_SHARE * clips), _ALWAYS_ALLOWED), clips - 1)
