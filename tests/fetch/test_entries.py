"""A clip starts at the nearest picture that it can, and never at one that it cannot."""

import av
import numpy as np
import pytest
from helpers import edits
from helpers.in_sequence import assert_as_in_sequence, load
from helpers.paths import CORPUS
from helpers.videos import decode_all, footage, numbers, remux

from gpuload import Clip, VideoLoader
from gpuload.decode import pyav


@pytest.fixture(scope="module")
def bikes():
    """Real motion and changes of scene, so that a missing reference would change pixels."""
    return decode_all(footage("bikes.mp4"))[:100, :, 96:160, 240:336].permute(0, 2, 3, 1).numpy()


def write_h264(path, frames, parameters, forced_i=()):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"x264-params": f"threads=1:{parameters}"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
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
        "bframes=3:ref=2:fake-interlaced=1",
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
