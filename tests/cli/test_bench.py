"""``gpuload bench`` runs, and its advice follows the costs. No test here depends on a speed."""

import re
import shutil
from functools import partial

import pytest
import torch
from helpers.cli import refuse, run, succeed
from helpers.paths import CORPUS
from helpers.videos import remux, ruin

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.cli.commands import bench
from gpuload.measure import peer
from gpuload.measure.advice import advise, stage_seconds
from gpuload.measure.job import Job
from gpuload.measure.leads import confirmed_lead
from gpuload.measure.stages import Costs, costs

WRAPPED = {"fps": None, "num_frames": 20, "stride": 5, "fill": "wrap"}


def job_of(clips, **options):
    defaults = {"fps": 5, "batch_size": 2, "num_workers": 2, "dtype": torch.uint8, "device": "cpu"}
    return Job.plan(clips, **defaults | options)


@pytest.mark.needs("decord")
def test_it_times_each_backend_and_names_a_bottleneck(barcodes):
    text = succeed("bench", barcodes(), "--size", "64", "--device", "cpu")
    for name in ("gpuload, auto", "gpuload, decord", "gpuload, pyav", r"DataLoader \+ decord"):
        assert re.search(rf"{name} +[\d,]+ frames/s", text)
    assert "gpuload, dali cannot run" in text
    assert "right frames" not in text
    assert re.search(r"Bottleneck: (disk|decode|resize|transfer)\nWould help most: \w", text)


@pytest.mark.needs("decord")
def test_it_says_where_plain_decord_is_wrong():
    text = succeed("bench", CORPUS / "h264_open_gop.mp4", "--fps", "3", "--clips", "1")
    assert re.search("gpuload, decord cannot run: .*open GOPs", text)
    text = succeed("bench", CORPUS / "h264_cut_editlist.mp4", "--clips", "1")
    assert re.search(r"DataLoader \+ decord (does not give the right frames|cannot run)", text)


def test_a_broken_file_is_one_line():
    refuse("bench", CORPUS / "broken_text.mp4", saying="broken_text.mp4")


def test_broken_files_are_named_and_the_rest_are_timed(barcodes, tmp_path):
    shutil.copy(barcodes(), tmp_path / "good.mp4")
    shutil.copy(CORPUS / "broken_text.mp4", tmp_path)
    shutil.copy(CORPUS / "broken_truncated.mkv", tmp_path)
    remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin)
    result = run("bench", tmp_path, "--size", "32", "--clips", "4", "--device", "cpu")
    assert (result.exit_code, result.stdout[:17]) == (0, "1 clip, 48 frames")
    left_out = re.findall(r"Leaving out .*/(\w+)\.m\w+ ", result.stderr)
    assert left_out == ["broken_text", "broken_truncated", "ruined"]


@pytest.mark.needs("decord")
def test_a_backend_that_refuses_many_files_gives_its_reason(tmp_path):
    for number in range(23):
        shutil.copy(CORPUS / "h264_open_gop.mp4", tmp_path / f"{number}.mp4")
    text = succeed("bench", tmp_path, "--num-frames", 1, "--size", 16, "--clips", 23)
    assert re.search(r"decord cannot run: decord does not .*open GOPs.* at .*\.mp4\.\n", text)
    assert "others" not in text


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("a.mp4: is empty.\n21 more cannot be loaded:\n  and 1 others", "a.mp4: is empty."),
        (
            "Caught it.\nOriginal Traceback (most recent call last):\n  File 'a.py'\n    read()\n"
            "OSError: no frame\nStack trace:\n  [bt] (0)",
            "OSError: no frame",
        ),
        ("", "RuntimeError('')"),
    ],
)
def test_an_error_is_cut_to_the_line_that_says_why(message, line):
    assert peer.in_one_line(RuntimeError(message)) == line


def test_the_costs_count_the_packets_of_the_cut(barcodes):
    spent = costs(job_of([Clip(barcodes("vp9"), 1.4, 1.7)]), torch.device("cpu"))
    assert spent.packets == 5  # From the keyframe, 12, to 16.
    assert min(spent.disk_s, spent.decode_s, spent.resize_s, spent.transfer_s) > 0


def test_threads_share_decoding_but_not_the_disk():
    seconds = stage_seconds(Costs(2, 8, 4, 1, 0, cold=True), threads=8)
    assert seconds == {"disk": 2, "decode": 1, "resize": 0.5, "transfer": 1}


@pytest.mark.parametrize(
    ("bottleneck", "options", "pyav", "cores", "advice"),
    [
        ("decode", {"size": 32}, 1, 2, "short_side=32, fps=5"),
        ("decode", {"size": 32, **WRAPPED}, 1, 2, "fps=2 in place of stride"),
        ("disk", {"size": 32}, 1, 2, "cache"),
        ("disk", {}, 2, 8, "a faster disk"),
        ("decode", {}, 1.4, 2, "backend='pyav', which is 1.4 times"),
        ("decode", {}, 1.4, 8, "num_workers=8"),
        ("decode", {}, 1.05, 2, "a lower fps"),
        ("resize", {}, 1, 2, "only cropped"),
        ("transfer", {"dtype": torch.float32}, 2, 8, "torch.uint8"),
        ("transfer", {}, 2, 8, "a smaller size"),
    ],
)
def test_the_advice(barcodes, bottleneck, options, pyav, cores, advice):
    job = job_of([barcodes()], **options)
    spent = Costs(1, 1, 1, 1, packets=job.frames, cold=True)
    assert advice in advise(bottleneck, job, spent, {"auto": 1, "pyav": pyav}, "auto", cores)


@pytest.mark.parametrize(
    ("ratios", "lead"),
    [
        ([1.5, 1.25, 1.5, 2], (1.5, 1.25, 2)),
        ([1.0], None),
        ([2, 0.9], None),
        ([2, 2, 2, 1], None),
        ([1.5, 1.1, 1.1, 1.1], None),
    ],
)
def test_a_lead_must_be_large_and_there_in_every_round(ratios, lead):
    first, *later = ratios
    assert confirmed_lead(first, partial(later.pop, 0), lambda: 1) == lead
    assert not later


@pytest.mark.needs("decord")
@pytest.mark.parametrize(("pyav_s", "is_advised"), [([1, 1, 1, 1], True), ([1, 2], False)])
def test_it_names_the_option_only_if_pyav_stays_ahead(barcodes, monkeypatch, pyav_s, is_advised):
    def seconds(loader):
        is_pyav = isinstance(loader, VideoLoader) and "pyav" in loader.describe().backends
        return next(clock) if is_pyav else 2

    clock = iter(pyav_s)
    monkeypatch.setattr(bench, "_seconds", seconds)
    text = succeed("bench", barcodes(), "--size", "32", "--device", "cpu", "--clips", "1")
    assert ("--backend pyav: on these files it is 2.0 times as fast" in text) == is_advised
    assert ("backend='pyav'" in text) == is_advised


def test_a_proxy_is_not_advised_to_be_cached(barcodes, tmp_path):
    job = job_of(ClipSet([barcodes()]).cache(tmp_path / "cache"), size=16)
    assert "cache" not in advise(
        "decode", job, Costs(1, 1, 1, 1, 999, True), {"auto": 1}, "auto", 2
    )


@pytest.mark.needs("decord")
@pytest.mark.parametrize("fill", ["mask", "wrap"])
def test_the_peer_fills_a_window_as_we_do(barcodes, fill):
    job = job_of([barcodes()], **WRAPPED | {"fill": fill, "num_workers": 0})
    loader = peer.PeerLoader(peer.DecordReader(keep_open=False), job)
    assert peer.mismatch(loader, job.loader(backend="decord"), 0) is None


def test_a_peer_one_frame_late_is_caught(barcodes):
    right, late = (VideoLoader([Clip(barcodes(), s, s + 0.3)], device="cpu") for s in (0.0, 0.1))
    assert peer.mismatch(right, right, 1.0) is None
    assert "a frame differs" in peer.mismatch(late, right, 1.0)


@pytest.mark.needs("decord")
@pytest.mark.parametrize("shared_memory", [True, False])
def test_the_peer_gives_our_batches_in_every_epoch(barcodes, monkeypatch, shared_memory):
    monkeypatch.setattr(peer, "has_shared_memory", lambda: shared_memory)
    clips = [Clip(barcodes(), n / 2, n / 2 + 2 / (n + 1)) for n in range(5)]
    job = job_of(clips, short_side=96, size=64, crop="random", flip=0.5)
    loader = peer.PeerLoader(peer.DecordReader(keep_open=True), job)
    for _ in range(2):
        assert peer.mismatch(loader, job.loader(backend="decord"), 0) is None
