"""state_dict() and load_state_dict()."""

import json
import shutil
import subprocess
import sys
from itertools import islice

import pytest
import torch
from helpers.paths import CORPUS, STORED
from helpers.videos import FPS

from gpuload import Clip, VideoLoader
from gpuload.decode.pyav import PyAVBackend

OPTIONS = {"num_frames": 2, "temporal": "random", "size": 32, "crop": "random_resized", "flip": 0.5}
OPTIONS |= {"frame_budget": 4, "shuffle": True, "seed": 5}


def clips_of(path):
    return [Clip(path, n / 5, n / 5 + 1, n) for n in range(9)]


def make(path, **changes):
    return VideoLoader(clips_of(path), **OPTIONS | changes)


def order(batches):
    return [batch.indices.tolist() for batch in batches]


def state_after(loader, steps):
    batches = iter(loader)
    list(islice(batches, steps))
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.slow
def test_a_new_process_goes_on_bit_for_bit_in_a_moved_folder(barcodes, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        shutil.copy(barcodes(), tmp_path / name / "a.mp4")
    loader = make(tmp_path / "old" / "a.mp4", prefetch=4)
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    state = json.dumps(loader.state_dict())
    assert len(state) < 1000
    expected = [batch.video for batch in (*batches, *loader)]

    code = f"""
import json, sys, torch, gpuload
clips = [gpuload.Clip("new/a.mp4", n / 5, n / 5 + 1, n) for n in range(9)]
loader = gpuload.VideoLoader(clips, num_workers=1, **{OPTIONS})
loader.load_state_dict(json.loads(sys.argv[1]))
torch.save([batch.video for batch in (*loader, *loader)], "rest.pt")
"""
    subprocess.run([sys.executable, "-c", code, state], cwd=tmp_path, check=True, timeout=120)
    assert len(expected) == 3 + 5
    torch.testing.assert_close(torch.load(tmp_path / "rest.pt"), expected, rtol=0, atol=0)


def test_nothing_is_decoded_to_catch_up(barcodes, monkeypatch):
    state, decoded, pictures = state_after(make(barcodes()), 4), [], PyAVBackend.pictures
    monkeypatch.setattr(
        PyAVBackend,
        "pictures",
        lambda self, task: decoded.extend(task.cut.parts) or pictures(self, task),
    )
    loader = make(barcodes(), backend="pyav")
    loader.load_state_dict(state)
    (last,) = loader
    shown = {part.row: part.slots.tolist() for part in decoded}
    assert len(decoded) == len(shown)
    assert shown == dict(enumerate((last.times_s * FPS).round().long().tolist()))


@pytest.mark.slow
def test_every_backend_resumes_bit_for_bit(case):
    clips = [Clip(case.video(), n / 4, n / 4 + 1.5) for n in range(12)]
    options = {"fps": 4, "size": 48, "crop": "random_resized", "flip": 0.5, "batch_size": 3}
    loader, states, videos = case.loader(clips, shuffle=True, **options), [], []
    for batch in loader:
        states.append(loader.state_dict())
        videos.append(batch.video)
    resumed = case.loader(clips, shuffle=True, num_workers=1, **options)
    resumed.load_state_dict(states[1])
    assert [batch.video.equal(own) for batch, own in zip(resumed, videos[2:], strict=True)] == [
        True
    ] * 2


def test_the_ends_of_an_epoch(barcodes):
    def resumed(state, epoch=None):
        loader = make(barcodes())
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        if epoch is not None:
            loader.set_epoch(epoch)
        return order(loader)

    whole = make(barcodes())
    before = whole.state_dict()
    first, after, second = order(whole), whole.state_dict(), order(whole)
    assert resumed(before) == first
    assert resumed(after) == second
    assert resumed(state_after(make(barcodes()), 2), epoch=0) == first[2:]
    assert resumed(state_after(make(barcodes()), 2), epoch=1) == second
    on_last_batch = state_after(make(barcodes()), 5)
    assert resumed(on_last_batch) == []
    assert resumed(on_last_batch, epoch=1) == second


def test_a_peek_does_not_spoil_the_state_of_the_main_loop(barcodes):
    loader = make(barcodes())
    batches = iter(loader)
    next(batches), next(iter(loader)), next(batches)
    assert loader.state_dict() == state_after(make(barcodes()), 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 6}, "seed was 5 and is 6"),
        ({"frame_budget": 8, "size": 16}, "size was 32 and is 16; frame_budget was 4 and is 8"),
        ({"dtype": torch.float32}, "dtype was 'torch.uint8' and is 'torch.float32'"),
        ({"rank": 0, "world_size": 2}, "world_size=1, not 2"),
    ],
)
def test_other_options_are_named(barcodes, changes, message):
    with pytest.raises(ValueError, match=message):
        make(barcodes(), **changes).load_state_dict(state_after(make(barcodes()), 1))


def test_the_number_of_ranks_can_change_between_epochs(barcodes):
    loader = make(barcodes(), rank=0, world_size=2)
    loader.load_state_dict(state_after(make(barcodes()), 5))
    assert [len(list(loader)), len(list(loader))] == [0, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: [], "had 9 clips and has 8"),
        (lambda c: [Clip(c.path, c.start_s, c.end_s, 99)], "labels differ"),
        (lambda c: [Clip(c.path, c.start_s, 5, c.label)], "spans differ"),
        (lambda c: [Clip(c.path.with_name("b.mp4"), c.start_s, c.end_s, c.label)], "paths differ"),
    ],
)
def test_other_clips_are_named(barcodes, change, message):
    first, *rest = clips_of(barcodes())
    with pytest.raises(ValueError, match=message):
        VideoLoader([*change(first), *rest], **OPTIONS).load_state_dict(
            make(barcodes()).state_dict()
        )


def test_other_videos_under_the_same_names_are_refused(barcodes, tmp_path):
    path = shutil.copy(barcodes(), tmp_path / "a.mp4")
    state = state_after(VideoLoader([path] * 3), 1)
    shutil.copy(barcodes(frames=30), path)
    loader = VideoLoader([path] * 3)
    loader.load_state_dict(state)
    with pytest.raises(ValueError, match="lengths or sizes differ"):
        next(iter(loader))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2.*Upgrade"),
        ({"format_version": None}, "not a loader's state"),
        ({"delivered": -1}, "not a loader's state"),
        ({"options": None}, "not a loader's state"),
    ],
)
def test_what_is_not_a_state_is_refused(barcodes, change, message):
    loader = make(barcodes())
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


def test_format_1_still_resumes():
    stored = json.loads((STORED / "format-1.state.json").read_text())
    loader = make(CORPUS / "h264_plain.mp4")
    loader.load_state_dict(stored["state"])
    batches = list(loader)
    assert order(batches) == stored["indices"]
    assert [batch.boxes.round().tolist() for batch in batches] == stored["boxes"]
    assert [(batch.times_s * 30).round().tolist() for batch in batches] == stored["frames"]
