"""How large an annotation file or a manifest may be."""

MAX_BYTES = 256 << 20
MAX_DEPTH = 32
"""Of lists and objects within one another, in JSON."""
