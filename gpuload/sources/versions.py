"""How a file is told from an earlier one of the same name."""

from typing import NamedTuple

CHANGED = "the file changed after it was indexed. Make a new loader."

Fingerprint = tuple[int, int]


class Version(NamedTuple):
    """What the storage says about a file without reading it."""

    size: int
    modified_ns: int
    changed_ns: int
    """No tool can set this time back, but a move or a new owner changes it too."""

    @property
    def fingerprint(self) -> Fingerprint:
        """The part that must stay the same while a loader uses the file."""
        return self.size, self.modified_ns
