"""Other codecs, containers, clocks and colour tags than the corpus has."""

from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from helpers import barcode
from helpers.edits import Pipe
from helpers.paths import CORPUS
from helpers.videos import decode_all, difference, join, numbers, record, remux
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from gpuload import Clip, ClipError, VideoLoader


def load(*clips, **options):
    (batch,) = VideoLoader(clips, batch_size=len(clips), device="cpu", **options)
    return batch


@pytest.mark.parametrize(
    ("name", "encoder", "options"),
    [
        ("png.mov", "png", {"pixel_format": "rgb24"}),
        ("png.avi", "png", {"pixel_format": "rgba"}),
        ("qtrle.mov", "qtrle", {"pixel_format": "rgb24"}),
        ("prores.mov", "prores", {"pixel_format": "yuv422p10le"}),
        ("ffv1.mkv", "ffv1", {}),
        ("huffyuv.avi", "huffyuv", {"pixel_format": "yuv422p"}),
        ("raw.avi", "rawvideo", {"pixel_format": "bgr24"}),
        ("raw.y4m", "rawvideo", {}),
        ("msmpeg4.avi", "msmpeg4", {"audio": "mp2"}),
        ("wmv2.wmv", "wmv2", {}),
        ("flv1.flv", "flv", {}),
        ("mpeg4.mp4", "mpeg4", {"options": {"bf": "2"}}),
        ("mpeg2.ts", "mpeg2video", {"options": {"bf": "2"}, "audio": "mp2"}),
        ("mpeg2.vob", "mpeg2video", {"options": {"bf": "2"}, "audio": "mp2"}),
        ("mpeg1.mpg", "mpeg1video", {"options": {"bf": "2"}}),
        ("h264.m2ts", "h264", {"audio": "aac"}),
        ("h264.flv", "h264-open", {"audio": "aac"}),
        ("hevc.flv", "hevc", {}),
        ("hevc.ts", "hevc-open", {}),
        ("raw.hevc", "hevc", {}),
        ("phone.mov", "hevc", {"muxer": {"movflags": "negative_cts_offsets"}, "audio": "aac"}),
        ("dash.mp4", "h264", {"muxer": {"movflags": "dash+frag_keyframe+global_sidx"}}),
        ("vp8.webm", "libvpx", {"muxer": {"live": "1"}, "audio": "libopus"}),
        ("alpha.webm", "libvpx", {"pixel_format": "yuva420p", "options": {"auto-alt-ref": "0"}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_other_formats_match_a_sequential_decode(tmp_path, name, encoder, options):
    path = record(tmp_path / name, encoder, **options)
    expected = decode_all(path)
    batch = load(path, Clip(path, 1.5, 1.7), Clip(path, 0.44, 0.52))
    assert numbers(batch) == [list(range(60)), [38, 39, 40, 41, 42], [11, 12]]
    assert difference(batch.video[0], expected) < 1
    np.testing.assert_allclose(batch.times_s[0], np.arange(60) / 25, atol=1e-3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


@settings(max_examples=40)
@given(
    codec=st.sampled_from(["h264", "hevc", "vp9", "mpeg4"]),
    suffix=st.sampled_from([".mp4", ".mkv"]),
    gop=st.sampled_from([1, 5, 16, 100]),
    b_frames=st.sampled_from([0, 1, 3, 7]),
    open_gop=st.booleans(),
    rate=st.sampled_from([10, 25, Fraction(30000, 1001), Fraction(60000, 1001)]),
    steps=st.lists(st.sampled_from([1, 1, 1, 2, 5]), min_size=12, max_size=40),
    spans=st.lists(st.tuples(st.floats(0, 0.99), st.floats(0.01, 2)), min_size=3, max_size=3),
    fps=st.sampled_from([None, 2, 8, 50]),
)
@pytest.mark.slow
def test_any_span_of_any_stream_matches_a_sequential_decode(
    folder, codec, suffix, gop, b_frames, open_gop, rate, steps, spans, fps
):
    structure = f"keyint={gop}:bframes={b_frames}:b-adapt=0:open-gop={int(open_gop)}"
    options = {
        "h264": {"x264-params": structure},
        "hevc": {"x265-params": f"{structure}:log-level=none:pools=none:frame-threads=1"},
        "vp9": {"g": str(gop), "keyint_min": "0"},
        "mpeg4": {"g": str(gop), "bf": str(b_frames)},
    }[codec]
    path = folder / f"{len(list(folder.iterdir()))}{suffix}"
    record(path, codec, options, stamps=np.cumsum([0, *steps]).tolist(), rate=rate)
    with av.open(str(path)) as container:
        times_s = np.array([frame.time for frame in container.decode(video=0)])
    times_s, frames = times_s - times_s[0], decode_all(path)

    starts = [share * times_s[-1] for share, _ in spans]
    clips = [
        Clip(path, s, min(s + n, times_s[-1])) for s, (_, n) in zip(starts, spans, strict=True)
    ]
    for backend in ("auto", "pyav"):
        batch = load(*clips, fps=fps, backend=backend)
        for clip, video, length in zip(clips, batch.video, batch.lengths.tolist(), strict=True):
            due_s = clip.start_s + np.arange(length) / (fps or 1)
            expected = np.searchsorted(times_s, due_s + 1.000001e-3, side="right") - 1
            inside = (times_s >= clip.start_s - 1.000001e-3) & (times_s < clip.end_s - 1.000001e-3)
            if fps is None and inside.any():
                expected = np.flatnonzero(inside)
            assert video[:length].equal(frames[expected])


def test_files_of_any_codec_and_size_share_a_batch_in_any_order():
    names = ["h264_rotate90.mp4", "av1.mp4", "xvid_bframes.avi", "hevc_10bit.mkv", "animated.gif"]
    clips = [Clip(CORPUS / name, 0.3, 0.5) for name in names]
    alone = [load(clip).video[0] for clip in clips]
    loader = VideoLoader(clips, batch_size=5, shuffle=True, device="cpu")
    for (batch,) in (loader, loader, loader):
        for video, position in zip(batch.video, batch.indices, strict=True):
            steps, _, height, width = alone[position].shape
            assert video[:steps, :, :height, :width].equal(alone[position])
            assert video.sum() == alone[position].sum()


def test_repeated_timestamps_shift_no_frame(tmp_path):
    def repeat(number, packet):
        if number in (10, 11):
            packet.pts = packet.dts = packet.pts - (number - 9) * packet.duration

    path = remux(record(tmp_path / "a.mkv", "vp9"), tmp_path / "b.mkv", repeat)
    assert numbers(load(path, Clip(path, 0.48, 0.56))) == [list(range(60)), [12, 13]]


def test_a_file_with_one_timestamp_for_all_is_timed_at_25_fps(tmp_path):
    def clear(number, packet):
        packet.pts = packet.dts = 0

    path = remux(record(tmp_path / "a.mkv", "vp9"), tmp_path / "b.mkv", clear)
    assert numbers(load(path, Clip(path, 1.0, 1.08))) == [list(range(60)), [25, 26]]


def test_matroska_keeps_its_times_where_b_pictures_begin_part_way(tmp_path):
    first = record(tmp_path / "1.ts", options={"bf": "0"}, stamps=range(30))
    second = record(tmp_path / "2.ts", "h264", stamps=range(40, 130, 3), first=30)
    batch = load(join(tmp_path / "joined.mkv", first, second))
    assert numbers(batch) == [list(range(60))]
    np.testing.assert_allclose(batch.times_s[0], np.r_[:30, 40:130:3] / 25, atol=1e-3)


@pytest.mark.parametrize("suffix", [".mpg", ".ts", ".avi"])
def test_a_pause_moves_the_frames_after_it(tmp_path, suffix):
    stamps = [*range(24), *range(49, 85)]
    path = record(tmp_path / f"a{suffix}", "mpeg2video", {"qscale": "1"}, stamps=stamps)
    assert numbers(load(Clip(path, 2.8, 2.88))) == [[45, 46]]


def test_transport_streams_can_be_joined(tmp_path):
    parts = [record(tmp_path / f"{n}.ts", "h264", stamps=range(30), first=n) for n in (0, 30)]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert numbers(load(path, Clip(path, 1.6, 1.68))) == [list(range(60)), [40, 41]]


def test_high_speed_video_is_not_shifted_by_the_tolerance(tmp_path):
    path = record(tmp_path / "a.mp4", rate=1000)
    assert numbers(load(Clip(path, 0.005, 0.010))) == [[5, 6, 7, 8, 9]]
    assert numbers(load(path, fps=1000))[0][:3] == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_header_that_promises_too_much_shifts_no_frame(tmp_path, name):
    path = record(tmp_path / name, "mpeg4")
    data = bytearray(path.read_bytes())
    marker, offset = {
        "a.mp4": (b"mdhd", 21),
        "a.mkv": (b"\x44\x89\x88", 4),
        "a.avi": (b"strh", 41),
    }[name]
    data[data.index(marker) + offset] += 16
    path.write_bytes(data)
    assert numbers(load(path, Clip(path, 2.3, 2.4))) == [list(range(60)), [58, 59]]


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.flv"])
def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path, name):
    pipe = Pipe(name)
    original = record(tmp_path / "a.mp4", "mpeg4" if name == "a.avi" else "h264")
    with av.open(str(original)) as source, av.open(pipe, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.metadata["DURATION"] = output.metadata["DURATION"] = "00:00:10.000"  # A wrong guess.
        for packet in (p for p in source.demux(video=0) if p.size):
            packet.stream = stream
            output.mux(packet)
    (tmp_path / name).write_bytes(pipe.data)
    assert numbers(load(tmp_path / name)) == [list(range(60))]


def test_a_fragmented_mp4_that_starts_before_zero_is_whole(tmp_path):
    muxer = {"movflags": "frag_keyframe+delay_moov"}
    path = record(tmp_path / "a.mp4", "h264", stamps=range(-20, 40), muxer=muxer)
    assert numbers(load(path))[0][-40:] == list(range(20, 60))


@pytest.mark.parametrize("rate", [25, 30, 60])
def test_a_program_stream_with_few_timestamps_keeps_its_rate(tmp_path, rate):
    path = record(tmp_path / "a.mpg", "libx264", {"crf": "40"}, stamps=range(300), rate=rate)
    np.testing.assert_allclose(load(path).times_s[0], np.arange(300) / rate, atol=1e-3)


def test_interlaced_frames_are_scaled_whole():
    path = CORPUS / "h264_interlaced.mp4"
    expected = interpolate(decode_all(path).float(), (48, 64), mode="bilinear", antialias=True)
    assert difference(load(path, short_side=48, backend="pyav").video[0], expected) < 3


@pytest.mark.parametrize("backend", ["auto", "pyav"])
@pytest.mark.parametrize("tag", range(15))
def test_every_colour_tag_is_followed_or_refused(tmp_path, backend, tag):
    path = tmp_path / "a.mkv"

    def retag(stream):
        stream.codec_context.colorspace = tag

    remux(record(tmp_path / "plain.mkv", "h264", stamps=range(3)), path, configure=retag)
    if tag in (8, 10, 11, 12, 13, 14):
        with pytest.raises(ClipError, match="colour matrix"):
            load(path, backend=backend)
        return
    red, blue = {1: (0.2126, 0.0722), 4: (0.3, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}.get(
        tag, (0.299, 0.114)
    )
    r, g, b = barcode.PATCHES.T.astype(float)
    y = 0.299 * r + 0.587 * g + 0.114 * b
    r, b = y + (r - y) * (1 - red) / 0.701, y + (b - y) * (1 - blue) / 0.886
    expected = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], 1).clip(0, 255)
    frame = load(path, backend=backend).video[0, 0].permute(1, 2, 0)
    assert np.abs(barcode.read_patches(frame) - expected).max() < 6


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_loads_with_one_warning(tmp_path, transfer):
    tags = {"color_trc": transfer, "color_primaries": 9}
    path = record(tmp_path / "a.mp4", "hevc", pixel_format="yuv420p10le", tags=tags)
    loader = VideoLoader([path, path], batch_size=2, num_frames=1)
    with pytest.warns(UserWarning, match="HDR.*not tone-mapped") as caught:
        batches = [*loader, *loader]
    assert len(caught) == 1
    assert batches[0].video.dtype == torch.uint8
    assert numbers(batches[0]) == [[30], [30]]
