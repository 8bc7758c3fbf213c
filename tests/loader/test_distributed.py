"""Real training frameworks and real processes, and the examples."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from helpers.paths import ROOT
from helpers.programs import PROGRAMS, TORCHRUN
from programs import ranks, trainer

EXAMPLES = ROOT / "examples"

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::lightning")]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return python


@pytest.mark.parametrize("mode", ["ddp", "accelerate"])
def test_two_ranks_get_the_gradients_of_one_process(barcodes, tmp_path, run, mode):
    run(*TORCHRUN, PROGRAMS / "ranks.py", mode, barcodes())
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    for name, lengths in [("all", ranks.LENGTHS), ("lone", [2])]:
        alone = ranks.epoch_gradients(ranks.make_model(), ranks.make_loader(barcodes(), lengths))
        assert any(gradient.any() for gradient in alone["gradients"])
        torch.testing.assert_close(first[name]["gradients"], alone["gradients"])
        torch.testing.assert_close(second[name]["gradients"], alone["gradients"])
    assert len(first["all"]["indices"]) == len(second["all"]["indices"])
    batches = first["all"]["indices"] + second["all"]["indices"]
    assert sorted(n for batch in batches for n in batch) == list(range(7))
    assert sorted(first["lone"]["indices"] + second["lone"]["indices"]) == [[-1], [0]]
    assert "first used as rank 0 of 1, and this process is now rank 1 of 2" in second["too early"]


def test_accelerate_saves_and_restores_the_loader(barcodes, tmp_path):
    from accelerate import Accelerator

    def registered():
        accelerator, loader = Accelerator(cpu=True), ranks.make_loader(barcodes())
        accelerator.register_for_checkpointing(loader)
        return accelerator, loader

    accelerator, loader = registered()
    batches = iter(loader)
    next(batches)
    accelerator.save_state(tmp_path)
    accelerator, restored = registered()
    accelerator.load_state(tmp_path)
    assert [b.indices.tolist() for b in restored] == [b.indices.tolist() for b in batches] != []


def test_lightning_fits_validates_and_resumes_from_every_checkpoint(barcodes, tmp_path):
    fitted, whole = trainer.fit(barcodes(), tmp_path / "whole")
    assert not [t for t in threading.enumerate() if t.name.startswith("gpuload")]
    plain = trainer.make_loader(barcodes(), shuffle=True, crop="random")
    steps = len(plain)
    assert whole.trained == [
        [epoch, batch.indices.tolist(), int(batch.video.sum())]
        for epoch in range(3)
        for batch in plain
    ]
    (metrics,) = fitted.validate(whole, trainer.make_loader(barcodes()), verbose=False)
    assert metrics["label"] == pytest.approx(10 / 11)

    done = {f"step={step}": step for step in range(1, 2 * steps + 2)}
    for name, step in (done | {"epoch=0": steps, "epoch=1": 2 * steps}).items():
        _, resumed = trainer.fit(barcodes(), tmp_path / name, tmp_path / "whole" / f"{name}.ckpt")
        assert resumed.trained == whole.trained[step:], name


def test_lightning_shares_out_and_resumes_under_ddp(barcodes, tmp_path, run):
    run(*TORCHRUN, PROGRAMS / "trainer.py", barcodes())
    notes = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for epoch in range(3):
        seen = [n for own in notes for e, batch, _ in own["whole"] if e == epoch for n in batch]
        assert sorted(seen) == list(range(11))
    assert sorted(notes[0]["validated"] + notes[1]["validated"]) == list(range(11))
    for own in notes:
        assert own["resumed"] == own["whole"][3:] != []


@pytest.fixture
def folder(barcodes, tmp_path):
    for name in ("a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "b/3"):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(barcodes(), tmp_path / "videos" / f"{name}.mp4")
    return tmp_path / "videos"


def test_the_plain_example_trains_and_then_has_nothing_left(folder, run):
    assert "4 batches, 14 clips, 672 frames" in run(EXAMPLES / "plain_loop.py", folder)
    assert "0 batches, 0 clips" in run(EXAMPLES / "plain_loop.py", folder)


def test_the_torchrun_example_counts_each_clip_once(folder, run):
    assert re.search(
        r"\d of 7 training clips", run(*TORCHRUN, EXAMPLES / "torchrun_ddp.py", folder)
    )


def test_the_features_example_encodes_what_is_new_and_learns(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(folder)])
    stored = tmp_path / "features" / "a" / "1.mp4.npy"
    stored.parent.mkdir(parents=True)
    np.save(stored, np.zeros((1, 192), np.float16))
    torch.manual_seed(0)
    runpy.run_path(str(EXAMPLES / "next_frame.py"))
    printed = capsys.readouterr().out
    assert "Encoded 6 of 7 videos" in printed
    assert np.load(stored.with_name("2.mp4.npy")).shape == (48, 192)
    assert not list(tmp_path.glob("features/*partial*"))
    first, *_, last = map(float, re.findall(r"error (\S+)", printed))
    assert last < first / 2


def test_the_lightning_example(folder, run):
    assert re.search("accuracy (43|57)%", run(EXAMPLES / "lightning_fit.py", folder, folder))
