"""What is done for speed changes no pixel: stacked conversion, shared decoding, joined reads."""

from itertools import pairwise

import av
import numpy as np
import pytest
import torch
from helpers.videos import FPS, GOP, decode_all, numbers, remux, ruin, write

from gpuload import Clip, VideoLoader
from gpuload.decode.base import HostBackend
from gpuload.fetch import cuts, requests
from gpuload.index.build import build_index

HOSTS = ["pyav", pytest.param("decord", marks=pytest.mark.needs("decord"))]


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """37 frames, so that the last stack is not full. Also all of them, decoded one by one."""
    frames = np.random.default_rng(0).integers(0, 256, (37, 48, 104, 3), np.uint8)
    path = write(tmp_path_factory.mktemp("noise") / "noise.mp4", "h264", frames)
    return path, decode_all(path)


@pytest.mark.parametrize("width", [*range(14, 52), 96, 104])
def test_a_crop_of_any_width_has_the_pixels_of_a_plain_decode(noise, width):
    path, frames = noise
    options = {"short_side": 48, "size": (17 + width % 4, width), "crop": "random", "seed": width}
    (batch,) = VideoLoader([path], backend="pyav", device="cpu", num_workers=0, **options)
    x0, y0, x1, y1 = batch.boxes[0].round().int().tolist()
    assert batch.video[0].equal(frames[:, :, y0:y1, x0:x1])


def test_a_stack_ends_where_the_colours_change(tmp_path):
    frames = np.full((5, 48, 64, 3), (200, 40, 40), np.uint8)
    parts = [write(tmp_path / f"{n}.ts", "h264", frames, colorspace=n) for n in (1, 6)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    (batch,) = VideoLoader([tmp_path / "both.ts"], backend="pyav", device="cpu")
    assert batch.video[0].equal(torch.cat([decode_all(part) for part in parts]))


@pytest.fixture
def decoded(monkeypatch):
    """The pictures that are sent to a decoder, by their place in the video."""
    pictures, decode = [], HostBackend.decode

    def counted(backend, tasks):
        pictures.extend(picture for task in tasks for run in task.runs for picture in run.order)
        return decode(backend, tasks)

    monkeypatch.setattr(HostBackend, "decode", counted)
    return pictures


def windows(path):
    return [Clip(path, start / FPS, start / FPS + 1.5) for start in (30, 3, 8, 13, 22, 8, 45)]


@pytest.mark.parametrize("backend", HOSTS)
@pytest.mark.parametrize("cut_packets", [1, 600])
def test_overlapping_windows_decode_a_packet_once(
    barcodes, decoded, monkeypatch, backend, cut_packets
):
    monkeypatch.setattr(cuts, "_CUT_PACKETS", cut_packets)
    clips = windows(barcodes())
    (batch,) = VideoLoader(clips, batch_size=len(clips), backend=backend, device="cpu")
    firsts = [round(clip.start_s * FPS) for clip in clips]
    assert numbers(batch) == [list(range(first, first + 15)) for first in firsts]
    assert len(decoded) == len(set(decoded)) >= 50


@pytest.mark.parametrize("crop", ["random", "random_resized"])
@pytest.mark.parametrize("fps", [3, 23])
@pytest.mark.slow
def test_windows_are_the_same_together_as_alone(case, monkeypatch, crop, fps):
    monkeypatch.setattr(cuts, "_CUT_PACKETS", 2 * GOP)
    clips, options = windows(case.video()), {"fps": fps, "size": 64, "crop": crop, "flip": 0.5}
    alone = torch.cat([batch.video.cpu() for batch in case.loader(clips, **options)])
    assert case.batch(clips, **options).video.equal(alone)


@pytest.mark.parametrize("backend", HOSTS)
def test_damage_costs_only_the_windows_that_need_it(barcodes, tmp_path, backend):
    path = remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin)  # Frame 19.
    clips = [Clip(path, start, start + 0.9) for start in (0.2, 0.8, 1.4, 2.0, 2.6)]
    options = {"backend": backend, "device": "cpu", "on_error": "skip", "max_error_share": 1}
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = VideoLoader(clips, batch_size=5, **options)
    assert numbers(batch) == [list(range(first, first + 9)) for first in (2, 8, 26)]


def load(clips, reads, **options):
    """The frames' numbers, and the first and last byte of each read after the indexing."""
    loader = VideoLoader(clips, **options)
    len(loader)
    reads.clear()
    return numbers(*loader), [(read.start, read.stop) for read in reads]


def bytes_from_keyframe(path, first, last):
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
    shown = sorted(packets, key=lambda packet: packet.pts)
    end = max(packet.pos + packet.size for packet in shown[first : last + 1])
    return end - shown[first - first % GOP].pos


@pytest.mark.parametrize("backend", HOSTS)
@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("fps", [None, 4, 0.5])
def test_a_clip_is_one_read_however_many_threads_share_it(
    barcodes, reads, monkeypatch, backend, codec, fps
):
    monkeypatch.setattr(cuts, "_CUT_PACKETS", 1)
    options = {"fps": fps, "backend": backend, "device": "cpu", "num_workers": 3}
    (shown,), ((start, stop),) = load([Clip(barcodes(codec), 1.4, 5.5)], reads, **options)
    assert 0 < stop - start <= bytes_from_keyframe(barcodes(codec), shown[0], shown[-1])


@pytest.mark.parametrize("codec", ["h264", "h264-open"])
def test_a_long_clip_is_read_in_bounded_parts_with_no_seek(barcodes, reads, monkeypatch, codec):
    most = int(build_index(barcodes(codec)).sizes.sum()) // 2
    monkeypatch.setattr(requests, "MOST_HELD_BYTES", most)
    monkeypatch.setattr(cuts, "_CUT_PACKETS", 1)
    shown, ranges = load([barcodes(codec)], reads, fps=FPS / 2, backend="pyav", num_workers=0)
    assert shown == [list(range(0, 60, 2))]
    assert 1 < len(ranges) <= 5
    assert all(stop - start < 1.2 * most for start, stop in ranges)
    assert all(a[0] < b[0] <= a[1] for a, b in pairwise(ranges))


def test_a_gap_that_is_worth_a_seek_is_not_read(barcodes, reads, monkeypatch):
    monkeypatch.setattr(requests, "SEEK_WORTH_BYTES", 100)
    shown, ranges = load([barcodes()], reads, fps=FPS / GOP, backend="pyav", num_workers=0)
    assert shown == [list(range(0, 60, GOP))]
    index = build_index(barcodes())
    assert [stop - start for start, stop in ranges] == index.sizes[index.keyframes].tolist()
