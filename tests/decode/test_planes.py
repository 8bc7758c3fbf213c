"""For a GPU, PyAV gives YUV planes and the device converts them. The CPU can run that code too."""

import pickle
from contextlib import contextmanager
from fractions import Fraction

import av
import av.filter
import numpy as np
import pytest
import torch
from helpers.videos import (
    decode_all,
    difference,
    footage,
    join,
    numbers,
    record,
    remux,
    resized,
    ruin,
    write,
)

from gpuload import Clip, VideoLoader
from gpuload.batch import staging
from gpuload.batch.buffer import BatchBuffer
from gpuload.batch.transfer import DeviceTransfer
from gpuload.decode import choices
from gpuload.decode.base import HostFrames, HostPlanes
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.scaler import Scaler
from gpuload.plan.geometry import AxisCrop, StoredCrop

TOLERANCE = 2.5
"""A frame's mean absolute difference, of 255."""


class Device:
    """Loads clips as for a GPU, and keeps what the batches were given."""

    def __init__(self, name):
        self.name, self.given = name, []

    @contextmanager
    def as_a_gpu(self):
        add = BatchBuffer.add
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(choices, "_CONVERTING_DEVICES", (self.name,))
            patch.setattr(choices, "_AUTO_ON_GPU", {})
            patch.setattr(DeviceTransfer, "uploads", True)
            patch.setattr(BatchBuffer, "add", lambda own, x: self.given.append(x) or add(own, x))
            yield

    def load(self, clips, **options):
        self.given.clear()
        with self.as_a_gpu():
            return [batch.to("cpu") for batch in _loader(clips, self.name, **options)]

    def agrees_with_rgb(self, clips, forms=(HostPlanes,), **options):
        batches = self.load(clips, **options)
        assert set(map(type, self.given)) == set(forms)
        for ours, rgb in zip(batches, _loader(clips, "cpu", **options), strict=True):
            assert difference(ours.video, rgb.video) < TOLERANCE
            assert not ours.video[~ours.mask].any()
        return batches


def _loader(clips, device, **options):
    defaults = {"batch_size": len(clips), "backend": "pyav", "num_workers": 0}
    return VideoLoader(clips, device=device, **defaults | options)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.needs("cuda"))])
def device(request):
    return Device(request.param)


@pytest.fixture(scope="module")
def pictures():
    """Three frames of real footage, 136 x 200, with detail and strong colours."""
    with av.open(str(footage("bigbuckbunny.mp4"))) as container:
        picture = next(container.decode(video=0)).reformat(640, 360, "rgb24").to_ndarray()
    return [picture[top : top + 136, 100:300].copy() for top in (100, 160, 220)]


@pytest.fixture(scope="module")
def bunny(pictures, tmp_path_factory):
    return write(tmp_path_factory.mktemp("bunny") / "bunny.mp4", "h264", pictures)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"short_side": 136, "size": (101, 77), "crop": "random"},
        {"short_side": 119, "size": 112, "crop": "random"},
        {"short_side": 200, "size": 160, "crop": "random"},
        {"size": 224, "crop": "random_resized"},
        {"size": (150, 160), "crop": "stretch", "layout": "BCTHW"},
    ],
    ids=str,
)
def test_crops_scales_and_flips_agree_with_rgb(device, bunny, options):
    layout = options.get("layout")
    (batch,) = device.agrees_with_rgb(
        [bunny] * 6, flip=0.5, seed=1, **options | {"layout": "BTCHW"}
    )
    assert set(batch.flipped.tolist()) == {False, True}
    if layout:
        (turned,) = device.load([bunny] * 6, flip=0.5, seed=1, **options)
        assert turned.video.transpose(1, 2).equal(batch.video)


def test_the_tolerance_would_catch_a_shift_of_one_pixel(bunny):
    video = decode_all(bunny)
    assert difference(video[..., 1:], video[..., :-1]) > TOLERANCE
    assert difference(video[..., 1:, :], video[..., :-1, :]) > TOLERANCE


def test_planes_go_only_where_they_are_fewer_bytes(device, bunny):
    device.agrees_with_rgb([bunny], short_side=136, size=112)
    assert sum(band.size for own in device.given for band in own.bands) == 3 * 112 * 112 * 3 // 2
    (shrunk,) = device.agrees_with_rgb([bunny] * 2, [HostFrames], short_side=90, flip=0.5)
    assert shrunk.video.equal(
        next(iter(_loader([bunny] * 2, "cpu", short_side=90, flip=0.5))).video
    )


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("colorspace", [1, 2, 4, 5, 6, 7, 9])
def test_colour_follows_the_tags(device, pictures, tmp_path, colorspace, full_range):
    tags = {"colorspace": colorspace, "full_range": full_range}
    device.agrees_with_rgb([write(tmp_path / "a.mp4", "h264", pictures[:1], **tags)])
    assert {own[-2:] for own in device.given} == {(colorspace, full_range)}


@pytest.mark.parametrize(
    ("encoder", "pixel_format", "form"),
    [
        ("ffv1", "yuv420p", HostPlanes),
        ("ffv1", "yuv422p", HostPlanes),
        ("mjpeg", "yuvj422p", HostPlanes),
        ("ffv1", "yuv444p", HostFrames),
        ("ffv1", "yuv420p10le", HostFrames),
    ],
)
def test_odd_sizes_in_each_format(device, tmp_path, encoder, pixel_format, form):
    options = {"stamps": range(2), "pixel_format": pixel_format, "size": (145, 193)}
    path = record(tmp_path / "a.mkv", encoder, **options)
    assert numbers(*device.agrees_with_rgb([path], [form])) == [[0, 1]]
    device.agrees_with_rgb([path] * 4, [form], short_side=145, size=(141, 187), crop="random")


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_pictures_come_out_upright(device, bunny, tmp_path, quarter_turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * quarter_turns, hflip=mirrored)

    clips = [remux(bunny, tmp_path / "turned.mp4", configure=tag)] * 3
    device.agrees_with_rgb(clips, short_side=136, size=(120, 91), crop="random", flip=0.5, seed=1)


@pytest.mark.parametrize(
    "options",
    [
        {"short_side": 136, "size": 112, "views": (2, 3), "flip": 0.5},
        {"short_side": 150, "size": 128, "views": (2, 3)},
        {"size": 160, "crop": "random_resized", "views": 3, "flip": 0.5},
    ],
    ids=str,
)
def test_each_view_has_its_own_frames_and_crop(device, bunny, options):
    device.agrees_with_rgb([bunny], num_frames=2, stride=1, **options)


def test_chunks_joined_are_the_whole_clip(device, barcodes):
    clips = [Clip(barcodes(), 0, 1.1), Clip(barcodes(), 2, 2.7)]
    options = {"short_side": 160, "size": 150, "crop": "random", "flip": 0.5, "fps": 13, "seed": 2}
    (whole,) = device.load(clips, **options)
    chunks = device.agrees_with_rgb(clips, chunk_frames=4, **options)
    joined = torch.cat([chunk.video for chunk in chunks], dim=1)[:, : whole.video.shape[1]]
    assert joined.equal(whole.video)


@pytest.mark.parametrize("frames_at_once", [1, 4, 100])
@pytest.mark.parametrize(
    "options",
    [{"fps": 23}, {"num_frames": 9, "stride": 3, "fill": "wrap"}, {"num_frames": 30}],
    ids=str,
)
def test_repeated_slots_are_filled(device, barcodes, monkeypatch, options, frames_at_once):
    monkeypatch.setattr(staging, "MOST_CONVERTED_PIXELS", frames_at_once * 144 * 192)
    clips = [Clip(barcodes(), 1.2, 2.2)]
    assert numbers(*device.load(clips, **options)) == numbers(*_loader(clips, "cpu", **options))


def test_a_part_is_converted_at_once(device, barcodes, monkeypatch):
    counts, convert = [], staging.planes_to_rgb
    monkeypatch.setattr(
        staging, "planes_to_rgb", lambda *a: counts.append(len(a[0])) or convert(*a)
    )
    device.load([Clip(barcodes(), 0, 1)])
    assert counts == [10]


@pytest.mark.parametrize(("side", "forms"), [(144, [HostPlanes]), (120, [HostPlanes, HostFrames])])
def test_a_change_of_size_is_followed(device, tmp_path, side, forms):
    clips = [Clip(resized(tmp_path, "vp9"), 0.8, 1.12)]
    batches = device.agrees_with_rgb(clips, forms, short_side=side, fps=40)
    assert set(numbers(*batches)[0]) == set(range(20, 28))


def test_a_change_of_colour_tags_is_followed(device, tmp_path):
    parts = [
        record(tmp_path / f"{n}.ts", "h264", stamps=range(9 * n, 9 * n + 4), tags=tags)
        for n, tags in enumerate([{"colorspace": 6}, {"colorspace": 1, "color_range": 2}])
    ]
    device.agrees_with_rgb([join(tmp_path / "both.ts", *parts)])
    assert [own[-2:] for own in device.given] == [(6, False)] * 4 + [(1, True)] * 4


@pytest.mark.parametrize("run", [2, 3, 10])
def test_planes_may_come_in_any_runs(device, barcodes, monkeypatch, run):
    decode = PyAVBackend.decode

    def in_runs(backend, tasks):
        singles = list(decode(backend, tasks))
        for first in range(0, len(singles), run):
            bands = zip(*(own.bands for own in singles[first : first + run]), strict=True)
            yield singles[first]._replace(bands=list(map(np.concatenate, bands)))

    clips = [Clip(barcodes(), 0, 1)]
    (singly,) = device.load(clips, fps=13)
    monkeypatch.setattr(PyAVBackend, "decode", in_runs)
    monkeypatch.setattr(staging, "MOST_CONVERTED_PIXELS", 4 * 144 * 192)
    assert device.load(clips, fps=13)[0].video.equal(singly.video)


def test_a_damaged_clip_leaves_its_neighbours_right(device, barcodes, tmp_path):
    ruined = remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    clips = [Clip(ruined, 0, 0.3), Clip(ruined, 0.1, 3), Clip(barcodes(), 4, 4.2)]
    with pytest.warns(UserWarning, match="Skipping"):
        assert numbers(*device.load(clips, on_error="skip")) == [[0, 1, 2], [40, 41]]


def test_workers_give_the_same_pixels(device, bunny):
    options = {"short_side": 136, "size": 112, "crop": "random", "flip": 0.5}
    (alone,), (shared,) = (device.load([bunny] * 3, num_workers=n, **options) for n in (0, 2))
    assert set(map(type, device.given)) == {HostPlanes}
    assert shared.video.equal(alone.video)


@pytest.mark.needs("decord")
def test_auto_passes_over_decord_only_where_planes_are_smaller(device, bunny):
    with device.as_a_gpu():
        near, far = (_loader([bunny], device.name, size=n, backend="auto") for n in (112, 64))
        assert near.describe().backends == {"pyav": 1}
        assert "fewer bytes to upload as YUV" in str(near.describe())
        assert near.describe().decode_bytes > 0
        assert far.describe().backends == {"decord": 1}
        named = _loader([bunny], device.name, size=112, backend=("decord", "pyav"))
        assert named.describe().backends == {"decord": 1}
    assert _loader([bunny], "cpu", size=112, backend="auto").describe().backends == {"decord": 1}


def test_equal_backends_pickle_equally():
    one, other = (pickle.dumps(PyAVBackend(gives_planes=True)) for _ in range(2))
    assert one == other
    assert pickle.loads(one).gives_planes


@pytest.mark.parametrize("is_bottom_up", [False, True])
def test_stacked_planes_give_the_pixels_of_whole_pictures(pictures, is_bottom_up):
    frames = [av.VideoFrame.from_ndarray(own).reformat(format="yuv420p") for own in pictures]
    if is_bottom_up:
        graph = av.filter.Graph()
        source = graph.add_buffer(width=200, height=136, format="yuv420p", time_base=Fraction(1))
        graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
        frames = [graph.vpush(frame) or graph.vpull() for frame in frames]
        assert frames[0].planes[0].line_size < 0
    scaler = Scaler(
        StoredCrop(AxisCrop(136, 7, 101), AxisCrop(200, 3, 195), False, False, False), 3
    )
    (bands,) = (bands for frame in frames for bands in scaler(frame))
    whole = np.stack([frame.to_ndarray(format="rgb24") for frame in frames]).transpose(0, 3, 1, 2)
    # Where FFmpeg has other code for packed RGB than for planar, the two round differently.
    assert np.abs(np.concatenate(bands, axis=1).astype(int) - whole[..., 7:108, 3:198]).max() <= 3
