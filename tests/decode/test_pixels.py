"""Crops, scales, flips, rotation and colour agree with a reference, on every backend."""

import numpy as np
import pytest
import torch
from helpers import barcode
from helpers.videos import HEIGHT, WIDTH, decode_all, difference, footage, numbers, remux, write
from torch.nn.functional import interpolate

from gpuload import Clip, VideoLoader

TOLERANCE = 2.5
"""On real footage: a frame's mean absolute difference, of 255."""

GPU_TOLERANCE = 3.5
"""DALI's GPU kernel upsamples chroma and rounds in its own way."""

GEOMETRIES = [
    {},
    {"short_side": 100},
    {"size": 112},
    {"short_side": 272, "size": (101, 77), "crop": "random", "flip": 0.5},
    {"short_side": 128, "size": 96, "crop": "random", "flip": 0.5},
    {"short_side": 400, "size": 224, "crop": "random"},
    {"size": (64, 80), "crop": "random_resized", "flip": 0.5},
    {"size": 224, "crop": "random_resized"},
    {"size": (90, 50), "crop": "stretch", "flip": 1.0},
]


@pytest.fixture(scope="module")
def bikes(tmp_path_factory):
    """Two frames of real footage, 272 x 640, in each codec."""
    frames = decode_all(footage("bikes.mp4"))[[40, 200]].permute(0, 2, 3, 1).contiguous().numpy()
    folder = tmp_path_factory.mktemp("bikes")
    return {
        codec: write(folder / f"{codec}.mp4", codec, frames) for codec in ("h264", "hevc", "vp9")
    }


def tolerance(case):
    return GPU_TOLERANCE if (case.backend, case.device) == ("dali", "cuda") else TOLERANCE


def reference(source, batch, row):
    """What the row's box and flip say it holds, by torch's antialiased bilinear scaling."""
    height, width = batch.sizes[row].tolist()
    x0, y0, x1, y1 = batch.boxes[row].tolist()
    down, across = height / (y1 - y0), width / (x1 - x0)
    size = round(source.shape[2] * down), round(source.shape[3] * across)
    scaled = interpolate(source.float(), size, mode="bilinear", antialias=True)
    top, left = round(y0 * down), round(x0 * across)
    crop = scaled[:, :, top : top + height, left : left + width]
    return crop.flip(3) if batch.flipped[row] else crop


@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
@pytest.mark.slow
def test_pixels_are_those_of_the_reported_box(case, bikes, options):
    path = bikes[case.codec]
    batch, source = case.batch([path] * 4, **options), decode_all(path)
    for row in range(4):
        assert difference(batch.video[row], reference(source, batch, row)) < tolerance(case)


@pytest.mark.parametrize("backend", ["pyav", "auto"])
@pytest.mark.parametrize("options", [{"short_side": (96, 300)}, {"crop": "multi_scale"}], ids=str)
def test_views_at_scales_of_their_own_have_their_boxes_pixels(bikes, backend, options):
    path = bikes["h264"]
    (batch,) = VideoLoader([path], size=96, views=(1, 3), backend=backend, device="cpu", **options)
    for row in range(3):
        assert difference(batch.video[row], reference(decode_all(path), batch, row)) < TOLERANCE


def test_the_tolerance_would_catch_a_shift_of_one_pixel(bikes):
    (batch,) = VideoLoader([bikes["h264"]], short_side=128, backend="pyav", device="cpu")
    assert difference(batch.video[..., 1:], batch.video[..., :-1]) > TOLERANCE


@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
@pytest.mark.slow
def test_backends_agree_for_one_seed(case, bikes, options):
    clips = [bikes[case.codec]] * 4
    ours = case.batch(clips, seed=7, **options)
    (pyav,) = VideoLoader(clips, seed=7, batch_size=4, backend="pyav", device="cpu", **options)
    for field in ("boxes", "flipped", "sizes", "times_s"):
        assert getattr(ours, field).equal(getattr(pyav, field))
    assert difference(ours.video, pyav.video) < tolerance(case)


@pytest.mark.slow
def test_every_small_width_has_its_colours_in_place(case, tmp_path):
    colour = np.array([200, 120, 40], np.uint8)
    path = write(tmp_path / "flat.mp4", case.codec, [np.tile(colour, (HEIGHT, WIDTH, 1))])
    for width in (1, 2, 3, 4, 6, 8, 12, 16, 24, 48, 71, 72):
        frame = case.batch([path], size=(5, width), crop="stretch").video[0, 0]
        assert frame.shape == (3, 5, width)
        assert np.abs(frame.permute(1, 2, 0).numpy().astype(int) - colour).max() < 6


def test_mixed_sizes_are_kept_whole_and_padded(case):
    tall = case.video(first=1000, height=240, width=160)
    batch = case.batch([Clip(case.video(), 0, 0.2), Clip(tall, 0, 0.3)], short_side=72)
    assert batch.video.shape == (2, 3, 3, 108, 96)
    assert batch.sizes.tolist() == [[72, 96], [108, 72]]
    assert batch.boxes.tolist() == [[0, 0, WIDTH, HEIGHT], [0, 0, 160, 240]]
    assert numbers(batch) == [[0, 1], [1000, 1001, 1002]]
    assert not batch.video[0, :, :, 72:].any()
    assert not batch.video[1, :, :, :, 72:].any()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.slow
def test_pictures_are_cropped_upright(case, bikes, tmp_path, quarter_turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * quarter_turns, hflip=mirrored)

    path = remux(bikes[case.codec], tmp_path / "turned.mp4", configure=tag)
    upright = decode_all(bikes[case.codec]).rot90(quarter_turns, (2, 3))  # Anticlockwise.
    upright = upright.flip(3) if mirrored else upright
    batch = case.batch([path] * 4, short_side=136, size=(120, 90), crop="random", flip=0.5, seed=1)
    assert set(batch.flipped.tolist()) == {False, True}
    for row in range(4):
        assert difference(batch.video[row], reference(upright, batch, row)) < tolerance(case)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("colorspace", [2, 6, 1, 9], ids=["untagged", "601", "709", "2020"])
@pytest.mark.slow
def test_colour_follows_the_tags(case, colorspace, full_range):
    path = case.video(frames=1, colorspace=colorspace, full_range=full_range)
    frame = case.batch([path], short_side=96).video[0, 0].permute(1, 2, 0)
    assert np.abs(barcode.read_patches(frame) - barcode.PATCHES).max() < 6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.slow
def test_floats_are_normalised_and_padding_stays_zero(case, dtype):
    clips = [Clip(case.video(), 0, 0.1), Clip(case.video(height=240, width=160), 0, 0.2)]
    mean, std = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
    unit = case.batch(clips).video / 255
    expected = (unit - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)
    expected[0, 1:] = expected[0, :, :, HEIGHT:] = expected[1, :, :, :, 160:] = 0
    torch.testing.assert_close(case.batch(clips, dtype=dtype).video, unit.to(dtype))
    normalised = case.batch(clips, dtype=dtype, mean=mean, std=std).video
    torch.testing.assert_close(normalised, expected.to(dtype))
