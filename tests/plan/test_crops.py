"""Scale jitter, the multi-scale crop, and where the crops of several views lie."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers.cli import run, succeed
from helpers.videos import HEIGHT, WIDTH

from gpuload import Clip, ClipError, VideoLoader
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, Geometry
from gpuload.plan.views import View


def geometry(short_side=None, size=224, crop="center"):
    return Geometry(short_side, size, crop, DEFAULT_CROP_SCALE, DEFAULT_CROP_RATIO, 0.0)


def draws(own, height, width, count):
    rng = np.random.default_rng(0)
    return [own.choose(height, width, rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("picture", "options", "places"),
    [
        ((224, 399), {}, [(0, 0), (0, 87), (0, 175)]),
        ((399, 224), {}, [(0, 0), (87, 0), (175, 0)]),
        ((256, 340), {"short_side": 256}, [(16, 0), (16, 29), (16, 58), (16, 87), (16, 116)]),
        ((256, 256), {"short_side": 256}, [(16, 0), (16, 32)]),
        ((224, 399), {}, [(0, 88)]),
        ((200, 400), {"size": (100, 400)}, [(0, 0), (50, 0), (100, 0)]),
    ],
)
def test_centred_crops_are_spread_along_the_long_side(picture, options, places):
    own, rng = geometry(**options), np.random.default_rng(0)
    crops = [own.choose(*picture, rng, View(n, len(places))) for n in range(len(places))]
    assert [(crop.y.start, crop.x.start) for crop in crops] == places


def test_three_views_cover_the_picture(barcodes):
    (batch,) = VideoLoader([Clip(barcodes(), 0, 0.1)], size=72, views=(1, 3), device="cpu")
    assert batch.boxes.tolist() == [[x, 0, x + HEIGHT, HEIGHT] for x in (0, 24, WIDTH - HEIGHT)]


@pytest.mark.parametrize("crop", ["center", "random"])
def test_scale_jitter_draws_every_whole_number_alike(crop):
    crops = draws(geometry((230, 233), crop=crop), 360, 720, 800)
    counts = Counter((crop.y.scaled, crop.x.scaled) for crop in crops)
    assert set(counts) == {(side, 2 * side) for side in range(230, 234)}
    assert min(counts.values()) > 160
    assert all(0 <= axis.start <= axis.scaled - 224 for crop in crops for axis in crop[:2])


def test_a_range_of_one_number_draws_what_that_number_does():
    ranged, fixed = (geometry(side, crop="random") for side in ((256, 256), 256))
    assert draws(ranged, 360, 640, 20) == draws(fixed, 360, 640, 20)


def test_the_multi_scale_crop_has_ten_boxes_at_thirteen_places():
    scales, height, width = np.array([1, 0.875, 0.75, 0.66]), 256, 340
    seen = set()
    for crop in draws(geometry(256, crop="multi_scale"), height, width, 2000):
        steps, quarters = [], []
        for axis, whole in ((crop.y, height), (crop.x, width)):
            start, stop = axis.in_source(whole)
            (step,) = np.flatnonzero(abs(scales * height - (stop - start)) < 0.5)
            slack = whole - scales[step] * height
            quarter = round(4 * start / slack) if slack else None
            assert abs(start - (quarter or 0) * slack / 4) < 1.2
            steps.append(step)
            quarters.append(quarter)
        seen.add((tuple(steps), tuple(quarters)))
    boxes = {(down, across) for down in range(4) for across in range(4) if abs(down - across) < 2}
    places = {(y, x) for y in (0, 2, 4) for x in (0, 2, 4)} | {(1, 1), (1, 3), (3, 1), (3, 3)}
    # A box of the picture's full height has no slack to lie in.
    assert seen == {(box, (y if box[0] else None, x)) for box in boxes for y, x in places}


@pytest.mark.parametrize(
    ("options", "boxes"),
    [
        ({"short_side": (72, 144), "crop": "random"}, [[54, 26, 148, 120], [13, 19, 135, 140]]),
        ({"crop": "multi_scale"}, [[67, 8, 192, 134], [0, 0, 145, 144]]),
    ],
)
def test_what_a_seed_draws_stays_the_same(barcodes, options, boxes):
    clips = [Clip(barcodes(), 0, 0.1)] * 2
    (batch,) = VideoLoader(clips, size=64, batch_size=2, seed=5, device="cpu", **options)
    assert batch.boxes.round().int().tolist() == boxes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"short_side": (320, 256), "size": 224}, r"short_side must be .* low <= high"),
        ({"short_side": (256.0, 320.0), "size": 224}, "short_side must be an integer, or"),
        ({"short_side": (256, 288, 320), "size": 224}, "short_side must be an integer, or"),
        ({"short_side": "256", "size": 224}, "short_side must be an integer, or"),
        ({"short_side": (256, 320)}, r"short_side=\(256, 320\) .* needs a size"),
        ({"short_side": (200, 320), "size": 224}, "does not fit"),
        ({"short_side": (256, 320), "size": 224, "crop": "multi_scale"}, "has no use with crop"),
        ({"crop": "multi_scale"}, "needs a size"),
    ],
)
def test_contradictions_raise_at_construction(options, words):
    with pytest.raises(ValueError, match=words):
        VideoLoader(["a.mp4"], **options)


def test_the_smallest_scale_must_cover_the_size(barcodes):
    with pytest.raises(ClipError, match=r"scales it to \(72, 96\)"):
        len(VideoLoader([barcodes()], short_side=(72, 144), size=(72, 100), device="cpu"))


def test_a_range_is_a_flag_too(barcodes, tmp_path):
    command = ("preview", barcodes(), "-o", tmp_path / "sheet.png", "--short-side")
    succeed(*command, "72-144", "--size", "64", "--num-frames", "1")
    assert "--short-side 72-144 gives each row its own scale" in run(*command, "72-144").output
    assert "is not like 256 or 256-320" in run(*command, "72x144").output


@pytest.mark.slow
def test_validation_takes_the_low_end_of_a_range(barcodes, tmp_path):
    for name in ("hop", "spin"):
        (tmp_path / "videos" / name).mkdir(parents=True)
        shutil.copy(barcodes(), tmp_path / "videos" / name)
    flags = "--epochs 1 --num-frames 1 --size 16 --hidden-size 8 --validation-share 0 --short-side"
    command = ("train", tmp_path / "videos", "-o", tmp_path / "run", *flags.split())
    succeed(*command, "20-30")
    assert torch.load(tmp_path / "run/checkpoint.pt")["loader_options"]["short_side"] == 20
    assert "--short-side was 20-30 and is 20-40" in run(*command, "20-40", "--resume").output
