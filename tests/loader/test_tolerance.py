"""tolerance_s through the loader, with the other ways of choosing frames and batches."""

import json

import numpy as np
import pytest
import torch
from helpers.cli import refuse, succeed
from helpers.pictures import load, pictures, write_folder
from helpers.videos import FPS, numbers

from gpuload import Clip, ClipSet, VideoLoader


def loader_of(clips, **options):
    return VideoLoader(clips, backend="pyav", device="cpu", num_workers=0, **options)


def frames_of(batch):
    return (batch.times_s * FPS).round().long()


@pytest.mark.parametrize(
    "backend",
    [pytest.param(own, marks=pytest.mark.needs(own)) for own in ("pyav", "decord", "nvdec")],
)
def test_backends_take_the_same_frames(barcodes, backend):
    clips = [Clip(barcodes(), 0.5, 5.3)]
    (batch,) = VideoLoader(clips, backend=backend, device="cpu", num_frames=4, tolerance_s=0.2)
    assert numbers(batch) == frames_of(batch).tolist() == [[12, 24, 36, 48]]


@pytest.mark.parametrize(
    "options",
    [
        {"num_frames": 3, "temporal": "random", "views": (2, 2), "size": (144, 180)},
        {"num_frames": 6, "stride": 10, "fill": "wrap"},
        {"num_frames": 6, "fps": 1, "fill": "repeat_last", "fps_jitter": True},
        {"num_frames": 4, "choose_frames": lambda times_s, view, rng: [30, 7, 30, 6]},
        {"max_frames": 5},
    ],
)
@pytest.mark.filterwarnings("ignore:.*more frames than")
def test_times_and_targets_follow_the_frames_that_were_taken(barcodes, options):
    clips, options = [Clip(barcodes(), 0.3, 4.5)], options | {"targets": lambda _, times_s: times_s}
    (exact,), (near,) = (loader_of(clips, tolerance_s=own, **options) for own in (0, 0.3))
    wanted, taken = frames_of(exact), frames_of(near)
    assert 0 < (taken - wanted).abs().max() <= 3
    assert 3 <= taken.min() <= taken.max() < 45
    assert taken.diff().sign().equal(wanted.diff().sign())
    assert near.boxes.equal(exact.boxes)
    assert near.targets.allclose(near.times_s.to(near.targets.dtype))
    assert "size" in options or numbers(near) == taken.tolist()


def test_joined_chunks_equal_the_whole_clip(barcodes):
    clips, options = [barcodes("h264-open")], {"fps": 3, "tolerance_s": 0.4}
    (whole,) = load(clips, **options)
    chunks = load(clips, chunk_frames=4, **options)
    assert np.concatenate(chunks).tolist() == whole != load(clips, fps=3)[0]


def test_a_proxy_has_keyframes_of_its_own(barcodes, tmp_path):
    clips = ClipSet([barcodes()]).cache(tmp_path, short_side=144, fps=5)
    (batch,) = loader_of(clips, num_frames=3, tolerance_s=1)
    assert numbers(batch) == frames_of(batch).tolist() == [[16, 32, 48]]


def test_the_pictures_of_a_folder_all_cost_the_same(tmp_path):
    clips = [Clip(write_folder(tmp_path, pictures(9)), frame_rate=10)]
    assert load(clips, num_frames=3, tolerance_s=0.5) == [[1, 4, 7]]


def test_a_state_names_it_only_where_it_is_used(barcodes):
    clips = [barcodes()] * 3
    options = {"num_frames": 3, "temporal": "random", "size": 16}
    assert "tolerance_s" not in json.dumps(loader_of(clips, tolerance_s=0.0).state_dict())
    loader, resumed = (loader_of(clips, tolerance_s=np.float32(0.5), **options) for _ in "ab")
    (_, state), *rest = ((batch.times_s, json.dumps(loader.state_dict())) for batch in loader)
    resumed.load_state_dict(json.loads(state))
    torch.testing.assert_close([batch.times_s for batch in resumed], [own for own, _ in rest])
    with pytest.raises(ValueError, match="tolerance_s"):
        loader_of(clips, **options).load_state_dict(json.loads(state))


@pytest.mark.parametrize("wrong", [-0.1, float("nan"), float("inf"), "1", True, None])
def test_it_must_be_a_number_of_seconds(wrong):
    with pytest.raises(ValueError, match="tolerance_s must be a number of seconds, 0 or more"):
        VideoLoader(["a.mp4"], tolerance_s=wrong)


def test_it_has_a_flag(barcodes, tmp_path):
    command = ["preview", barcodes(), "--num-frames=2", "--backend=pyav", "--device=cpu"]
    sheets = [tmp_path / "exact.png", tmp_path / "near.png"]
    succeed(*command, "-o", sheets[0])
    succeed(*command, "-o", sheets[1], "--tolerance-s=0.5")
    assert sheets[0].read_bytes() != sheets[1].read_bytes()
    refuse(*command, "--tolerance-s=nan", saying="--tolerance-s must be")
