"""A damaged file gives right frames or an error."""

import random
import re
from contextlib import suppress
from dataclasses import replace

import av
import pytest
from helpers.paths import CORPUS
from helpers.videos import numbers, record, remux

from gpuload import Clip, ClipError, VideoLoader
from gpuload._common.errors import BadVideoError
from gpuload.index import last_gop
from gpuload.index.bitstream import read_picture
from gpuload.index.build import build_index
from gpuload.index.sequence import sequence_header
from gpuload.index.settings import changes_settings

KINDS = {
    "faststart.mp4": {"encoder": "h264", "muxer": {"movflags": "faststart"}, "audio": "aac"},
    "fragmented.mp4": {"encoder": "h264", "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {"encoder": "h264", "audio": "aac"},
    "hevc.mkv": {"encoder": "hevc"},
    "vp9.webm": {"encoder": "vp9"},
    "live.webm": {"encoder": "vp9", "muxer": {"live": "1"}},
    "h264.flv": {"encoder": "h264", "audio": "aac"},
    "h264.ts": {"encoder": "h264", "audio": "aac"},
    "h264.avi": {"encoder": "h264"},
    "mpeg4.avi": {"encoder": "mpeg4", "options": {"bf": "2"}, "audio": "mp2"},
    "mpeg2.mpg": {"encoder": "mpeg2video", "options": {"bf": "2"}},
    "a.gif": {"encoder": "gif", "pixel_format": "rgb8"},
}


def load(clip, **options):
    (batch,) = VideoLoader([clip], device="cpu", index_dir=False, **options)
    return batch


@pytest.fixture(scope="module", params=KINDS)
def whole(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("whole") / request.param, **KINDS[request.param])


def packet_position(path, number):
    with av.open(str(path)) as container:
        return next(p.pos for p in list(container.demux(video=0))[number:] if p.pos)


def assert_only_the_good_part_loads(path, backend, *, at_least):
    with pytest.raises(ClipError, match=f"{path.name}.*(truncated|damaged)") as caught:
        load(path, backend=backend)
    good_s = float(re.search(r"only its first ([\d.]+) s", caught.value.reason)[1])
    assert numbers(load(Clip(path, 0, good_s), backend=backend)) == [
        list(range(round(good_s * 25)))
    ]
    assert good_s * 25 >= at_least
    with pytest.raises(ClipError, match="only its first"):
        load(Clip(path, 0, good_s + 0.01), backend=backend)


@pytest.mark.parametrize("backend", ["auto", "pyav"])
@pytest.mark.parametrize("packet", [30, 31, 33, 46])
@pytest.mark.slow
def test_a_truncated_file_loads_only_within_its_good_part(whole, tmp_path, backend, packet):
    path = tmp_path / whole.name
    path.write_bytes(whole.read_bytes()[: packet_position(whole, packet) + 11])
    assert_only_the_good_part_loads(path, backend, at_least=packet - 6)


@pytest.mark.parametrize("name", ["broken_truncated.mkv", "broken_truncated_faststart.mp4"])
def test_every_intact_frame_of_the_corpus_files_can_be_had(name):
    assert numbers(load(Clip(CORPUS / name, 0, 55 / 30))) == [list(range(55))]


@pytest.mark.parametrize(
    "whole", [k for k in KINDS if not k.endswith(("mp4", "gif"))], indirect=True
)
def test_lost_packets_do_not_pass_for_a_pause(whole, tmp_path):
    data = bytearray(whole.read_bytes())
    start, stop = packet_position(whole, 28) - 20, packet_position(whole, 34) + 20
    data[start:stop] = bytes(stop - start)
    (tmp_path / whole.name).write_bytes(data)
    assert_only_the_good_part_loads(tmp_path / whole.name, "auto", at_least=20)


def test_lost_first_packets_do_not_shift_an_avi(tmp_path):
    path = record(tmp_path / "a.avi", "h264")
    data, start = bytearray(path.read_bytes()), packet_position(path, 0) - 8
    data[start : start + 100] = bytes(100)
    path.write_bytes(data)
    with pytest.raises(ClipError, match="damaged"):
        load(Clip(path, 0, 0.1))


@pytest.mark.parametrize("backend", ["auto", "pyav"])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_hole_inside_a_picture_is_found_before_any_decoder_hides_it(
    barcodes, tmp_path, codec, backend
):
    def hole(number, packet):
        data = bytes(packet)
        return data[:-40] + bytes(16) + data[-24:] if number == 12 else None

    path = remux(barcodes(codec), tmp_path / "a.mp4", hole)
    with pytest.raises(ClipError, match="overwritten"):
        load(Clip(path, 1.5, 1.6), backend=backend)
    assert numbers(load(Clip(path, 2.5, 2.6), backend=backend)) == [[25]]


def mutate(data, rng):
    data = bytearray(data)
    start, length = rng.randrange(len(data)), rng.choice([1, 2, 8, 100])
    data[start : start + length] = rng.choice(
        [b"", bytes(length), b"\xff" * length, rng.randbytes(length)]
    )
    return bytes(data[: rng.choice([len(data), rng.randrange(1, len(data) + 2)])]) or b"\0"


@pytest.mark.parametrize(
    "name",
    [
        "h264_open_gop.mp4",
        "h264.ts",
        "hevc_open_gop.mp4",
        "vp9_no_duration.webm",
        "av1.mp4",
        "mpeg2.mpg",
        "xvid_bframes.avi",
    ],
)
def test_reading_mutated_headers_gives_an_answer_or_our_error(name):
    stream, rng = build_index(CORPUS / name).stream, random.Random(0)
    with av.open(str(CORPUS / name)) as container:
        packets = [bytes(packet)[:900] for packet in container.demux(video=0) if packet.size]
        packets += [bytes(packet) for packet in packets if len(packet) < 900]
    answers = set()
    for _ in range(3000):
        extradata = rng.choice([stream.extradata, mutate(stream.extradata or b"\0", rng)])
        with suppress(BadVideoError):
            packet = memoryview(mutate(rng.choice(packets), rng))
            own = replace(stream, extradata=extradata)
            answers.add((read_picture(own, packet), changes_settings(own, packet)))
            if own.codec in ("h264", "hevc"):
                sequence_header(own)
    assert len(answers) > 1


@pytest.mark.slow
def test_mutated_files_give_a_batch_or_a_clip_error(whole, tmp_path):
    rng, path, failures = random.Random(0), tmp_path / whole.name, 0
    for _ in range(25):
        path.write_bytes(mutate(whole.read_bytes(), rng))
        try:
            assert load(path, max_frames=100).mask.all()
        except ClipError:
            failures += 1
    assert failures


@pytest.mark.slow
def test_mutated_packets_never_crash_a_backend(case, tmp_path):
    rng, failures = random.Random(0), 0
    for trial in range(20):

        def change(number, packet):
            data = bytes(packet)
            return (
                mutate(data, rng).ljust(len(data), b"\1")[: len(data)]
                if number % 20 == 19
                else None
            )

        path = remux(case.video(), tmp_path / f"{trial}.mp4", change)
        try:
            assert case.batch([path]).lengths.tolist() == [60]
        except ClipError:
            failures += 1
    assert failures


@pytest.mark.parametrize(
    "name",
    ["h264.mkv", "h264.mp4", "hevc.mkv", "libvpx.webm", "vp9.webm"],
)
@pytest.mark.parametrize("filling", [b"\0", b"\6", b"\x0c", b"\x4e"])
def test_a_spoilt_header_does_not_pass_for_a_packet_with_no_picture(tmp_path, name, filling):
    path = record(tmp_path / name, name.partition(".")[0], stamps=range(20))
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux(video=0))[7])
    start = 4 if name.startswith("h") else 0  # The framing is left as it is.
    spoilt = packet[:start] + filling * 8 + packet[start + 8 :]
    path.write_bytes(path.read_bytes().replace(packet, spoilt))
    assert len(build_index(path).times_s) == 20


def test_a_cut_is_found_in_a_last_gop_too_large_to_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(last_gop, "_MOST_HELD_BYTES", 100)
    path = record(tmp_path / "a.h264", options={"bf": "0"}, stamps=range(10))
    assert numbers(load(path)) == [list(range(10))]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ClipError, match="truncated inside its last picture"):
        load(path)


def test_a_picture_that_a_transport_stream_has_lost_does_not_pass_for_a_pause(tmp_path):
    path = record(tmp_path / "a.ts", "h264")
    data = bytearray(path.read_bytes())
    delimiter = data.index(b"\0\0\1\x09", packet_position(path, 17))
    header = data.index(b"\0\0\1", delimiter + 3) + 3
    data[header : header + 8] = bytes(8)
    path.write_bytes(data)
    with pytest.raises(ClipError, match="overwritten"):
        load(path)
