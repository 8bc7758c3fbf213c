"""Turning a span's packets into what a decoder takes: none too many, and with their headers."""

from bisect import bisect_left

from gpuload._common.errors import BadVideoError
from gpuload.fetch.held import HeldPackets
from gpuload.fetch.types import PacketRun, Span
from gpuload.index.bitstream import Entry, Picture, join_to_pictures, picture_reader
from gpuload.index.keyframes import keyframes_between
from gpuload.index.preambles import preamble_at
from gpuload.index.references import RECOVERY_POINT
from gpuload.index.types import NumberedPacket, VideoIndex
from gpuload.index.units import length_size, packet_of


def run_of(span: Span, piece: range, index: VideoIndex, packets: HeldPackets) -> PacketRun:
    """``piece`` is the span's packets, or the next of them if it is too long to hold."""
    read = picture_reader(index.stream)
    # These three lists go by a packet's place in the piece.
    data = packets.between(piece.start, piece.stop)
    pictures = list(map(read, data))
    order = index.order[piece.start : piece.stop].tolist()
    if index.assumes_no_b_pictures:
        # A B picture just after these would be shown before the last of them.
        following = read(packets.look_at(min(piece.stop, len(index.sizes) - 1)))
        _refuse_b_pictures([*pictures, following])
    kept = _needed(span, pictures, order, index)
    packets.check(piece[place] for place in kept)
    if index.damaged_packets:
        _refuse_known_damage([piece[place] for place in kept], index)

    keyframes = keyframes_between(index, piece.start, piece.stop).tolist()
    for number in keyframes:
        place, is_start = number - piece.start, number == span.first and number > index.keyframes[0]
        if headers := _headers_for(number, index, pictures[place], is_start=is_start):
            data[place] = memoryview(headers + data[place])
            pictures[place] = read(data[place])
    if unshown := {place for place in kept if not pictures[place].is_shown}:
        stored = [NumberedPacket(place, data[place], is_keyframe=False) for place in kept]
        kept = []
        for place, joined, _ in join_to_pictures(index.stream, stored, unshown):
            data[place] = memoryview(joined)
            pictures[place] = read(data[place])
            kept.append(place)
    return PacketRun(
        packets=[data[place] for place in kept],
        order=[order[place] for place in kept],
        wanted=span.wanted,
        keyframes={order[number - piece.start] for number in keyframes},
        set_ups=[nth for nth, place in enumerate(kept) if pictures[place].may_set_up],
    )


def _needed(span: Span, pictures: list[Picture], order: list[int], index: VideoIndex) -> list[int]:
    """Leave out the pictures that are not wanted, and that no other picture can refer to."""
    is_hevc = index.stream.codec == "hevc"  # Only its pictures have layers.
    is_piece = len(pictures) < span.stop - span.first  # Another may have a higher layer.
    if index.has_silent_packets or (is_piece and is_hevc):
        return list(range(len(pictures)))
    top_layer, wanted = max(own.layer for own in pictures) if is_hevc else 0, set(span.wanted)
    return [
        place
        for place, picture in enumerate(pictures)
        if not picture.disposable or picture.layer < top_layer or order[place] in wanted
    ]


def _refuse_b_pictures(pictures: list[Picture]) -> None:
    if any(picture.is_b for picture in pictures):
        raise BadVideoError(
            "it has B pictures, but its timestamps are in decoding order. Re-encode it as H.264."
        )


def _refuse_known_damage(numbers: list[int], index: VideoIndex) -> None:
    damaged = index.damaged_packets
    if not numbers:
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
