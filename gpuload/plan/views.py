"""The several rows that one clip can become."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from gpuload._common import checks


class View(NamedTuple):
    """One of a clip's windows in time, or one of its crops."""

    number: int = 0
    out_of: int = 1


ONLY_VIEW = View()


class Views(NamedTuple):
    windows: int = 1
    crops: int = 1

    @classmethod
    def parse(cls, views: int | Sequence[int]) -> Self:
        counts = views if isinstance(views, Sequence) else (views, 1)
        valid = len(counts) == 2 and all(checks.is_integer(n) and n >= 1 for n in counts)
        checks.require(valid, "views", views, "a positive integer, or (windows, crops)")
        return cls(*map(int, counts))

    @property
    def rows(self) -> int:
        return self.windows * self.crops

    def split(self, view: int) -> tuple[View, View]:
        """Return the window and the crop of the row that ``batch.views`` gives this number."""
        window, crop = divmod(view, self.crops)
        return View(window, self.windows), View(crop, self.crops)
