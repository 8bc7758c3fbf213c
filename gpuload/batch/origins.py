"""Where a batch's rows came from."""

from copy import copy
from typing import Any, Self

from gpuload.clips.clip import Clip


class RowClips(list[Clip | None]):
    """Each row's clip, or ``None`` for a filler."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Lightning copies every batch to change its precision, and a meta may hold anything."""
        return copy(self)
