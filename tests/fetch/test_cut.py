"""A clip costs only the packets that it needs, and leaving out the rest changes no pixel."""

import io

import av
import numpy as np
import pytest
import torch
from av.video.frame import PictureType
from helpers.videos import FPS, GOP, decode_all, footage, numbers, remux, write

from gpuload import Clip, VideoLoader
from gpuload.decode import mp4
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.types import VideoFile


@pytest.fixture(scope="module")
def hour(barcodes, tmp_path_factory):
    """An hour at 10 fps, in which frame i shows i % 60."""
    folder = tmp_path_factory.mktemp("hour")
    with av.open(str(barcodes())) as source, av.open(str(folder / "hour.mp4"), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets, length = [p for p in source.demux(video=0) if p.size], source.streams[0].duration
        for shift in range(0, 600 * length, length):
            for old in packets:
                new = av.Packet(bytes(old))
                new.pts, new.dts, new.duration = old.pts + shift, old.dts + shift, old.duration
                new.time_base, new.is_keyframe, new.stream = old.time_base, old.is_keyframe, stream
                output.mux(new)
    return folder / "hour.mp4"


@pytest.mark.parametrize(
    "backend", ["pyav", pytest.param("decord", marks=pytest.mark.needs("decord"))]
)
def test_two_seconds_of_an_hour_read_only_their_own_gops(hour, reads, backend):
    loader = VideoLoader([Clip(hour, 3001.5, 3003.5)], backend=backend, index_dir=False)
    len(loader)
    assert sum(map(len, reads)) < hour.stat().st_size / 5  # The index comes from the header.
    reads.clear()
    assert numbers(next(iter(loader))) == [list(range(15, 35))]
    assert 0 < sum(map(len, reads)) <= build_index(hour).sizes[GOP : 3 * GOP].sum()


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".flv"])
@pytest.mark.slow
def test_other_containers_are_not_read_from_their_start(hour, reads, tmp_path, suffix):
    path = remux(hour, tmp_path / f"hour{suffix}")
    loader = VideoLoader([Clip(path, 3001.5, 3003.5)], backend="pyav")
    len(loader)
    reads.clear()
    assert numbers(next(iter(loader))) == [list(range(15, 35))]
    assert 0 < sum(map(len, reads)) < path.stat().st_size / 10


def runs_for(index, frames, entry):
    part = RowPart(0, 0, np.array(frames), crop=None)
    return fetch_alone(part, VideoFile.of(index), index, entry).runs


def packets_for(path, frames):
    """The display numbers of the packets that are decoded for `frames`."""
    runs = runs_for(build_index(path), frames, Entry.OPEN)
    return [sorted(run.order) for run in runs]


def test_decoding_runs_from_the_keyframe_to_the_last_wanted_frame(barcodes):
    assert packets_for(barcodes("vp9"), [14, 38]) == [[12, 13, 14], [36, 37, 38]]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_pictures_neither_wanted_nor_referenced_are_left_out(barcodes, codec):
    path = barcodes(codec)
    with av.open(str(path)) as container:
        types = [frame.pict_type for frame in container.decode(video=0)]
    assert types[:9] == [PictureType.I, *([PictureType.B] * 3 + [PictureType.P]) * 2]
    # Of each three B pictures, only the middle one is referred to.
    assert packets_for(path, [8]) == [[0, 2, 4, 8]]
    assert packets_for(path, [1, 7]) == [[0, 1, 2, 4, 6, 7, 8]]


@pytest.mark.parametrize("codec", ["h264-open", "hevc-open"])
def test_open_gops_start_nearby(barcodes, codec):
    assert packets_for(barcodes(codec), [48]) == [[48]]
    ((first, *_),) = packets_for(barcodes(codec), [47])
    assert 2 * GOP < first <= 3 * GOP


@pytest.fixture(scope="module", params=["h264", "h264-open", "hevc", "hevc-open", "vp9"])
def moving(request, tmp_path_factory):
    """Real motion, so that a missing reference would change pixels. Also all its frames."""
    frames = decode_all(footage("bikes.mp4"))[:72, :, 64:208, 200:392].permute(0, 2, 3, 1)
    path = tmp_path_factory.mktemp("moving") / f"{request.param}.mp4"
    return write(path, request.param, frames.contiguous().numpy()), decode_all(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.slow
def test_sparse_frames_equal_a_sequential_decode_bit_for_bit(moving, tmp_path, suffix):
    path, frames = remux(moving[0], tmp_path / f"copy{suffix}"), moving[1]
    clips = [Clip(path, start / FPS) for start in range(0, 60, 3)]
    for count in (2, 9):
        for batch in VideoLoader(
            clips, num_frames=count, temporal="random", backend="pyav", device="cpu"
        ):
            assert batch.video[0].equal(frames[(batch.times_s[0] * FPS).round().long()])


@pytest.mark.parametrize("moving", ["h264", "hevc", "vp9"], indirect=True)
@pytest.mark.slow
def test_the_mp4_given_to_decord_and_dali_decodes_bit_for_bit(moving):
    path, frames = moving
    index = build_index(path)
    rng = np.random.default_rng(0)
    for count in (1, 2, 3, 5, 8, 13, 40):
        wanted = np.sort(rng.choice(len(frames), count, replace=False))
        movie = mp4.wrap(index.stream, runs_for(index, wanted, Entry.CLEAN), bookend=count % 2 == 1)
        with av.open(io.BytesIO(movie.data)) as container:
            decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        assert len(decoded) == len(movie.packets)
        pixels = torch.from_numpy(np.stack(decoded)[movie.wanted]).permute(0, 3, 1, 2)
        assert pixels.equal(frames[wanted])
        assert count % 2 == 0 or np.array_equal(decoded[0], decoded[-1])


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        pytest.param("dali", "cuda", marks=pytest.mark.needs("dali", "cuda")),
        pytest.param("nvdec", "cuda", marks=pytest.mark.needs("nvdec", "cuda")),
        pytest.param("nvdec", "cpu", marks=pytest.mark.needs("nvdec")),
    ],
)
@pytest.mark.slow
def test_the_gpu_decodes_sparse_cuts_as_it_does_the_whole(moving, backend, device):
    if backend == "dali" and not build_index(moving[0]).closed_gops:
        pytest.skip("DALI takes no open GOPs")

    def load(**options):
        clips = [moving[0]] * 10
        return VideoLoader(clips, temporal="random", backend=backend, device=device, **options)

    whole = next(iter(load())).video[0]
    for count in (1, 2, 9):
        for batch in load(num_frames=count):
            assert batch.video[0].equal(whole[(batch.times_s[0] * FPS).round().long()])
