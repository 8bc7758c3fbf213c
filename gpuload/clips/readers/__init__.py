"""From an annotation file to clips. A format only gives rows: all the other steps are shared."""

from gpuload.clips.readers.formats import holds_annotations
from gpuload.clips.readers.reading import Missing, read_file

__all__ = ["Missing", "holds_annotations", "read_file"]
