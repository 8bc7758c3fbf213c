"""Bad input gives an error that names the file or option, and says what to do."""

import os
import pickle
import shutil

import pytest
import torch
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "opencv"}, "backend must be one of 'auto', 'dali', 'nvdec', 'decord', 'pyav'"),
        ({"backend": ()}, "backend must be a name, or a sequence"),
        ({"backend": ("pyav", "auto")}, "backend must be .* at most once"),
        ({"backend": ["pyav", "pyav"]}, "backend must be .* at most once"),
        ({"backend": {"pyav"}}, "backend must be a name, or a sequence"),
        ({"backend": None}, "backend must be"),
        ({"size": 8, "crop": "middle"}, "'center', 'random', 'random_resized', 'multi_scale'"),
        ({"temporal": "start"}, "temporal must be one of 'center', 'random'"),
        ({"overlong": "drop"}, "overlong must be one of 'subsample', 'crop', 'error'"),
        ({"dtype": torch.int32}, "dtype must be one of torch.uint8, torch.float16"),
        ({"fps": 0}, "fps must be a number above 0"),
        ({"fps": float("inf")}, "fps must be"),
        ({"num_frames": 2.5}, "num_frames must be an integer of at least 1"),
        ({"max_frames": 0}, "max_frames must be"),
        ({"size": (1, 2, 3)}, "size must be"),
        ({"size": "22"}, "size must be"),
        ({"short_side": -1}, "short_side must be"),
        ({"flip": 2}, "flip must be a probability"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"shuffle": "yes"}, "shuffle must be"),
        ({"seed": -1}, "seed must be"),
        ({"num_workers": -1}, "num_workers must be"),
        ({"prefetch": -1}, "prefetch must be"),
        ({"transform": 3}, "transform must be"),
        ({"device": "gpu"}, "device must be 'cpu', 'cuda'"),
        ({"dtype": torch.float32, "mean": (123, 116, 103)}, "mean must be .* 0 to 1 scale"),
        ({"dtype": torch.float32, "std": 0}, "std must be"),
        ({"fps": 8, "stride": 4}, "fps and stride"),
        ({"num_frames": 8, "max_frames": 4}, "more than max_frames"),
        ({"crop": "random"}, "needs a size"),
        ({"short_side": 100, "size": 224}, "does not fit"),
        ({"size": 8, "crop_scale": (0.5, 1.0)}, "only to crop='random_resized'"),
        ({"mean": 0.5}, "need a float dtype"),
        ({"dtype": torch.float32, "std": (58, 57, 57)}, "std must be .* 0 to 1 scale"),
        ({"on_error": "ignore"}, "on_error must be one of 'raise', 'skip'"),
        ({"on_error": "skip", "max_error_share": 5}, "max_error_share must be from 0 to 1"),
        ({"max_error_share": 0.5}, "only to on_error='skip'"),
        ({"index_dir": True}, "index_dir must be"),
        ({"max_frame_pixels": 0}, "max_frame_pixels must be"),
        ({"max_batch_bytes": 1.5}, "max_batch_bytes must be"),
        ({"frame_budget": 0}, "frame_budget must be an integer of at least 1"),
        ({"frame_budget": 4, "num_frames": 5}, "num_frames=5 is more than .* frame_budget"),
        ({"frame_budget": 4, "pad_to_multiple_of": 8}, "cannot hold one clip"),
        ({"frame_budget": 9, "batch_size": 2, "drop_last": True}, "no frame_budget"),
        ({"rank": 2, "world_size": 2}, "rank must be from 0 to 1"),
        ({"rank": -1, "world_size": 2}, "rank must be"),
        ({"rank": 0}, "both rank and world_size"),
        ({"drop_last": True}, "needs a batch_size"),
    ],
    ids=str,
)
def test_a_wrong_option_raises_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        VideoLoader(["never opened.mp4"], **options)


def test_clips_must_be_a_sequence_with_something_in_it():
    with pytest.raises(TypeError, match="from_folder"):
        VideoLoader("videos/")
    with pytest.raises(ValueError, match="empty"):
        VideoLoader([])


def test_a_missing_file_is_reported_at_first_use(case, tmp_path):
    clip = Clip(tmp_path / "gone.mp4", 1, 2)
    loader = case.loader([case.video(), clip])
    with pytest.raises(ClipError, match=r"gone\.mp4 \[1 s to 2 s\]: no such file") as caught:
        len(loader)
    assert caught.value.clip == clip
    assert pickle.loads(pickle.dumps(caught.value)).reason == caught.value.reason


def test_all_unreadable_files_are_reported_together(tmp_path):
    (tmp_path / "text.mp4").write_text("<html>Not found</html>")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "folder.mp4").mkdir()
    with pytest.raises(ClipError) as caught:
        iter(VideoLoader(sorted(tmp_path.iterdir())))
    for line in ("empty.mp4.*is empty", "folder.mp4.*is a directory", "text.mp4.*not a video"):
        caught.match(line)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    with pytest.raises(ClipError, match="not a regular file"):
        len(VideoLoader([tmp_path / "pipe.mp4"]))


def test_a_span_past_the_end_suggests_the_usual_cause(barcodes):
    with pytest.raises(ClipError, match=r"past the end .*6\.00 s.* seconds, not frames"):
        len(VideoLoader([Clip(barcodes(), 30, 40)]))


def test_a_picture_too_narrow_for_the_crop_is_named(barcodes):
    with pytest.raises(ClipError, match=r"does not cover size=\(100, 200\)"):
        len(VideoLoader([barcodes()], short_side=100, size=(100, 200)))


def test_a_file_that_changes_after_indexing_is_refused(case, tmp_path):
    path = shutil.copy(case.video(), tmp_path / "a.mp4")
    loader = case.loader([path])
    len(loader)
    shutil.copy(case.video(first=1000, frames=30), path)
    with pytest.raises(ClipError, match="changed after it was indexed"):
        list(loader)


def test_a_frame_that_fails_is_never_replaced(case, tmp_path):
    path = case.ruined(tmp_path / "ruined.mp4")
    good, bad = Clip(path, 3.6, 4.0), Clip(path, 1.2, 3.0)
    with pytest.raises(ClipError) as caught:
        case.batch([good, bad, good])
    assert caught.value.clip == bad
    assert "\n" not in str(caught.value)
    assert numbers(case.batch([good])) == [[36, 37, 38, 39]]
