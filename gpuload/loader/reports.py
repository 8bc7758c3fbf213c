"""What a loader says about itself, before and after it runs."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True, slots=True)
class Description:
    """What an epoch will do."""

    clips: int
    batches: int
    device: torch.device
    reasons: dict[str, dict[str, int]]
    """For each backend, why it was given files, and how many for each reason."""
    clamped: int
    """Clips whose end lies past the end of their video."""
    unreadable: int
    """Clips that ``on_error="skip"`` is already known to leave out."""

    @property
    def backends(self) -> dict[str, int]:
        """How many files each backend decodes."""
        return {backend: sum(files.values()) for backend, files in self.reasons.items()}

    def __str__(self) -> str:
        lines = [f"{self.clips:,} clips in {self.batches:,} batches on {self.device}"]
        if self.clamped:
            lines.append(f"{self.clamped:,} end past the end of their video, and are clamped")
        if self.unreadable:
            lines.append(f"{self.unreadable:,} cannot be read, and are skipped")
        for backend, files in self.reasons.items():
            lines += [f"{backend} decodes {n:,} of the files: {why}" for why, n in files.items()]
        return "\n".join(lines)


@dataclass(slots=True)
class Stats:
    """What the loader has delivered since it was made."""

    batches: int = 0
    clips: int = 0
    frames: int = 0
    """Padding does not count."""
    skipped: int = 0
    """Clips left out by ``on_error="skip"``, once for each epoch."""

    def __str__(self) -> str:
        return (
            f"{self.batches:,} batches, {self.clips:,} clips, {self.frames:,} frames; "
            f"{self.skipped:,} clips skipped"
        )
