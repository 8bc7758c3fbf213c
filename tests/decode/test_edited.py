"""Files that people have joined, cut or copied give the frames of a sequential decode."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.frame import PictureType
from helpers import barcode, edits
from helpers.in_sequence import assert_as_in_sequence, load, times_in_sequence
from helpers.paths import CORPUS
from helpers.videos import ENCODERS, join, numbers, record, remux
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import Clip, ClipError
from gpuload.index import mp4_samples
from gpuload.index.build import build_index
from gpuload.index.sequence import parameter_sets
from gpuload.index.units import packet_of

RATE = 25
CONTAINERS = {
    "h264": (".mp4", ".mkv", ".ts", ".flv"),
    "hevc": (".mp4", ".mkv", ".ts"),
    "vp9": (".mp4", ".mkv"),
    "mpeg4": (".mp4", ".mkv", ".avi"),
    "mpeg2video": (".mkv", ".ts", ".mov"),
    "msmpeg4": (".avi", ".mkv"),
}


def encoder_options(codec, gop, b_frames, open_gop, quality):
    structure = f"keyint={gop}:bframes={b_frames}:b-adapt=0:open-gop={int(open_gop)}:crf={quality}"
    return {
        "h264": {"x264-params": structure},
        "hevc": {"x265-params": f"{structure}:log-level=none:pools=none:frame-threads=1"},
        "vp9": {"g": str(gop), "keyint_min": "0", "crf": str(quality)},
        "msmpeg4": {"g": str(gop)},
    }.get(codec, {"g": str(gop), "bf": str(b_frames)})


recordings = st.fixed_dictionaries(
    {
        "gop": st.sampled_from([4, 9, 16]),
        "open_gop": st.booleans(),
        "quality": st.sampled_from([18, 23, 34]),
        "steps": st.lists(st.sampled_from([1, 1, 1, 1, 1, 2, 3]), min_size=12, max_size=24),
    }
)


@settings(max_examples=40)
@given(
    codec=st.sampled_from(list(CONTAINERS)),
    b_frames=st.sampled_from([0, 2, 3]),
    parts=st.lists(recordings, min_size=1, max_size=3),
    first_keyframe=st.sampled_from([0, 0, 1]),
    container=st.integers(0, 11),
    to_pipe=st.booleans(),
)
@pytest.mark.slow
def test_joined_cut_and_copied_files(
    tmp_path_factory, codec, b_frames, parts, first_keyframe, container, to_pipe
):
    folder, paths, first = tmp_path_factory.mktemp("edited"), [], 0
    for *structure, steps in (
        (own["gop"], b_frames, own["open_gop"], own["quality"], own["steps"]) for own in parts
    ):
        path = folder / f"{first}{'.avi' if codec == 'msmpeg4' else '.mp4'}"
        stamps = np.cumsum([0, 1, 1, *steps, 1, 1, 1, 1]).tolist()  # Then the parts do not overlap.
        paths.append(
            record(path, codec, encoder_options(codec, *structure), stamps=stamps, first=first)
        )
        first += len(stamps)
    joined = edits.concatenate(folder / f"joined{paths[0].suffix}", *paths)
    suffix = CONTAINERS[codec][container % len(CONTAINERS[codec])]
    to_pipe = to_pipe and suffix != ".mov"
    path = edits.copy(
        joined, folder / f"copy{suffix}", first_keyframe=first_keyframe, to_pipe=to_pipe
    )
    assert_as_in_sequence(path, times_in_sequence(path), every=7)


@pytest.mark.parametrize(
    ("encoder", "pixel_format", "options"),
    [
        ("h264", "yuv420p", {}),
        ("hevc-open", "yuv420p", {}),
        ("vp9", "yuv420p", {}),
        ("mpeg4", "yuv420p", {"g": "12"}),
        ("qtrle", "rgb24", {"g": "12"}),
        ("h264-open", "yuv420p", {}),
        ("mpeg2video", "yuv420p", {"g": "12", "bf": "2"}),
        ("svq1", "yuv410p", {"g": "12"}),
    ],
)
@pytest.mark.slow
def test_an_mp4_that_has_lost_its_list_of_keyframes(tmp_path, encoder, pixel_format, options):
    name = "a.mp4" if encoder == "vp9" else "a.mov"
    path = record(tmp_path / name, encoder, options, pixel_format=pixel_format)
    assert_as_in_sequence(edits.without_box(path, b"stss"), np.arange(60) / RATE, every=11)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.slow
def test_headers_that_change_once_in_a_file_of_many_keyframes(tmp_path, codec, suffix):
    """The first part has no headers in its packets, and no sampled keyframe has the second's."""
    parts = []
    for first, quality in [(0, 20), (50, 35)]:
        options = encoder_options(codec, 2, 0, False, quality)
        if codec == "hevc" and first:
            options["x265-params"] += ":ctu=16:sao=0"
        stamps = range(first, first + 50 + first // 2)
        parts.append(record(tmp_path / f"{first}.mp4", codec, options, stamps=stamps, first=first))
    second = build_index(parts[1]).stream
    headers = packet_of(parameter_sets(second), 4)

    path = tmp_path / f"joined{suffix}"
    with av.open(str(join(tmp_path / "bare.mp4", *parts))) as bare, av.open(str(path), "w") as out:
        stream = out.add_stream_from_template(bare.streams.video[0])
        for number, old in enumerate(p for p in bare.demux(video=0) if p.size):
            new = av.Packet(headers * (number == 50) + bytes(old))
            new.pts, new.dts, new.duration = old.pts, old.dts, old.duration
            new.time_base, new.is_keyframe, new.stream = old.time_base, not number % 2, stream
            out.mux(new)
    assert numbers(load(path)) == [list(range(125))]
    assert_as_in_sequence(path, every=17)


@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg4"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.slow
def test_b_pictures_that_begin_late_with_timestamps_in_decoding_order(tmp_path, codec, suffix):
    source = tmp_path / "a.mp4"
    encoder, options = (codec, {"bf": "2"}) if codec == "mpeg4" else ENCODERS[codec]
    with av.open(str(source), "w") as container:
        stream = container.add_stream(encoder, RATE, options)
        context = stream.codec_context
        context.height, context.width, context.thread_count = 96, 128, 1
        for number in range(90):
            frame = av.VideoFrame.from_ndarray(barcode.draw(number, 96, 128), "rgb24")
            frame.pts, frame.pict_type = number, PictureType.I if number < 45 else PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))

    def in_decoding_order(number, packet):
        packet.pts = packet.dts = number * packet.duration

    path = remux(source, tmp_path / f"b{suffix}", in_decoding_order)
    assert numbers(load(path, Clip(path, 2.6, 2.8))) == [list(range(90)), list(range(65, 70))]


@pytest.mark.parametrize("frame", [36, 45])
def test_b_pictures_that_indexing_did_not_see_are_an_error(monkeypatch, frame):
    """The first of them follows packet 36, and is shown before it."""
    monkeypatch.setattr(mp4_samples, "_PLACES_FOR_B_PICTURES", 0)
    monkeypatch.setattr(mp4_samples, "_MARKER_BYTES", 0)
    with pytest.raises(ClipError, match="B pictures, but its timestamps are in decoding order"):
        load(Clip(CORPUS / "h264_late_bframes.mp4", frame / 30, (frame + 1) / 30))


@pytest.mark.parametrize("encoder", ["h264", "mpeg4", "mpeg2video"])
def test_gaps_in_an_avi_with_b_pictures_stay_where_they_were(tmp_path, encoder):
    stamps = [*range(10), *range(11, 25), *range(45, 70)]
    path = record(tmp_path / "a.avi", encoder, {"bf": "2"}, stamps=stamps)
    np.testing.assert_allclose(load(path).times_s[0], np.array(stamps) / RATE, atol=1e-3)


@pytest.mark.parametrize("dropped", [1, 2])
def test_frames_dropped_before_transport_streams_were_joined(tmp_path, dropped):
    stamps = [*range(13), *range(13 + dropped, 30)]
    part = record(tmp_path / "part.ts", "h264", stamps=stamps).read_bytes()
    (tmp_path / "a.ts").write_bytes(part * 2)
    expected_s = np.concatenate([stamps, np.add(stamps, 30)]) / RATE
    np.testing.assert_allclose(load(tmp_path / "a.ts").times_s[0], expected_s, atol=1e-3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_marker_with_no_picture_in_the_middle_of_a_file(tmp_path, suffix):
    marked = CORPUS / "h264_end_marker.mp4"
    path = edits.copy(
        edits.concatenate(tmp_path / "a.mp4", marked, marked), tmp_path / f"b{suffix}"
    )
    expected = [[*range(90), *range(90)], [88, 89, 0, 1]]
    assert numbers(load(path, Clip(path, 88 / 30, 93 / 30))) == expected


@pytest.mark.parametrize("suffix", [".avi", ".h264", ".mkv"])
def test_a_part_with_b_pictures_joined_to_one_that_rules_them_out(tmp_path, suffix):
    """Each is stamped in decoding order. The second has its headers only at its first keyframe."""
    parts = [
        record(tmp_path / "1.mp4", options={"bf": "0"}, stamps=range(40)),
        record(tmp_path / "2.mp4", "h264-open", {"crf": "35"}, stamps=range(40), first=40),
    ]
    (tmp_path / "list.txt").write_text("".join(f"file '{part.name}'\n" for part in parts))
    path = tmp_path / f"a{suffix}"
    with (
        av.open(str(tmp_path / "list.txt"), format="concat") as both,
        av.open(str(path), "w") as out,
    ):
        stream = out.add_stream_from_template(both.streams.video[0])
        stream.time_base = Fraction(1, RATE)
        for number, packet in enumerate(p for p in both.demux(video=0) if p.size):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            out.mux(packet)
    assert numbers(load(path)) == [list(range(80))]
    assert_as_in_sequence(path, every=7)


def test_new_headers_from_the_container_are_followed(tmp_path):
    """A live stream that is started again sends FLV a new sequence header."""
    parts = [
        record(
            tmp_path / f"{first}.flv",
            "h264",
            {"crf": crf},
            stamps=range(first, first + 30),
            first=first,
        )
        for first, crf in [(0, "20"), (35, "35")]
    ]
    flv_header_bytes = 13
    path = tmp_path / "a.flv"
    path.write_bytes(parts[0].read_bytes() + parts[1].read_bytes()[flv_header_bytes:])
    assert numbers(load(path)) == [[*range(30), *range(35, 65)]]
    assert_as_in_sequence(path, every=7)


@pytest.mark.parametrize(
    ("encoder", "options"), [("libx264", {"crf": "40"}), ("mpeg2video", {"bf": "2"})]
)
@pytest.mark.slow
def test_a_program_stream_keeps_a_dropped_frame_and_not_a_misplaced_timestamp(
    tmp_path, encoder, options
):
    stamps = np.array([*range(100), *range(101, 400)])
    path = record(tmp_path / "a.mpg", encoder, options, stamps=stamps.tolist())
    late_frames = np.round(load(path, size=16).times_s[0].numpy() * RATE - np.arange(399), 2)
    # Only some pictures have a timestamp, and the pause shows at the next of those.
    assert late_frames.tolist() == sorted(late_frames)
    assert set(late_frames[:100]) == {0}
    assert set(late_frames[200:]) == {1}


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.slow
def test_a_part_with_other_headers_between_the_sampled_keyframes(tmp_path, b_frames):
    """Its open GOPs get no headers at the join. With no B pictures, the table has no sign of it."""
    outer = record(tmp_path / "1.mp4", "h264", encoder_options("h264", 3, b_frames, False, 20))
    options = encoder_options("h264", 5, b_frames, True, 35)
    inner = record(tmp_path / "2.mp4", "h264", options, stamps=range(20), first=100)
    assert_as_in_sequence(edits.concatenate(tmp_path / "a.mp4", outer, inner, outer), every=5)


def test_a_far_smaller_track_is_a_preview(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("mpeg4", RATE, width=n, height=n) for n in (64, 128)]
        for first, stream in zip((500, 0), streams, strict=True):
            for number in range(first, first + 5):
                side = stream.codec_context.height
                pixels = barcode.draw(number, side, side)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode(None))
    assert numbers(load(tmp_path / "a.mkv")) == [list(range(5))]
