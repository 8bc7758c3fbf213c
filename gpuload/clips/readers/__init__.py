"""From an annotation file to clips. Each format only lists annotations, and the rest is shared."""

from gpuload.clips.readers.annotations import Missing
from gpuload.clips.readers.formats import holds_annotations
from gpuload.clips.readers.reading import read_file

__all__ = ["Missing", "holds_annotations", "read_file"]
