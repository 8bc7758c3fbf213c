"""Boxes are mapped to where they were drawn, as the decoded pixels show."""

import json
import os
import pickle
import shutil
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from helpers.videos import remux, write
from PIL import Image

from gpuload import Clip, ClipSet, VideoLoader, collate
from gpuload.proxy import transcode

HEIGHT, WIDTH = 150, 250
BOX = [108, 56, 140, 86]


def picture():
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]] = 255
    return pixels


def drawn(image):
    """The edges of what is white in `[H, W]`, to a fraction of a pixel."""
    image, edges = np.asarray(image, np.float64), []
    for sums in (image.sum(0), image.sum(1)):
        cover = np.where(sums > 0.1 * sums.max(), sums / np.median(sums[sums > sums.max() / 2]), 0)
        first, last = np.flatnonzero(cover > 0.5)[[0, -1]]
        middle = (first + last) // 2
        edges.append((middle - cover[:middle].sum(), middle + cover[middle:].sum()))
    return [edges[0][0], edges[1][0], edges[0][1], edges[1][1]]


def assert_mapped(batch, box=BOX):
    for row, frames in enumerate(batch.unpadded()):
        visible = batch.map_boxes(row, box).clamp(min=0).minimum(batch.sizes[row, [1, 0, 1, 0]])
        assert visible.tolist() == pytest.approx(drawn(frames[0].float().mean(0)), abs=0.4)


def load(clips, **options):
    (batch,) = VideoLoader(clips, backend="pyav", device="cpu", batch_size=len(clips), **options)
    return batch


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write(tmp_path_factory.mktemp("boxes") / "plain.mp4", "h264", [picture()] * 3)


CROPS = [
    {},
    {"short_side": (90, 130), "size": 90, "flip": 0.5, "views": 4},
    {"short_side": 100, "size": 90, "views": (1, 3)},
    {"size": (40, 120), "crop": "stretch", "flip": 1.0},
    {"size": 96, "crop": "random_resized", "crop_scale": (0.5, 1), "flip": 0.5, "views": 4},
    {"size": 96, "crop": "multi_scale", "flip": 0.5, "views": 4},
    {"short_side": 100, "size": 90, "crop": "random", "chunk_frames": 4},
]


@pytest.mark.parametrize("is_cached", [False, True])
def test_boxes_follow_every_crop_and_flip(plain, tmp_path, is_cached):
    clips = ClipSet([plain]).cache(tmp_path, short_side=91) if is_cached else [plain]
    for options in CROPS:
        assert_mapped(load(clips, **options))
    assert load(clips).boxes.tolist() == [[0, 0, 152, 92] if is_cached else [0, 0, WIDTH, HEIGHT]]


def test_boxes_follow_the_crop_on_every_backend(case, tmp_path):
    path = write(tmp_path / "a.mp4", case.codec, [np.pad(picture(), [(0, 42), (0, 6), (0, 0)])] * 3)
    assert_mapped(case.batch([path] * 2, short_side=128, size=112, crop="random", flip=0.5, seed=1))


@pytest.mark.parametrize(("quarter_turns", "mirrored"), [(0, False), (1, False), (3, True)])
def test_boxes_are_in_upright_pixels_of_any_shape(plain, tmp_path, quarter_turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * quarter_turns, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio = Fraction(4, 3)

    path = remux(plain, tmp_path / "turned.mp4", configure=tag)
    with av.open(path) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    upright = np.rot90(picture()[..., 0], quarter_turns)[:, :: -1 if mirrored else 1]
    for clips in ([path], ClipSet([path]).cache(tmp_path / "cache", short_side=100)):
        batch = load(clips, short_side=120, size=(120, 120), crop="random", flip=0.5, views=3)
        assert_mapped(batch, drawn(upright))


def test_a_proxy_knows_its_original_wherever_it_is_and_however_it_was_made(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(2):
        Image.fromarray(picture()).save(tmp_path / f"frames/{number}.png")
    pictures = ClipSet([Clip(tmp_path / "frames", frame_rate=8)])
    again = pictures.cache(tmp_path / "first", short_side=120).cache(tmp_path / "2", short_side=80)
    alone = shutil.copy(again[0].path, tmp_path / "alone.mp4")
    with av.open(alone) as container:  # Later releases must read this.
        comment = container.metadata["comment"]
    assert comment.startswith("gpuload proxy, format 1, 8.0 fps, from 250x150")
    for _ in ("indexed", "from the stored index"):
        assert_mapped(load([*pictures, Clip(alone)]))


@pytest.fixture
def early(plain, tmp_path, monkeypatch):
    """A source, and a cache as an earlier gpuload left it."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("videos")
    clips = ClipSet([shutil.copy(plain, "videos/a.mp4")])
    with monkeypatch.context() as patch:
        patch.setattr(transcode, "write_tag", lambda *_: "gpuload proxy, format 1, 8.0 fps")
        clips.cache("cache", short_side=90)
    lines = [json.loads(line) for line in Path("cache/proxies.jsonl").read_text().splitlines()]
    older = [{key: x for key, x in line.items() if key != "source_size"} for line in lines]
    Path("cache/proxies.jsonl").write_text("\n".join(map(json.dumps, older)))
    return clips


def test_an_early_proxy_says_what_to_do_and_then_answers_without_being_touched(early, made, reads):
    before = Path("cache/a.mp4").stat().st_ctime_ns
    os.rename("videos", "away")
    batch = load(early.cache("cache", short_side=90), size=80, flip=1.0)
    with pytest.raises(ValueError, match=r"a.mp4 is a proxy that does not know.*Call cache\(\)"):
        batch.map_boxes(0, BOX)

    os.rename("away", "videos")
    early.cache("cache", short_side=90)
    assert_mapped(pickle.loads(pickle.dumps(batch)))
    assert (made, Path("cache/a.mp4").stat().st_ctime_ns) == ([], before)
    record = Path("cache/proxies.jsonl").read_bytes()
    assert json.loads(record.splitlines()[-1])["source_size"] == [HEIGHT, WIDTH]
    reads.clear()
    early.cache("cache", short_side=90)
    assert (reads, Path("cache/proxies.jsonl").read_bytes()) == ([], record)

    os.rename("cache", "moved")
    assert_mapped(load(ClipSet.from_file("moved/clips.json")))


def test_a_proxy_of_an_early_proxy_does_not_pass_that_off_as_the_original(early):
    twice = ClipSet.from_file("cache/clips.json").cache("second", short_side=60)
    with pytest.raises(ValueError, match="does not know its source's size"):
        load(twice).map_boxes(0, BOX)


def test_boxes_may_have_any_shape_and_are_not_clipped(plain):
    batch = load([plain], short_side=75, size=75, flip=1.0)
    batch = deepcopy(batch.to("meta"))
    whole = np.array([[[0, 0, WIDTH, HEIGHT]]] * 2)
    for given in (whole, whole.tolist(), torch.from_numpy(whole).half()):
        expected = torch.tensor([[[-25.0, 0, 100, 75]]] * 2)
        torch.testing.assert_close(batch.map_boxes(torch.tensor(0), given), expected)
    assert batch.map_boxes(0, []).shape == (0, 4)
    assert batch.map_boxes(-1, torch.zeros(4, device="meta")).is_meta


def test_what_cannot_be_mapped_raises(plain):
    batch = load([plain])
    for wrong in ([1, 2, 3], [[1, 2, 3, 4], [1]], "box", None):
        with pytest.raises(ValueError, match=r"xyxy must be boxes as \[..., 4\]"):
            batch.map_boxes(0, wrong)
    with pytest.raises(IndexError, match="no row 1 in a batch of 1"):
        batch.map_boxes(1, BOX)
    with pytest.raises(ValueError, match="Row 0 is a filler"):
        load([plain], rank=1, world_size=2).map_boxes(0, BOX)
    for other in (collate(batch.unpadded()), replace(batch, clips=batch.clips[::-1])):
        with pytest.raises(ValueError, match="needs the clips and crops of a VideoLoader's batch"):
            other.map_boxes(0, BOX)
