"""Files that people have joined, cut or copied give the frames of a sequential decode."""


import av
import numpy as np
import pytest
from av.video.frame import PictureType
from helpers import barcode, edits
from helpers.paths import CORPUS
from helpers.videos import ENCODERS, decode_all, footage, join, numbers, record, remux
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode import pyav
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


def load(*clips, **options):
    (batch,) = VideoLoader(clips, batch_size=len(clips), device="cpu", index_dir=False, **options)
    return batch


def assert_as_in_sequence(path, times_s=None, backends=("auto", "pyav"), every=3):
    """The whole file, and two frames from many places, have the same pixels bit for bit."""
    frames = decode_all(path)
    whole = load(path, backend="pyav")
    assert whole.video[0].equal(frames)
    if times_s is not None:
        np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    starts = range(len(frames) - 3, -1, -every)
    edges_s = whole.times_s[0].tolist()
    for backend in backends:
        clips = [Clip(path, edges_s[start], edges_s[start + 2]) for start in starts]
        # In one batch, they would share a decode.
        for start, batch in zip(starts, VideoLoader(clips, backend=backend), strict=True):
            assert batch.video[0].cpu().equal(frames[start : start + 2]), (backend, start)


def times_in_sequence(path):
    with av.open(str(path)) as container:
        times_s = np.array([frame.time for frame in container.decode(video=0)])
    return times_s - times_s[0]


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
        "steps": st.lists(st.sampled_from([1, 1, 1, 1, 1, 2, 3]), min_size=18, max_size=30),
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
        stamps = np.cumsum([0, *steps, 1, 1, 1, 1]).tolist()  # Then the parts do not overlap.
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


@pytest.fixture(scope="module")
def bikes():
    """Real motion and changes of scene, so that a missing reference would change pixels."""
    return decode_all(footage("bikes.mp4"))[:100, :, 96:160, 240:336].permute(0, 2, 3, 1).numpy()


def write_h264(path, frames, parameters, forced_i=()):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"x264-params": f"threads=1:{parameters}"})
        stream.height, stream.width = frames[0].shape[:2]
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.pict_type = number, int(number in forced_i)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    "structure",
    [
        "bframes=3:ref=3",
        "bframes=3:ref=5:b-pyramid=strict:slices=2",
        "bframes=2:ref=1:b-pyramid=none:cabac=0",
        "bframes=3:ref=2:interlaced=1",
    ],
)
@pytest.mark.slow
def test_plain_i_pictures_are_started_from(tmp_path, bikes, structure, decoded_packets):
    parameters = f"keyint=12:open-gop=1:scenecut=0:b-adapt=0:{structure}"
    source = write_h264(tmp_path / "open.mp4", bikes, parameters)
    path = edits.without_recovery_points(source, tmp_path / "plain.mp4")
    assert_as_in_sequence(path, backends=["auto"])
    decoded_packets.clear()
    load(Clip(path, 3.6, 3.64))
    assert 0 < len(decoded_packets) <= 12


@pytest.mark.parametrize("b_frames", [0, 3])
@pytest.mark.slow
def test_an_i_picture_that_later_ones_refer_past_is_not_started_from(tmp_path, bikes, b_frames):
    """Two scenes take turns, so that a picture gains by referring past a change of scene."""
    frames = [bikes[number // 2 + 60 * (number // 3 % 2)] for number in range(60)]
    parameters = f"keyint=250:min-keyint=125:ref=6:bframes={b_frames}:scenecut=100"
    source = write_h264(tmp_path / "a.mp4", frames, parameters)
    with av.open(str(source)) as container:
        intra = {frame.pts for frame in container.decode(video=0) if frame.pict_type == 1}
    assert len(intra) > 3

    def flag(number, packet):
        packet.is_keyframe = packet.pts in intra

    assert_as_in_sequence(remux(source, tmp_path / "flagged.mp4", flag), backends=["auto"], every=1)


@pytest.fixture
def decoded_packets(monkeypatch):
    """The place in the order of display of each packet that the PyAV backend is given."""
    sent, decode = [], pyav.decoded_frames
    monkeypatch.setattr(pyav, "decoded_frames", lambda *a: sent.extend(a[-1].order) or decode(*a))
    return sent


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_plain_i_pictures_are_found_after_a_copy_has_lost_their_flags(
    tmp_path, suffix, decoded_packets
):
    path = edits.copy(CORPUS / "cost_plain_i_frames.mp4", tmp_path / f"a{suffix}")
    assert numbers(load(Clip(path, 40, 40.1))) == [[1200, 1201, 1202]]
    assert 0 < len(decoded_packets) <= 50


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("cost_live.webm", ".webm"),
        ("cost_live.webm", ".ivf"),
        ("cost_live.webm", ".mp4"),
        ("cost_plain_i_frames.mp4", ".flv"),
        ("cost_plain_i_frames.mp4", ".ts"),
    ],
)
def test_a_file_with_no_index_is_not_read_from_its_start(tmp_path, reads, name, suffix):
    path = edits.copy(CORPUS / name, tmp_path / f"a{suffix}", to_pipe=True)
    bytes_read = []
    for start_s in (1.6, 36.8):
        loader = VideoLoader([Clip(path, start_s, start_s + 1)], backend="pyav", index_dir=False)
        len(loader)
        reads.clear()
        assert numbers(next(iter(loader)))[0][0] == round(start_s * 30)
        bytes_read.append(sum(map(len, reads)))
    assert bytes_read[1] <= 1.3 * bytes_read[0]


@pytest.mark.parametrize(
    ("encoder", "pixel_format", "options"),
    [
        ("h264", "yuv420p", {}),
        ("hevc-open", "yuv420p", {}),
        ("vp9", "yuv420p", {}),
        ("mpeg4", "yuv420p", {"g": "12"}),
        ("qtrle", "rgb24", {"g": "12"}),
        ("ffv1", "yuv420p", {"g": "12"}),
        ("wmv2", "yuv420p", {"g": "12"}),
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
        stream.height, stream.width, stream.thread_count = 96, 128, 1
        for number in range(90):
            frame = av.VideoFrame.from_ndarray(barcode.draw(number, 96, 128), "rgb24")
            frame.pts, frame.pict_type = number, PictureType.I if number < 45 else PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))

    def in_decoding_order(number, packet):
        packet.pts = packet.dts = number * packet.duration

    path = remux(source, tmp_path / f"b{suffix}", in_decoding_order)
    assert numbers(load(path, Clip(path, 2.6, 2.8))) == [list(range(90)), list(range(65, 70))]


def test_b_pictures_that_indexing_did_not_see_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(mp4_samples, "_PLACES_FOR_B_PICTURES", 0)
    monkeypatch.setattr(mp4_samples, "_MARKER_BYTES", 0)
    with pytest.raises(ClipError, match="B pictures, but its timestamps are in decoding order"):
        load(Clip(CORPUS / "h264_late_bframes.mp4", 1.5, 2))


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


@pytest.mark.parametrize("padding", [bytes(5000), b"\xff" * 300, b"Downloaded in 4 s.\r\n"])
@pytest.mark.parametrize(
    ("suffix", "to_pipe"),
    [
        (".ts", False),
        (".m2ts", False),
        (".mpg", False),
        (".avi", False),
        (".avi", True),
        (".flv", False),
        (".mkv", False),
        (".mkv", True),
        (".mp4", True),
    ],
)
def test_padding_after_a_whole_file_is_no_damage(barcodes, tmp_path, suffix, to_pipe, padding):
    source = barcodes("h264", ".ts" if suffix == ".avi" else ".mp4", frames=14, fps=RATE)
    path = edits.copy(source, tmp_path / f"a{suffix}", to_pipe=to_pipe)
    path.write_bytes(path.read_bytes() + padding)
    assert numbers(load(path, backend="pyav")) == [list(range(14))]


@pytest.mark.parametrize("suffix", [".ts", ".mpg", ".avi", ".flv", ".mkv"])
def test_a_download_that_stopped_and_left_zeros_is_damaged(barcodes, tmp_path, suffix):
    source = barcodes("h264", ".ts" if suffix == ".avi" else ".mp4", fps=RATE)
    path = edits.copy(source, tmp_path / f"a{suffix}")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))
    with pytest.raises(ClipError, match="truncated|damaged"):
        load(path)


def test_multipart_motion_jpeg_that_stops_inside_a_picture_is_truncated(tmp_path):
    (tmp_path / "a.mjpg").write_bytes((CORPUS / "multipart.mjpg").read_bytes()[:-100])
    with pytest.raises(ClipError, match="truncated"):
        load(tmp_path / "a.mjpg")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_marker_with_no_picture_in_the_middle_of_a_file(tmp_path, suffix):
    marked = CORPUS / "h264_end_marker.mp4"
    path = edits.copy(
        edits.concatenate(tmp_path / "a.mp4", marked, marked), tmp_path / f"b{suffix}"
    )
    expected = [[*range(90), *range(90)], [88, 89, 0, 1]]
    assert numbers(load(path, Clip(path, 88 / 30, 93 / 30))) == expected
