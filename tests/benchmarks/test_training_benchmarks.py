"""The benchmarks of training run, and compare like with like. Nothing is timed here."""

from importlib import import_module

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers.paths import ROOT

from gpuload._common.encode import write_video


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)


def test_a_long_clips_class_shows_in_two_frames_which_its_views_hold(tmp_path):
    long_clips = import_module("long_clips")
    clips = long_clips.write_clips(tmp_path, 4, 24)
    for options in ({}, {"num_frames": 8, "views": 3}):
        (batch,) = long_clips.load(clips, device="cpu", **options)
        colour = batch.video.amax(2) - batch.video.amin(2)
        assert (colour.amax((2, 3)) > 100).view(4, 24).sum(1).tolist() == [2] * 4


@pytest.mark.slow
def test_the_long_clips_benchmark_reports_every_way():
    flags = "--seeds=1 --clips=4 --chunks=2 --steps=2"
    result = CliRunner().invoke(import_module("long_clips").main, flags, catch_exceptions=False)
    assert result.stdout.splitlines()[-1].count("%") == 5


def test_a_step_is_counted_and_timed():
    model_steps, case = import_module("model_steps"), "8 rows of 16 frames"
    assert 20 < model_steps.operators_a_frame(case, 16) < 120
    assert model_steps.step_ms(case, 16) > 0


@pytest.mark.slow
def test_the_peak_of_an_epoch_holds_its_batch(tmp_path):
    clip = np.zeros((64, 256, 256, 3), np.uint8)
    write_video(tmp_path / "a.mp4", clip, fps=8)
    peak = import_module("training_memory").in_new_process(tmp_path / "a.mp4", 64, 64, None)
    assert 4 * clip.nbytes < peak < 20 * clip.nbytes
