"""Keeping a reader of the known build from converting pixels that nobody wants.

decord's thread decodes ahead, and converts the whole of every picture to RGB, unless a call to
skip that picture happens to be waiting. It has no option for this, so each reader is adjusted
before its first frame is read. Other readers are left as they are.
"""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from typing import Any

from gpuload.decode.decord_build import (
    Libraries,
    context_of,
    decoder_of,
    known_libraries,
    pointer_at,
)

_DECODER = "N6decord6ffmpeg21FFMPEGThreadedDecoder"
_READER = "N6decord11VideoReader"
"""The C++ names of the two classes."""

_TABLE_WORDS, _TABLE_HEAD_BYTES = 12, 16
"""The size of the decoder's table of virtual methods, and of what comes before the methods."""
_FILTERS_IN_DECODER = 0x38
_SINK_IN_FILTERS, _SOURCE_IN_FILTERS, _GRAPH_IN_FILTERS = 0, 8, 16


@cache
def shortcuts_for(version: str) -> "Shortcuts | None":
    libraries = known_libraries(version)
    return Shortcuts(libraries) if libraries else None


class Shortcuts:
    """It must outlive the readers that it adjusts."""

    def __init__(self, libraries: Libraries) -> None:
        decord, self._avfilter = libraries.decord, libraries.avfilter
        self._avfilter.avfilter_graph_alloc.restype = c_void_p
        self._avfilter.avfilter_graph_get_filter.restype = c_void_p
        self._avfilter.av_opt_set_int.argtypes = c_void_p, c_char_p, c_int64, c_int
        self._discard = decord[f"_Z{_DECODER}17SuggestDiscardPTSESt6vectorIlSaIlEE"]
        self._keep_as_spare = decord[f"_Z{_READER}10CacheFrameENS_7runtime7NDArrayE"]
        self._timestamp_of = decord[f"_Z{_READER}10FrameToPTSEl"]
        self._timestamp_of.restype = c_int64

        # Each skip ends by forgetting what is to be discarded. In this table, it does not.
        forget = _address(decord[f"_Z{_DECODER}15ClearDiscardPTSEv"])
        harmless = _address(decord[f"_Z{_DECODER}16CheckErrorStatusEv"])
        table = (c_void_p * _TABLE_WORDS).in_dll(decord, f"_ZTV{_DECODER}E")
        self._table = type(table)(*(harmless if word == forget else word for word in table))

    def pass_over(self, reader: Any, numbers: Sequence[int]) -> None:
        """Never convert these frames. They must still be skipped, as that counts them."""
        decoder = decoder_of(reader)
        first = self._timestamp_of(reader._handle, c_int64(0))
        timestamps = (c_int64 * len(numbers))(*(first + number for number in numbers))
        start = ctypes.addressof(timestamps)
        stop = start + ctypes.sizeof(timestamps)
        self._discard(c_void_p(decoder), (c_void_p * 3)(start, stop, stop))  # A std::vector.
        pointer_at(decoder).value = ctypes.addressof(self._table) + _TABLE_HEAD_BYTES

    def report_losses_from_start(self, reader: Any) -> None:
        """decord reports a lost frame only if it has a spare to put in its place. Give it one."""
        self._keep_as_spare(reader._handle, (c_void_p * 2)())  # An empty array.

    def set_reorder_depth(self, reader: Any, depth: int) -> None:
        self._avfilter.av_opt_set_int(context_of(reader), b"has_b_frames", depth, 0)

    def set_filters(self, reader: Any, source: str, filters: str) -> None:
        """Replace its graph. ``source`` has the options of FFmpeg's ``buffer``."""
        library = self._avfilter
        graph, inputs, outputs = c_void_p(library.avfilter_graph_alloc()), c_void_p(), c_void_p()
        if not graph:
            raise MemoryError
        try:
            library.av_opt_set_int(graph, b"threads", 1, 0)
            chain = f"buffer@in={source},{filters},buffersink@out".encode()
            if (
                library.avfilter_graph_parse2(graph, chain, byref(inputs), byref(outputs)) < 0
                or library.avfilter_graph_config(graph, None) < 0
            ):
                raise RuntimeError(f"decord's FFmpeg cannot run {filters}")
            own = pointer_at(decoder_of(reader) + _FILTERS_IN_DECODER).value
            ends = {_SOURCE_IN_FILTERS: b"buffer@in", _SINK_IN_FILTERS: b"buffersink@out"}
            for offset, name in ends.items():
                pointer_at(own + offset).value = library.avfilter_graph_get_filter(graph, name)
            place = pointer_at(own + _GRAPH_IN_FILTERS)
            place.value, graph.value = graph.value, place.value
        finally:
            library.avfilter_graph_free(byref(graph))  # The one that the reader does not own.


def _address(function: Any) -> int | None:
    return ctypes.cast(function, c_void_p).value
