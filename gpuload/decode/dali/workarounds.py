"""The faults of DALI 2.4's GPU decoder that later versions mend, and our ways around them.

Its cache of decoders, which lasts as long as the process, compares an idle decoder's shown size
with a new stream's coded size. A 1920 x 1080 stream is coded as 1920 x 1088. So it never finds a
decoder of its own, and a new one is made for each clip. Worse, it can be given the decoder of a
true 1920 x 1088 stream, and its colours are then read from the wrong rows.
"""

import threading
from dataclasses import replace
from functools import lru_cache

import av
import torch
from av.bitstream import BitStreamFilterContext

from gpuload.fetch.types import PacketRun
from gpuload.index.sequence import parameter_sets, sequence_header
from gpuload.index.types import StreamInfo
from gpuload.index.units import START_CODE, is_sequence_header, length_size, nal_units, packet_of

_Size = tuple[int, int]

_NO_CROP = "h264_metadata=crop_left=0:crop_right=0:crop_top=0:crop_bottom=0"
_BLOCKS = (8, 16, 32, 64)
"""The coded size of HEVC or VP9 is the shown one rounded up to a multiple of one of these."""

_lock = threading.Lock()
_device_locks: dict[torch.device, threading.Lock] = {}
_admitted: dict[tuple[torch.device, str], dict[_Size, set[_Size]]] = {}


def device_lock(device: torch.device) -> threading.Lock:
    """Two pipelines must not run at once: one frees frames that the other is still copying."""
    with _lock:
        return _device_locks.setdefault(device, threading.Lock())


def admit_size(device: torch.device, codec: str, size: _Size) -> bool:
    """Whether a size can be decoded beside those admitted before. If so, it is now one of them."""
    if codec == "h264":  # It is uncropped, so its two sizes are the same.
        return True
    coded = {(size[0] + -size[0] % n, size[1] + -size[1] % n) for n in _BLOCKS} - {size}
    with _lock:
        admitted = _admitted.setdefault((device, codec), {})
        if size not in admitted:
            if any(other in coded or size in theirs for other, theirs in admitted.items()):
                return False
            admitted[size] = coded
    return True


@lru_cache(maxsize=256)
def uncropped(stream: StreamInfo) -> StreamInfo:
    """Return an H.264 stream that shows its padding, in the container and in its own header."""
    header = sequence_header(stream) if stream.codec == "h264" else None
    if header is None or header.coded_size == (stream.height, stream.width):
        return stream
    record, size_bytes = stream.extradata, 2 if length_size(stream) else 0
    for old in parameter_sets(stream):
        if is_sequence_header("h264", old):
            new = _without_crop(old)
            record = record.replace(_with_length(old, size_bytes), _with_length(new, size_bytes))
    height, width = header.coded_size
    return replace(stream, extradata=record, height=height, width=width)


def uncropped_run(stream: StreamInfo, run: PacketRun) -> PacketRun:
    """Treat the copies of the header that packets may hold, as :func:`uncropped` treats its own."""
    if not run.set_ups or uncropped(stream) == stream:
        return run
    packets, size_bytes = list(run.packets), length_size(stream)
    for place in run.set_ups:
        units = [
            _without_crop(unit) if is_sequence_header("h264", unit) else unit
            for unit in map(bytes, nal_units(packets[place], size_bytes))
        ]
        packets[place] = memoryview(packet_of(units, size_bytes))
    return run._replace(packets=packets)


def _with_length(unit: bytes, size_bytes: int) -> bytes:
    return len(unit).to_bytes(size_bytes) + unit if size_bytes else unit


@lru_cache(maxsize=256)
def _without_crop(header: bytes) -> bytes:
    (rewritten,) = BitStreamFilterContext(_NO_CROP, "h264").filter(av.Packet(START_CODE + header))
    return bytes(nal_units(memoryview(bytes(rewritten)), 0)[0])
