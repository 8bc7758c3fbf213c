"""The several rows that one clip can become."""

from typing import NamedTuple


class View(NamedTuple):
    """One of a clip's windows in time, or one of its crops."""

    number: int = 0
    out_of: int = 1


ONLY_VIEW = View()


class Views(NamedTuple):
    windows: int = 1
    crops: int = 1

    @property
    def rows(self) -> int:
        return self.windows * self.crops

    def split(self, view: int) -> tuple[View, View]:
        """Return the window and the crop of the row that ``batch.views`` gives this number."""
        window, crop = divmod(view, self.crops)
        return View(window, self.windows), View(crop, self.crops)
