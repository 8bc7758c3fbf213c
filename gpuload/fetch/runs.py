"""Turning a span's packets into what a decoder takes: none too many, and with their headers."""

from bisect import bisect_left

from gpuload._common.errors import BadVideoError
from gpuload.fetch.held import HeldPackets
from gpuload.fetch.types import PacketRun, Span
from gpuload.index.bitstream import Entry, Picture, join_to_pictures, picture_reader
from gpuload.index.preambles import preamble_at
from gpuload.index.references import RECOVERY_POINT
from gpuload.index.types import NumberedPacket, VideoIndex
from gpuload.index.units import length_size, packet_of


def run_of(span: Span, piece: range, index: VideoIndex, packets: HeldPackets) -> PacketRun:
    """``piece`` is the span's packets, or the next of them if it is too long to hold."""
    read = picture_reader(index.stream)
    data = dict(zip(piece, packets.between(piece.start, piece.stop), strict=True))
    pictures = {number: read(packet) for number, packet in data.items()}
    order = dict(zip(piece, index.order[piece.start : piece.stop].tolist(), strict=True))
    if index.assumes_no_b_pictures:
        # A B picture just after these would be shown before the last of them.
        following = read(packets.look_at(min(piece.stop, len(index.sizes) - 1)))
        _refuse_b_pictures([*pictures.values(), following])
    kept = _needed(span, pictures, order, index)
    packets.check(kept)
    _refuse_known_damage(kept, index)

    first_key, stop_key = index.keyframes.searchsorted([piece.start, piece.stop])
    keyframes = index.keyframes[first_key:stop_key].tolist()
    for number in keyframes:
        is_start = number == span.first and number > index.keyframes[0]
        if headers := _headers_for(number, index, pictures[number], is_start=is_start):
            data[number] = memoryview(headers + data[number])
            pictures[number] = read(data[number])
    if unshown := {number for number in kept if not pictures[number].is_shown}:
        stored = (NumberedPacket(number, data[number], is_keyframe=False) for number in kept)
        data = {n: memoryview(own) for n, own, _ in join_to_pictures(index.stream, stored, unshown)}
        kept, pictures = list(data), {number: read(packet) for number, packet in data.items()}
    return PacketRun(
        packets=[data[number] for number in kept],
        order=[order[number] for number in kept],
        wanted=span.wanted,
        keyframes={order[number] for number in keyframes},
        set_ups=[place for place, number in enumerate(kept) if pictures[number].may_set_up],
    )


def _needed(
    span: Span, pictures: dict[int, Picture], order: dict[int, int], index: VideoIndex
) -> list[int]:
    """Leave out the pictures that are not wanted, and that no other picture can refer to."""
    is_piece = len(pictures) < span.stop - span.first  # Another may have a higher layer.
    if index.has_silent_packets or (is_piece and index.stream.codec == "hevc"):
        return list(pictures)
    top_layer, wanted = max(picture.layer for picture in pictures.values()), set(span.wanted)
    return [
        number
        for number, picture in pictures.items()
        if not picture.disposable or picture.layer < top_layer or order[number] in wanted
    ]


def _refuse_b_pictures(pictures: list[Picture]) -> None:
    if any(picture.is_b for picture in pictures):
        raise BadVideoError(
            "it has B pictures, but its timestamps are in decoding order. Re-encode it as H.264."
        )


def _refuse_known_damage(numbers: list[int], index: VideoIndex) -> None:
    damaged = index.damaged_packets
    if not numbers or not damaged:
        return
    nearby = damaged[bisect_left(damaged, numbers[0]) : bisect_left(damaged, numbers[-1] + 1)]
    if found := set(nearby).intersection(numbers):
        frame = abs(index.frame_packets - min(found)).argmin()
        raise BadVideoError(
            f"`gpuload inspect --decode` found it damaged at {index.times_s[frame]:.3f} s, and "
            "this clip needs that picture. Replace the file."
        )


def _headers_for(keyframe: int, index: VideoIndex, picture: Picture, *, is_start: bool) -> bytes:
    headers = preamble_at(index.preambles, keyframe)
    if is_start and picture.entry is Entry.INTRA:  # It has been proven, as no decoder would know.
        headers += packet_of([RECOVERY_POINT], length_size(index.stream))
    return headers
