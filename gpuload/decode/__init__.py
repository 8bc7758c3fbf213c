"""From packets to cropped, scaled RGB frames, or to the planes that a GPU makes them from.

Nothing here opens a file or asks for an index.
DALI, PyNvVideoCodec and decord are imported only when they are used.
"""
