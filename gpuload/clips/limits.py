"""How large an annotation file or a manifest may be."""

MAX_BYTES = 2048 << 20
MAX_DEPTH = 32
"""How many lists and objects may lie within one another, in JSON."""
