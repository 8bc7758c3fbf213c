"""The benchmark runs, and notices a contender with wrong frames. Nothing is timed here."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pytest
import torch
from helpers.paths import CORPUS, ROOT
from PIL import Image

from gpuload import Clip
from gpuload.measure.job import Job
from gpuload.measure.peer import PeerLoader, mismatch

BENCHMARKS = ROOT / "benchmarks"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


def throughput(data, *options):
    command = [
        sys.executable,
        BENCHMARKS / "throughput.py",
        "--rounds=1",
        "--tiny",
        f"--data={data}",
    ]
    text = subprocess.run([*command, *options], capture_output=True, text=True, timeout=600)
    assert text.returncode == 0, text.stderr
    return text.stdout, json.loads((data / "throughput.json").read_text())["workloads"]


@pytest.mark.needs("decord")
@pytest.mark.slow
def test_the_throughput_benchmark_runs(tmp_path):
    text, workloads = throughput(tmp_path, "hd-b", "--clips=2")
    from contenders import field

    contenders = field(Job({}, [], {}), tmp_path)
    for name, result in workloads["hd-b"].items():
        package = contenders[name].module.partition(".")[0]
        if find_spec(package) is None:
            assert f"- {name} cannot run: No module named '{package}'" in text
        elif contenders[name].on_gpu and not torch.cuda.is_available():
            assert f"- {name} cannot run: there is no CUDA GPU" in text
        else:  # Whatever is installed must run.
            assert (result["cannot_run"], result["wrong"]) == (None, False), name
            assert result["frames_per_s"][0] > 0
            assert f"| {name}" in text
    assert len(workloads["hd-b"]) == 12
    assert workloads["hd-b"]["DataLoader + decord"]["worst_difference"] < 1
    assert Image.open(tmp_path / "throughput.png").width == 750


@pytest.mark.needs("decord")
@pytest.mark.slow
def test_it_runs_on_a_folder_and_says_where_a_peer_is_wrong(tmp_path):
    (tmp_path / "own").mkdir()
    shutil.copy(CORPUS / "h264_cut_editlist.mp4", tmp_path / "own")
    _, workloads = throughput(tmp_path, "--clips=4", f"--videos={tmp_path / 'own'}")
    (results,) = workloads.values()
    assert results["DataLoader + decord"]["wrong"] or results["DataLoader + decord"]["cannot_run"]
    assert results["gpuload, decord (CPU default)"]["worst_difference"] < 1


@pytest.mark.needs("stand-in")
@pytest.mark.slow
def test_the_check_for_a_card_runs_on_the_stand_in(stand_in_folder, tmp_path):
    command = [sys.executable, BENCHMARKS / "card.py", "--tiny", f"--report={tmp_path / 'r.md'}"]
    environment = os.environ | {"LD_LIBRARY_PATH": str(stand_in_folder)}
    run = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    report = (tmp_path / "r.md").read_text()
    assert run.returncode == 0, report
    assert report.count(": done in") == 8
    assert "Nothing below is a figure of a GPU" in report
    assert report.count(" | 0 |") == 10  # Every kind's samples are PyAV's.
    assert "each clip came once" in report
    assert " passed" in report.partition("## tests")[2]


def test_a_step_of_the_check_is_asked_to_stop(monkeypatch):
    import card

    monkeypatch.setattr(card, "_STOPPING_S", 60)
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as process:
        card._stop(process)
        assert process.returncode == -signal.SIGTERM


@pytest.mark.needs("stand-in")
@pytest.mark.slow
def test_the_check_for_a_card_fails_without_a_driver(tmp_path):
    command = [sys.executable, BENCHMARKS / "card.py", "libraries", f"--report={tmp_path / 'r.md'}"]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 1
    assert "NVIDIA's driver is missing" in (tmp_path / "r.md").read_text()


def test_the_hosts_work_can_be_done_for_either_backend(tmp_path):
    import feeding

    job, *_ = feeding._jobs(feeding._workload(tiny=True), tmp_path)
    assert len({feeding._prepare(job, backend) for backend in feeding.BACKENDS}) == 1


def test_every_workload_is_what_its_name_says(tmp_path):
    from workloads import WORKLOADS

    indexes = {}
    for name in ("hd-p", "hevc", "short-files"):
        job = Job.plan(WORKLOADS[name].tiny().epoch(tmp_path, 2))
        indexes[name] = list(job.indexes.values())
    assert (indexes["hd-p"][0].stream.reorder_depth, indexes["hevc"][0].stream.codec) == (0, "hevc")
    assert [len(index.times_s) for index in indexes["short-files"]] == [8, 12]


@pytest.mark.needs("decord")
def test_a_rounded_box_has_an_answer_of_its_own_that_a_late_frame_fails(tmp_path):
    from contenders import ROUNDED_BOXES
    from peers import read_box_with_decord
    from workloads import KINETICS

    options = KINETICS.loading | {"batch_size": 2, "num_workers": 0, "device": "cpu"}
    job = Job.plan(KINETICS.tiny().epoch(tmp_path, 2), **options)
    assert [set(np.diff(row.frames)) for row in job.rows] == [{4}, {4}]
    assert job.rows[0].box != job.rows[1].box
    answer, tolerance = list(ROUNDED_BOXES.ways[""](job)), ROUNDED_BOXES.tolerance_on(job)
    late = replace(job, rows=[replace(row, frames=row.frames + 1) for row in job.rows])
    assert mismatch(PeerLoader(read_box_with_decord, job), answer, 1) is None
    assert "differs" in mismatch(PeerLoader(read_box_with_decord, late), answer, tolerance)


def test_saved_results_merge_only_with_those_of_the_same_machine(tmp_path):
    import report
    from race import Result

    first = {"kinetics": {"SPDL": Result("", [1.0], [2.0], by_threads={1: [3.0]})}}
    later = {"small": {"SPDL": Result("", [4.0], [5.0])}}
    assert report.load(tmp_path, {"cores": 2}) == {}
    report.save(first | later, {"cores": 2}, tmp_path)
    assert list(report.load(tmp_path, {"cores": 2}).items()) == list((later | first).items())
    with pytest.raises(click.ClickException, match="another machine"):
        report.load(tmp_path, {"cores": 4})


def test_usage_counts_children_living_and_ended_and_shared_memory_once():
    import usage

    size, shared = 64 << 20, os.memfd_create("frames")
    os.ftruncate(shared, size)
    program = f"""if True:
        import mmap, time
        pages = mmap.mmap({shared}, {size})
        pages[::4096] = bytes({size // 4096})
        while time.process_time() < 0.2:
            pass
        print(flush=True)
        input()
    """
    command = [sys.executable, "-c", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [shared]}
    idle, start_s = usage.memory_bytes(), usage.cpu_s() - time.process_time()
    children = [subprocess.Popen(command, **pipes) for _ in range(2)]
    os.close(shared)
    for child in children:
        child.stdout.readline()
    added = usage.memory_bytes() - idle
    children[0].communicate(b"\n")
    children_s = usage.cpu_s() - time.process_time() - start_s
    children[1].communicate(b"\n")
    assert size <= added < 1.6 * size
    assert children_s > 0.35


@pytest.mark.slow
def test_the_training_benchmark_runs(tmp_path):
    options = ["--tiny", "--starts=1", "--rounds=1", f"--data={tmp_path}"]
    command = [sys.executable, BENCHMARKS / "training.py", *options]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert re.search(r"\| gpuload, PyAV (\| -?[\d.]+ ){4}\| [+-][\d.]+% \|", run.stdout)


def test_the_interval_allows_for_a_process_that_is_slow_all_its_life():
    from training import median_with_range

    assert median_with_range(np.repeat([[1.0], [2.0], [3.0]], 20, axis=1)) == (2, 1, 3)


def test_segments_do_not_overlap_where_there_is_room():
    from workloads import segments

    clips = sorted(segments([(Path("a.mp4"), 180)] * 16), key=lambda clip: clip.start_s)
    assert all(a.end_s < b.start_s for a, b in pairwise(clips))
    assert clips[-1].end_s < 180


@pytest.mark.needs("dali")
def test_the_graph_of_dalis_own_reader_can_be_defined(barcodes):
    from peers import dali_pipeline

    job = Job.plan([Clip(barcodes())], short_side=128, size=96, num_workers=1)
    assert b"readers__Video" in dali_pipeline("list.txt", 2, job, None).serialize()


def test_the_large_table_and_its_manifest_load(tmp_path):
    from large_table import measure, write_table

    table, manifest = write_table(tmp_path, 50, 20), tmp_path / "clips.json"
    lines = measure(table, 50, manifest) + measure(manifest, 50, None)
    assert [line.split()[1] for line in lines] == ["Load", "Save", "Load"]
