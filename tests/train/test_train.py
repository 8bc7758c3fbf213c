import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers.cli import refuse, run, succeed
from helpers.paths import CORPUS, STORED
from helpers.programs import PROGRAMS, TORCHRUN
from helpers.videos import remux, ruin, write_barcodes
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.train import checkpoint
from gpuload.train.scoring import evaluate, mean_average_precision
from gpuload.train.trainer import Trainer

STORED_CHECKPOINT = STORED / "format-1.checkpoint.pt"
SMALL = [
    *("--size", 16, "--crop", "random", "--flip", 0.5, "--max-frames", 4, "--device", "cpu"),
    *("--glimpse-size", 2, "--scales", 2, "--hidden-size", 8, "--batch-size", 2, "--epochs", 2),
]
"""With the 7 training clips of `videos`, that is 4 steps an epoch."""
CHUNKS = ["--fps", 10, "--max-frames", 10, "--chunk-frames", 2]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    for n in range(8):
        (folder := root / ("cat", "dog", "émeu")[n % 3]).mkdir(exist_ok=True)
        write_barcodes(folder / f"{n}.mp4", "h264", first=9 * n, frames=3 + n, height=48, width=64)
    return root


@pytest.fixture(autouse=True)
def videos(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sorted(shutil.copytree(originals, Path("videos")).glob("*/*"))


def train(*flags, source="videos", output="run"):
    return ["train", source, *SMALL, "-o", output, *flags]


def load(folder="run"):
    return torch.load(Path(folder) / "checkpoint.pt", weights_only=True)


def assert_same(first, second):
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)
    assert first["history"] == second["history"]


def manifest(name, videos, label):
    ClipSet(Clip(path, label=label(n)) for n, path in enumerate(videos)).save(name)
    return name


def predictions(saved, clips):
    """As docs/reference/commands.md shows."""
    model = RecurrentAttention(**saved["model_options"]).eval()
    model.load_state_dict(saved["model"])
    (batch,) = VideoLoader(clips, **saved["loader_options"] | {"batch_size": 99}, device="cpu")
    return model(batch.video, batch.mask, batch.sizes).logits, batch.labels


def after_step(monkeypatch, step, action):
    take_step = Trainer._take_step

    def then(self, batch):
        loss = take_step(self, batch)
        if self.steps_taken == step:
            action()
        return loss

    monkeypatch.setattr(Trainer, "_take_step", then)


def test_a_run_reports_and_its_checkpoint_rebuilds_the_model():
    text = succeed(*train("--validation-share", 0.4))
    assert "Training on 5 clips and validating on 3" in text
    assert re.search(r"Epoch 2/2: loss .* accuracy [\d.]+% of 3; .* waiting for data \d+%", text)
    saved = load()
    assert (saved["format_version"], saved["classes"]) == (1, {0: "cat", 1: "dog", 2: "émeu"})
    logits, labels = predictions(saved, ClipSet.from_folder("videos").split(0.4)[1])
    right = (logits.argmax(1) == labels).sum().item()
    assert saved["history"][1]["validation"] == {"label": {"accuracy": right / 3, "clips": 3}}
    with Image.open("run/glimpses.png") as picture:
        assert picture.height > 128


@pytest.mark.slow
def test_it_learns_from_still_pictures_of_many_shapes():
    for name in ("red", "green", "blue"):
        Path("stills", name).mkdir(parents=True)
        Image.new("RGB", (30, 8 * len(name)), name).save(f"stills/{name}/1.png")
    flags = ["--images", "--size", "whole", "--crop", "center", "--batch-size", 3, "--epochs", 15]
    succeed(*train(*flags, "--learning-rate", 0.05, "--validation-share", 0, source="stills"))
    logits, _ = predictions(load(), ClipSet.from_folder("stills", images=True))
    assert logits.argmax(1).tolist() == [0, 1, 2]
    assert Path("run/glimpses.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [[], ["--validation-share", 0, "--autocast", "--glimpses", 2, "--frame-budget", 6]]
)
def test_a_run_that_is_stopped_at_every_step_equals_an_unbroken_one(flags):
    succeed(*train(*flags, output="whole"))
    steps = load("whole")["resume"]["step"]
    for step in range(1, steps + 1):
        text = succeed(
            *train(*flags, "--resume", "--stop-after-steps", 1, "--num-workers", step % 3)
        )
        assert load()["resume"]["step"] == step
        assert ("Done" in text) == (step == steps)
    assert_same(load(), load("whole"))
    assert "Done" in succeed(*train(*flags, "--resume"))
    assert_same(load(), load("whole"))


@pytest.mark.slow
def test_a_run_in_chunks_resumes_exactly_in_the_middle_of_a_clip():
    flags = [*CHUNKS, "--batch-size", 3, "--validation-share", 0.4]
    succeed(*train(*flags, output="whole"))
    succeed(*train(*flags, "--stop-after-steps", 1))
    assert load()["resume"]["ranks"][0]["state"].shape == (3, 2 + 8)
    while "Done" not in succeed(*train(*flags, "--resume", "--stop-after-steps", 4)):
        pass
    assert_same(saved := load(), load("whole"))

    assert saved["loader_options"].pop("chunk_frames") == 2
    logits, labels = predictions(saved, ClipSet.from_folder("videos").split(0.4)[1])
    right = (logits.argmax(1) == labels).sum().item()
    assert saved["history"][1]["validation"] == {"label": {"accuracy": right / 3, "clips": 3}}


def test_chunks_are_scored_as_whole_clips_are(videos):
    clips = [Clip(path, label=[n % 2.0, n % 3 / 2 // 1, 1.0]) for n, path in enumerate(videos)]
    torch.manual_seed(0)
    model = RecurrentAttention(3, glimpse_size=8, scales=2, hidden_size=8)
    whole, chunks = (
        evaluate(model, VideoLoader(clips, size=16, batch_size=3, device="cpu", chunk_frames=n))
        for n in (None, 2)
    )
    assert chunks == whole


def test_chunks_take_whole_clips_and_leave_rows_idle():
    flags = ["--chunk-frames", 4, "--batch-size", 9, "--validation-share", 0, "--epochs", 1]
    succeed("train", "videos", "--size", 16, "--hidden-size", 4, "--fps", 10, "-o", "run", *flags)
    assert load()["loader_options"]["max_frames"] is None
    assert load()["model_options"]["memory_frames"] == 7  # The clips have 3 to 10 frames.
    assert 0.5 < load()["history"][0]["loss"] < 10
    assert Path("run/glimpses.png").exists()
    refuse(*train(*CHUNKS, "--epoch-size", 4), saying="--epoch-size cannot .* --chunk-frames 2")


def test_weights_and_views_are_for_training_alone():
    flags = ["--weights", "balanced", "--epoch-size", 4, "--views", 2, "--epochs", 1]
    assert "Epoch 1/1" in succeed(*train(*flags))
    assert load()["resume"]["step"] == 2
    released = torch.load(STORED_CHECKPOINT, weights_only=True)
    assert all(load()[x].keys() == released[x].keys() for x in ("loader_options", "model_options"))
    refuse(*train("--epochs", 1, "--resume"), saying="--views was 2 and is unset")


def test_the_learning_rate_rises_for_a_tenth_and_falls_to_zero_across_a_resume():
    rates = []

    def note(optimizer, *_):
        rates.append(optimizer.param_groups[0]["lr"])

    flags = train("--epochs", 5, "--learning-rate", 0.02, "--resume")
    with register_optimizer_step_pre_hook(note):
        succeed(*flags, "--stop-after-steps", 1)
        succeed(*flags)
    assert rates == pytest.approx([0.01, *(n / 1000 for n in range(19, 0, -1))])


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 2), (signal.SIGTERM, 4)])
def test_a_signal_loses_no_step(monkeypatch, number, step):
    succeed(*train(output="whole"))
    handler = signal.getsignal(number)
    after_step(monkeypatch, step, lambda: signal.raise_signal(number))
    assert run(*train()).exit_code == 128 + number
    assert signal.getsignal(number) is handler
    assert (load()["resume"]["step"], load()["history"]) == (step, [])
    shutil.move("videos", "moved")
    succeed(*train("--resume", source="moved"))
    assert_same(load(), load("whole"))


def test_after_a_crash_it_resumes_from_the_timed_checkpoint(monkeypatch):
    succeed(*train(output="whole"))
    with monkeypatch.context() as patch:
        after_step(patch, 3, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
        assert "Aborted" in run(*train("--save-every-s", 1e-9)).stderr
    assert load()["resume"]["step"] == 2
    succeed(*train("--resume"))
    assert_same(load(), load("whole"))


def test_a_clip_that_fails_part_way_loses_no_step(barcodes):
    remux(barcodes(), "videos/cat/bad.mp4", ruin)
    flags = ["--validation-share", 0, "--fps", 10, "--max-frames", 60, "--backend", "pyav"]
    refuse(*train(*flags), saying=r"bad\.mp4.*The run is saved.*--on-error skip")
    assert 0 < load()["resume"]["step"] < 5
    assert "Done" in succeed(*train(*flags, "--resume", "--on-error", "skip"))


def test_a_failed_write_keeps_the_old_checkpoint(monkeypatch):
    succeed(*train("--stop-after-steps", 1))

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    refuse(*train("--resume"), saying="No space.*checkpoint")
    assert load()["resume"]["step"] == 1
    assert not list(Path("run").glob("*.partial"))


def test_a_run_clears_what_killed_writes_have_left():
    Path("run").mkdir()
    for writer in ("", "checkpoint.pt.gpuload-0123456789abcdef-1-"):
        Path(f"run/.{writer}{'5a' * 16}.partial").write_bytes(b"PK")
    Path("run/notes.partial").write_text("mine")
    succeed(*train("--resume", "--stop-after-steps", 1))
    assert sorted(os.listdir("run")) == [".lock", "checkpoint.pt", "notes.partial"]


def test_another_run_never_touches_a_checkpoint(videos, barcodes):
    succeed(*train("--stop-after-steps", 1))
    before = Path("run/checkpoint.pt").read_bytes()
    refuse(*train(), saying="exists. Add --resume")
    with FileLock("run/.lock"):
        refuse(*train("--resume"), saying="Another run is using")
    refuse(
        *train("--resume", "--epochs", 3, "--fps", 2), saying="--fps was 4.0 and is 2.0; --epochs"
    )
    refuse(*train("--resume", "--hidden-size", 4), saying="--hidden-size was 8 and is 4")
    refuse(*train("--resume", "--chunk-frames", 2), saying="--chunk-frames was unset and is 2")
    refuse(*train("--resume", "--validation-share", 0), saying="training clips differ")
    shutil.copy(barcodes(), videos[0])
    refuse(*train("--resume"), saying="lengths")
    Path("videos/cat").rename("videos/cow")
    refuse(*train("--resume"), saying="classes differ")
    assert Path("run/checkpoint.pt").read_bytes() == before


def test_a_wrong_checkpoint_is_refused():
    Path("run").mkdir()
    path, whole = Path("run/checkpoint.pt"), STORED_CHECKPOINT.read_bytes()
    at = whole.index(
        checkpoint.load(STORED_CHECKPOINT)["model"]["_core.weight_ih"].numpy().tobytes()
    )
    for data in (b"", whole[:-100], whole[:at] + b"1234" + whole[at + 4 :]):
        path.write_bytes(data)
        refuse(*train("--resume"), saying="is damaged")
    for value, saying in [([1], "not from gpuload"), ({"format_version": 2}, "format 2.* Upgrade")]:
        torch.save(value, path)
        refuse(*train("--resume"), saying=saying)


@pytest.fixture
def stored_runs_videos():
    for name, video in [("a", "h264_plain.mp4"), ("b", "h264_gray.mp4")]:
        Path("two", name).mkdir(parents=True)
        shutil.copy(CORPUS / video, f"two/{name}/1.mp4")


@pytest.mark.usefixtures("stored_runs_videos")
def test_a_stored_run_in_chunks_still_resumes_with_its_state():
    Path("run").mkdir()
    shutil.copy(STORED / "format-1.chunks-checkpoint.pt", "run/checkpoint.pt")
    flags = [*CHUNKS, "--hidden-size", 2, "--scales", 1, "--validation-share", 0, "--resume"]
    assert "Resuming after step 2" in succeed(*train(*flags, source="two"))
    assert load()["history"][0]["loss"] == pytest.approx(7.160, abs=0.02)


@pytest.mark.usefixtures("stored_runs_videos")
def test_format_1_still_rebuilds_and_resumes():
    saved = torch.load(STORED_CHECKPOINT, weights_only=True)
    assert (saved["classes"], saved["resume"]["step"]) == ({0: "a", 1: "b"}, 3)
    logits, _ = predictions(saved, ClipSet.from_folder("two"))
    torch.testing.assert_close(logits, torch.tensor([[-0.449, 0.013]] * 2), atol=0.01, rtol=0)
    Path("run").mkdir()
    shutil.copy(STORED_CHECKPOINT, "run/checkpoint.pt")
    tiny = [
        "--hidden-size",
        2,
        "--scales",
        1,
        "--batch-size",
        1,
        "--fps",
        1,
        "--validation-share",
        0,
    ]
    assert "Resuming after step 3" in succeed(*train(*tiny, "--resume", source="two"))
    assert load()["history"][:1] == saved["history"]
    assert len(load()["history"]) == 2


def test_several_heads_and_multi_hot_labels(videos):
    def label(n):
        return {"verb": 7 if n == 0 else n % 2, "noun": n % 3 or -100, "tags": [n % 2.0, 1.0, 0.0]}

    clips = ClipSet(Clip(path, label=label(n)) for n, path in enumerate(videos))
    clips[:4].save("train.json")
    clips[4:].save("test.json")
    text = succeed(*train("--validation", "test.json", source="train.json"))
    assert re.search(r"noun accuracy \S+ of 3, tags mAP \S+ of 4, verb accuracy \S+ of 4", text)
    saved = load()
    assert saved["model_options"]["num_classes"] == {"verb": 8, "noun": 3, "tags": 3}
    logits, labels = predictions(saved, clips[4:])
    expected = mean_average_precision(logits["tags"], labels["tags"].bool())
    assert saved["history"][1]["validation"]["tags"]["mAP"] == expected


def test_mean_average_precision():
    logits = torch.tensor([[4.0, 3, 2, 1], [1, 1, 1, 1], [1, 2, 3, 4]]).T
    present = torch.tensor([[1, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]]).T.bool()
    assert mean_average_precision(logits, present) == pytest.approx(((1 + 2 / 3) / 2 + 1 / 4) / 2)


def test_validation_classes_agree_with_the_training_classes(videos):
    shutil.copytree("videos/dog", "test/dog")
    succeed(*train("--validation", "test"))
    logits, _ = predictions(saved := load(), ClipSet.from_folder("test"))
    dogs = (logits.argmax(1) == 1).sum().item()
    assert saved["history"][1]["validation"]["label"]["accuracy"] == dogs / 3
    Path("test/dog").rename("test/fox")
    refuse(*train("--validation", "test"), saying="validation set.*training set has no.*'fox'")


def test_an_error_in_the_validation_set_names_its_own_flags(videos):
    rows = [f"{path},{path.parent.name},{('a', 'b')[n % 2]}" for n, path in enumerate(videos)]
    Path("split.csv").write_text("\n".join(["path,label,split", *rows]))
    refuse(*train("--validation", "split.csv"), saying="validation set.* --validation-subset")
    Path("absent.csv").write_text("path,label\nabsent.mp4,cat")
    refuse(*train("--validation", "absent.csv"), saying="validation set.* --validation-root")


@pytest.mark.filterwarnings("default")
def test_one_file_may_hold_both_subsets(videos):
    rows = [
        f"{path},{path.parent.name},{'val' if n % 4 else 'train'}" for n, path in enumerate(videos)
    ]
    Path("all.csv").write_text("\n".join(["path,label,split", *rows, f"{videos[0]},cat,val"]))
    result = run(*train("--subset", "train", "--validation-subset", "val", source="all.csv"))
    assert "Training on 2 clips and validating on 7" in result.stdout
    assert "Warning: The training and validation clips share 1 video" in result.stderr


@pytest.mark.parametrize(
    ("label", "saying"),
    [
        (lambda n: None, "have no labels"),
        (lambda n: n / 2, "a float, and regression"),
        (lambda n: {"verb": n, "box": [0.5, 1.0]}, "box of 2 floats, and regression"),
        (lambda n: n - 3, "is not from 0 to"),
        (lambda n: 10**12, "is not from 0 to"),
        (lambda n: 5, "needs two classes"),
    ],
)
def test_labels_that_are_not_classes_are_refused(videos, label, saying):
    refuse(*train(source=manifest("clips.json", videos, label)), saying=saying)
    assert not Path("run").exists()


def test_the_run_is_kept_out_of_the_class_folders():
    shutil.copytree("videos", "others")
    refuse(*train(output="videos/run"), saying="taken for a class")
    refuse(*train("--validation", "others", output="others/runs/1"), saying="taken for a class")
    Path("link").symlink_to("videos")
    refuse(*train(output="link/run"), saying="taken for a class")
    assert not [*Path().glob("*/run*")]


def test_other_mistakes(videos):
    refuse(*train("--learning-rate", "inf"), saying="--learning-rate must be finite")
    refuse(*train("--validation", "videos", "--validation-share", 0.2), saying="not both")
    refuse(*train(source=manifest("one.json", videos[:1] * 2, int)), saying="2 videos or more")
    refuse(*train("--validation", videos[0]), saying="validation clips have no labels")
    refuse(*train("--learning-rate", 1e30), saying="not finite.*--learning-rate")


@pytest.mark.slow
def test_two_ranks_stop_together_resume_exactly_and_count_each_clip_once(videos, barcodes):
    # 5 clips in batches of 1 give one of the ranks a filler row, in training and in validation.
    for name, own in [("train.json", videos[:5]), ("test.json", videos[3:])]:
        manifest(name, own, lambda n: {"id": n % 2, "tags": [n % 2.0, 1.0]})
    flags = ["--validation", "test.json", "--batch-size", 1]
    whole, stopped = (train(*flags, source="train.json", output=o) for o in ("whole", "stopped"))
    remux(barcodes(), "videos/cat/bad.mp4", ruin)
    failing = train("--validation-share", 0, "--fps", 10, "--max-frames", 60, "--backend", "pyav")
    chunks = train(*flags, *CHUNKS, "--resume", source="train.json", output="chunks")
    in_chunks = [[*chunks, "-o", "all"], *[[*chunks, "--stop-after-steps", 1]] * 2]
    every = [whole, stopped, stopped, [*stopped, "--resume"], failing, *in_chunks]
    every += [[*chunks, "-o", "midway", "--stop-after-steps", 1], chunks]
    runs = [list(map(str, own)) for own in every]
    command = [sys.executable, *TORCHRUN, PROGRAMS / "train_ranks.py", json.dumps(runs)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr

    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert first == second
    assert re.fullmatch(r"None 130 .*Add --resume.* None .*bad\.mp4.*", " ".join(map(str, first)))
    assert set(re.findall(r"Warning: (?:Skipping )?(\w+ of rank \d)", result.stderr)) == {
        "Advice of rank 0",
        "Clip of rank 0",
        "Clip of rank 1",
    }
    assert result.stdout.count("Stopped after step 2 of 6") == 1
    assert_same(saved := load("stopped"), load("whole"))
    assert not torch.equal(*(rank["random"] for rank in saved["resume"]["ranks"]))
    logits, labels = predictions(saved, ClipSet.from_file("test.json"))
    assert saved["history"][1]["validation"] == {
        "id": {"accuracy": (logits["id"].argmax(1) == labels["id"]).sum().item() / 5, "clips": 5},
        "tags": {"mAP": mean_average_precision(logits["tags"], labels["tags"].bool()), "clips": 5},
    }
    refuse(*stopped, "--resume", saying="processes were 2 and are 1")

    assert not torch.equal(*(rank["state"] for rank in load("midway")["resume"]["ranks"]))
    assert_same(saved := load("chunks"), load("all"))
    assert saved["history"][1]["validation"]["id"]["clips"] == 5
