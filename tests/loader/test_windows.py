"""Windows of `num_frames`, and frames of a user's own choice, through the loader."""

import errno
import json
import pickle
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from helpers.cli import refuse, succeed
from helpers.indexes import loader_of
from helpers.paths import ROOT
from helpers.pictures import pictures, write_folder
from helpers.videos import FPS, numbers, remux, ruin

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload.loader.video import pipeline

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

on_cpu = partial(VideoLoader, backend="pyav", device="cpu")


def frames_of(batch):
    rows = zip((batch.times_s * FPS).round(), batch.mask, strict=True)
    return [row[mask].int().tolist() for row, mask in rows]


def test_rows_that_go_back_keep_their_order_and_are_decoded_once(case, monkeypatch):
    packets, fetch = [], pipeline.fetch

    def counted(request, *others):
        spans = [span for cut in request.cuts for span in cut.spans]
        packets.extend((request.file.path, n) for own in spans for n in range(own.first, own.stop))
        return fetch(request, *others)

    monkeypatch.setattr(pipeline, "fetch", counted)
    positions = [30, 7, 30, 2, 0, 8]
    clips = [Clip(case.video(), 1.0), Clip(case.video(first=1000), 0.5)]
    batch = case.batch(clips, num_frames=6, choose_frames=lambda *_: positions)
    assert numbers(batch) == [[first + n for n in positions] for first in (10, 1005)]
    assert frames_of(batch) == [[first + n for n in positions] for first in (10, 5)]
    assert len(packets) == len(set(packets)) > 0


@pytest.mark.parametrize("step", [{"stride": 3}, {"fps": FPS / 3}], ids=["stride", "fps"])
@pytest.mark.parametrize(
    ("fill", "short"),
    [("mask", [10, 13, 16]), ("repeat_last", [10, 13, 16, 16, 16]), ("wrap", [10, 13, 16, 11, 14])],
)
def test_a_window_is_centred_and_a_short_one_is_filled(barcodes, step, fill, short):
    clips = [Clip(barcodes(), 1.0, 1.8), barcodes()]
    loader = on_cpu(clips, num_frames=5, fill=fill, batch_size=2, **step)
    (batch,) = loader
    assert numbers(batch) == frames_of(batch) == [short, [23, 26, 29, 32, 35]]
    assert loader.describe().frames == len(short) + 5
    assert not batch.video[~batch.mask].any()


@pytest.mark.parametrize(("multiple", "slots", "rows"), [(1, 5, 3), (4, 8, 2)])
def test_short_clips_alone_still_have_the_whole_t(barcodes, multiple, slots, rows):
    options = {"num_frames": 5, "stride": 3, "size": 16, "pad_to_multiple_of": multiple}
    loader = on_cpu([Clip(barcodes(), 1.0, 1.4)] * 6, frame_budget=16, **options)
    assert loader.describe().largest_batch_bytes == rows * slots * 3 * 16 * 16
    assert [batch.video.shape[:2] for batch in loader] == [(rows, slots)] * (6 // rows)
    (filler,) = on_cpu([barcodes()], rank=1, world_size=2, **options)
    assert filler.mask.tolist() == [[False] * slots]


def test_a_wrapped_row_is_right_beside_a_skipped_clip_and_a_larger_picture(barcodes, tmp_path):
    clips = [Clip(remux(barcodes(), tmp_path / "bad.mp4", ruin), 1.2, 2.4)]
    clips += [Clip(barcodes(height=96, width=128), 1.0, 1.8), Clip(barcodes(first=1000), 0, 0.5)]
    with pytest.warns(UserWarning, match="Skipping .*bad.mp4"):
        (batch,) = on_cpu(
            clips, num_frames=20, stride=1, fill="wrap", on_error="skip", batch_size=3
        )
    assert numbers(batch) == [[10 + k % 8 for k in range(20)], [1000 + k % 5 for k in range(20)]]


def test_pictures_wrap_too(tmp_path):
    write_folder(tmp_path / "frames", pictures(5, "{:03}.jpg"))
    clips = [Clip(tmp_path / "frames", frame_rate=FPS), next((tmp_path / "frames").iterdir())]
    for step in ({"stride": 2}, {"fps": FPS / 2}):
        (batch,) = on_cpu(clips, num_frames=4, fill="wrap", batch_size=2, **step)
        assert frames_of(batch) == [[0, 2, 4, 1], [0] * 4]
        assert np.diff(numbers(batch)).tolist() == [[2, 2, -3], [0, 0, 0]]


def test_chunks_of_a_wrapped_window_join_up(barcodes):
    options = {"num_frames": 7, "stride": 3, "fill": "wrap", "chunk_frames": 3, "batch_size": 1}
    chunks = [numbers(batch)[0] for batch in on_cpu([Clip(barcodes(), 1.0, 1.8)], **options)]
    assert chunks == [[10, 13, 16], [11, 14, 17], [12]]


def test_a_start_reads_no_index_for_a_window(barcodes, tmp_path, record_reads):
    clips = [Clip(barcodes(), 1.05, 1.75), barcodes()]
    len(loader_of(clips, tmp_path))
    for step in ({"stride": 3}, {"fps": FPS / 3}):
        assert loader_of(clips, tmp_path, num_frames=5, **step).describe().frames == 3 + 5
    assert not record_reads


def test_a_stride_needs_a_proxy_that_has_dropped_no_frame(barcodes, tmp_path):
    clips, window = ClipSet([Clip(barcodes(frames=24), 0.4, 2.2)]), {"num_frames": 4, "stride": 4}
    whole = clips.cache(tmp_path / "whole", short_side=64, fps=FPS)
    for _ in range(2):  # The second time, its index comes from the disk.
        assert [numbers(batch) for batch in on_cpu(whole, **window)] == [[[6, 10, 14, 18]]]
    thinned = clips.cache(tmp_path / "thinned", short_side=64, fps=FPS / 2)
    released = ClipSet([ROOT / "tests/stored/format-1.cache/a.mp4"])
    for proxies in (thinned, thinned.cache(tmp_path / "again", fps=FPS / 2), released):
        with pytest.raises(
            ClipError, match=r"stride=4 counts every frame .* Give fps in its place"
        ):
            len(on_cpu(proxies, **window))

    (batch,) = on_cpu(thinned, num_frames=4, fps=FPS / 4, views=3)
    assert numbers(batch) == [list(range(start, start + 13, 4)) for start in (4, 6, 8)]
    with pytest.raises(ClipError, match="holds 5 frames a second, and fps=10 asks for more"):
        len(on_cpu(thinned, num_frames=4, fps=FPS, fill="wrap"))
    (batch,) = on_cpu(thinned, num_frames=2, choose_frames=lambda own, *_: [len(own) - 1, 1])
    assert numbers(batch) == [[20, 6]]


def backwards(times_s, view, rng):
    return (rng.integers(len(times_s)) - np.arange(3)) % len(times_s)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"num_frames": 3, "stride": 4, "temporal": "random"},
            [[[23, 27, 31], [33, 37, 41]], [[44, 48, 52], [21, 25, 29]]],
        ),
        (
            {"num_frames": 3, "fps": 4, "temporal": "random"},
            [[[24, 26, 29], [35, 37, 40]], [[47, 49, 52], [22, 24, 27]]],
        ),
        (
            {"fps": 0.5, "fps_jitter": True},
            [[[19, 39, 59], [7, 27, 47]], [[10, 30, 50], [14, 34, 54]]],
        ),
        (
            {"num_frames": 3, "choose_frames": backwards},
            [[[26, 25, 24], [38, 37, 36]], [[51, 50, 49], [24, 23, 22]]],
        ),
    ],
)
def test_what_a_seed_draws_stays_and_is_resumed(barcodes, options, expected):
    loader = on_cpu([barcodes()] * 2, views=2, size=16, seed=3, **options)
    loader.set_epoch(1)
    resumed, batches = pickle.loads(pickle.dumps(loader)), iter(loader)
    first = frames_of(next(batches))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    loader.close()
    assert [first, *map(frames_of, resumed)] == expected


def test_a_state_knows_how_the_frames_were_chosen(barcodes):
    state = on_cpu([barcodes()], num_frames=3, stride=4).state_dict()
    with pytest.raises(ValueError, match=r": num_frames was 3 and is 5; stride was 4 and is 2\."):
        on_cpu([barcodes()], num_frames=5, stride=2).load_state_dict(state)
    with pytest.raises(ValueError, match="choose_frames was unset and is 'a function'"):
        on_cpu([barcodes()], num_frames=3, choose_frames=backwards).load_state_dict(state)


def test_a_function_gets_its_own_copy_of_the_times_and_the_view(barcodes):
    seen = []

    def choose(times_s, view, rng):
        seen.append((view, times_s.round(3).tolist()))
        times_s[:] = 0
        return torch.tensor([2, view])

    clips = [Clip(barcodes(), 1.0, 1.3)]
    (batch,) = on_cpu(clips, num_frames=2, choose_frames=choose, views=(2, 2), size=16)
    assert frames_of(batch) == [[12, 10]] * 2 + [[12, 11]] * 2
    assert sorted(seen) == [(view, [1.0, 1.1, 1.2]) for view in (0, 0, 1, 1)]


@pytest.mark.parametrize(
    ("answer", "saying"),
    [
        ([0], "1 of them"),
        ([0, 1, 2], "3 of them"),
        ([0, 3], "3 among them"),
        ([-1, 0], "-1 among them"),
        ([0, 2**70], "among them"),
        (np.linspace(0, 2, 2), "0.0 among them.* round"),
        ([True, False], "True among them"),
        ([[0, 1]], r"\[0, 1\] among them.* flat"),
        (None, "None. Return a list"),
        ("01", "'01'. Return a list"),
    ],
)
def test_a_wrong_answer_names_the_clip_and_is_not_skipped(barcodes, answer, saying):
    clips = [Clip(barcodes(), 1.0, 1.3)]
    loader = on_cpu(clips, num_frames=2, choose_frames=lambda *_: answer, on_error="skip")
    start = rf"choose_frames must return num_frames=2 .* 0 to 2 .*{barcodes().name} \[1 s to 1.3 s"
    with pytest.raises(ValueError, match=f"{start}.*{saying}"):
        list(loader)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "error", [FileNotFoundError(errno.ENOENT, "mine"), ClipError(Clip("a"), "b"), StopIteration()]
)
def test_a_function_that_raises_is_not_taken_for_a_bad_clip(barcodes, error, workers):
    def choose(times_s, view, rng):
        raise error

    options = {"on_error": "skip", "max_error_share": 1, "num_workers": workers}
    with pytest.raises(RuntimeError, match=f"choose_frames raised .*{barcodes().name}") as caught:
        list(on_cpu([barcodes()], num_frames=2, choose_frames=choose, **options))
    assert caught.value.__cause__ is error


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"stride": 2}, "stride needs num_frames"),
        ({"choose_frames": backwards}, "choose_frames needs num_frames"),
        ({"num_frames": 2, "stride": 0}, "stride must be an integer of at least 1"),
        ({"num_frames": 2, "stride": 1.5}, "stride must be an integer"),
        ({"num_frames": 2, "fps": 2, "choose_frames": backwards}, "fps and choose_frames both"),
        ({"num_frames": 2, "choose_frames": [0, 1]}, "choose_frames must be a function"),
        ({"num_frames": 2, "choose_frames": backwards, "temporal": "random"}, "its own rng"),
        ({"num_frames": 2, "fill": "wrap"}, "fill='wrap' applies only to a window"),
        ({"num_frames": 2, "stride": 2, "fill": "loop"}, "fill must be one of"),
        ({"num_frames": 2, "stride": 2, "fps_jitter": True}, "fps_jitter shifts the times of fps"),
        ({"fps": 2, "fps_jitter": 0.5}, "fps_jitter must be"),
    ],
)
def test_contradictions_raise_at_construction(options, saying):
    with pytest.raises(ValueError, match=saying):
        VideoLoader(["absent.mp4"], **options)


def test_the_commands_have_the_flags(barcodes, tmp_path):
    video, picture = shutil.copy(barcodes(), tmp_path), tmp_path / "batch.png"
    flags = ["--num-frames", 7, "--stride", 20, "-o", picture]
    assert "[1, 7, 3, 128, 171], 57% of its frames padding" in succeed("preview", video, *flags)
    assert " 0% of its frames padding" in succeed("preview", video, *flags, "--fill", "wrap")
    refuse("preview", video, *flags, "--fps-jitter", saying="--fps-jitter shifts .* of --fps")
