"""Turning a run's packets into the bare stream that the driver's parser takes."""

from collections.abc import Iterator

from gpuload._common.errors import BadVideoError
from gpuload.fetch.types import PacketRun
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.sequence import parameter_sets
from gpuload.index.settings import changes_settings
from gpuload.index.types import StreamInfo
from gpuload.index.units import NAL_CODECS, START_CODE, is_parameter_set, length_size, nal_units

_MPEG4_PICTURE, _MPEG4_SPRITE = 0xB6, 3

_Pieces = list[bytes | memoryview]


def bare_packets(stream: StreamInfo, run: PacketRun) -> Iterator[tuple[int, bytes]]:
    """Yield each picture's ``order`` and its bytes. The first brings the stream's headers."""
    if read_picture(stream, run.packets[0]).entry < Entry.OPEN:
        raise BadVideoError("it does not begin with a true keyframe, which NVDEC needs.")
    earliest, pieces = min(run.order[:1] + run.wanted[:1]), _headers(stream)
    for picture, packet in _checked_packets(stream, run):
        # A leading picture's references were left out. Only in H.264 can a later one depend on it.
        if picture < earliest and stream.codec != "h264":
            pieces += _parameter_sets_in(stream, packet)
            continue
        yield picture, b"".join([*pieces, *_with_start_codes(stream, packet)])
        pieces = []


def _checked_packets(stream: StreamInfo, run: PacketRun) -> Iterator[tuple[int, memoryview]]:
    for piece in run.pieces():
        _check(stream, piece)
        yield from zip(piece.order, piece.packets, strict=True)


def _check(stream: StreamInfo, run: PacketRun) -> None:
    """Raise for what the GPU would decode wrongly, and without a word."""
    if any(changes_settings(stream, run.packets[place]) for place in run.set_ups):
        raise BadVideoError("its size or settings change part way, which NVDEC cannot follow.")
    for packet in run.packets if stream.codec == "mpeg4" else ():
        pictures = [unit for unit in nal_units(packet, 0) if unit[0] == _MPEG4_PICTURE]
        if len(pictures) != 1 or len(pictures[0]) < 2:
            raise BadVideoError("a packet does not hold one picture, which NVDEC needs.")
        if pictures[0][1] >> 6 == _MPEG4_SPRITE:
            raise BadVideoError("it uses global motion compensation, which NVDEC lacks.")


def _headers(stream: StreamInfo) -> _Pieces:
    if stream.codec in NAL_CODECS:
        return [piece for unit in parameter_sets(stream) for piece in (START_CODE, unit)]
    # Each keyframe of VP9 and AV1 has its own.
    return [] if stream.codec in ("vp9", "av1") else [stream.extradata]


def _with_start_codes(stream: StreamInfo, packet: memoryview) -> _Pieces:
    if stream.codec not in NAL_CODECS or not (size_bytes := length_size(stream)):
        return [packet]
    return [piece for unit in nal_units(packet, size_bytes) for piece in (START_CODE, unit)]


def _parameter_sets_in(stream: StreamInfo, packet: memoryview) -> _Pieces:
    if stream.codec != "hevc":
        return []
    units = nal_units(packet, length_size(stream))
    sets = (unit for unit in units if is_parameter_set("hevc", unit))
    return [piece for unit in sets for piece in (START_CODE, unit)]
