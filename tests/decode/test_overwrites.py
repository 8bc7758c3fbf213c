"""Bytes that change inside one picture: decord refuses what PyAV does, and no more."""

import random
import subprocess
import sys
from itertools import islice

import av
import pytest
import torch
from helpers.paths import ROOT
from helpers.videos import footage, numbers, record, remux, write

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode import decord as backend_module

pytestmark = [
    pytest.mark.needs("decord"),
    pytest.mark.skipif(sys.platform != "linux", reason="only the wheel for Linux is watched"),
]


def load(clip, backend="decord", **options):
    (batch,) = VideoLoader([clip], backend=backend, device="cpu", index_dir=False, **options)
    return batch


def is_refused(path, backend="decord"):
    try:
        load(path, backend)
    except ClipError:
        return True
    return False


def overwrite(clean, seed, depths=None):
    rng = random.Random(seed)
    with av.open(str(clean)) as container:
        packet = rng.choice([p for p in container.demux(video=0) if p.size > 40][1:])
    depth = rng.choice(depths or range(8, packet.size - 8))
    data, start = bytearray(clean.read_bytes()), packet.pos + depth
    data[start : start + 4] = rng.randbytes(4)
    path = clean.with_stem(f"{clean.stem}-{seed}")
    path.write_bytes(data)
    return path


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overwrites")
    with av.open(str(footage("bikes.mp4"))) as container:
        frames = [f.to_ndarray(format="rgb24") for f in islice(container.decode(video=0), 8)]
    return {codec: write(folder / f"{codec}.mp4", codec, frames) for codec in ("h264", "hevc")}


@pytest.fixture(scope="module")
def damaged(clean):
    """For each codec, the copies that PyAV refuses."""
    depths = {"h264": None, "hevc": range(8, 14)}  # Few are noticed deeper in an HEVC picture.
    copies = {c: [overwrite(clean[c], seed, depths[c]) for seed in range(20)] for c in clean}
    return {codec: [p for p in paths if is_refused(p, "pyav")] for codec, paths in copies.items()}


@pytest.fixture
def decord():
    import decord

    yield decord
    decord.logging.set_level(decord.logging.ERROR)


@pytest.fixture
def second_decodes(monkeypatch):
    tasks, pictures = [], backend_module.PyAVBackend.pictures

    def noted(self, task):
        tasks.append(task)
        return pictures(self, task)

    monkeypatch.setattr(backend_module.PyAVBackend, "pictures", noted)
    return tasks


@pytest.mark.parametrize("backend", ["decord", "auto"])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_it_refuses_nearly_all_that_pyav_does(damaged, codec, backend):
    assert len(damaged[codec]) >= 5
    assert sum(is_refused(path, backend) for path in damaged[codec]) >= 0.85 * len(damaged[codec])


@pytest.mark.parametrize("level", ["QUIET", "ERROR", "TRACE"])
def test_the_users_log_level_changes_nothing(clean, damaged, second_decodes, decord, level):
    decord.logging.set_level(getattr(decord.logging, level))
    assert not is_refused(clean["h264"])
    assert not second_decodes
    assert all(is_refused(path) for path in damaged["h264"])


@pytest.mark.filterwarnings("ignore:Skipping")
def test_damage_is_charged_to_its_own_clip_while_threads_decode_others(clean, damaged):
    bad = damaged["h264"] + [path for path in damaged["hevc"] if is_refused(path)]
    paths = [own for path in bad for own in (path, *clean.values())]
    options = {"batch_size": 3, "num_workers": 6, "on_error": "skip", "max_error_share": 1.0}
    batches = list(VideoLoader(paths, backend="decord", device="cpu", **options))
    assert [[error.clip.path for error in batch.errors] for batch in batches] == [[p] for p in bad]
    assert all(torch.equal(batch.video, batches[0].video) for batch in batches)


@pytest.mark.parametrize("name", ["bikes.mp4", "carphone_distorted.mp4"])
def test_clean_cuts_that_are_pruned_and_joined_are_decoded_once(second_decodes, name):
    assert load(footage(name), num_frames=9, short_side=32).lengths.tolist() == [9]
    assert not second_decodes


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_clean_hevc_is_decoded_once(barcodes, second_decodes, suffix):
    assert numbers(load(barcodes("hevc", suffix), num_frames=3)) == [[10, 30, 50]]
    assert not second_decodes


def test_hevc_that_is_damaged_behind_its_headers_is_refused(clean):
    paths = (overwrite(clean["hevc"], seed, depths=range(30, 38)) for seed in range(100, 400))
    path = next(path for path in paths if is_refused(path, "pyav"))
    with pytest.raises(ClipError, match=f"{path.name}.*could not be decoded by decord"):
        load(path)


@pytest.mark.parametrize(("codec", "header"), [("h264", b"\x06\x05"), ("hevc", b"\x4e\x01\x05")])
@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_a_bad_sei_is_no_damage(tmp_path, codec, header, suffix):
    def overstate_size(number, packet):
        before, found, after = bytes(packet).partition(header + b"\xff")
        return before + found + b"\xff" * 12 + after[12:] if number == 0 else None

    in_band = {"x265-params": "repeat-headers=1:keyint=6:open-gop=0:log-level=none"}
    options = in_band if codec == "hevc" else {}
    source = record(tmp_path / f"a{suffix}", codec, options, stamps=range(12))
    path = remux(source, tmp_path / f"b{suffix}", overstate_size)
    assert header + b"\xff" * 13 in path.read_bytes()
    assert numbers(load(Clip(path))) == [list(range(12))]


def test_the_users_own_reader_goes_on_as_before(damaged, decord, capfd):
    path = damaged["h264"][0]
    earlier = decord.VideoReader(str(path), num_threads=1)
    assert is_refused(path)
    capfd.readouterr()
    for reader in (earlier, decord.VideoReader(str(path), num_threads=1)):
        assert reader[:].shape == (8, 272, 640, 3)
    assert "concealing" not in capfd.readouterr().err


def test_another_build_decodes_but_misses_damage(barcodes, damaged, decord, monkeypatch):
    monkeypatch.setattr(decord, "__version__", "0.7.0")
    assert numbers(load(Clip(barcodes(), 0, 0.3))) == [[0, 1, 2]]
    assert not all(map(is_refused, damaged["h264"]))


@pytest.mark.slow
def test_a_program_can_end_while_damage_is_being_decoded(damaged):
    program = """
import sys, gpuload
options = {"on_error": "skip", "max_error_share": 1.0, "num_workers": 4, "device": "cpu"}
batches = iter(gpuload.VideoLoader(sys.argv[1:] * 3, backend="decord", **options))
next(batches)
"""
    command = [sys.executable, "-c", program, *damaged["h264"]]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 0


def test_the_benchmark_runs(clean, barcodes, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from damage import cost_rows, rate_rows

    rows = [row.split(" | ") for row in rate_rows("h264", clean["h264"], trials=4, seed=0)]
    assert [row[1] for row in rows] == ["pyav", "decord", "auto"]
    assert [sum(map(int, row[2:5])) for row in rows] == [4, 4, 4]
    assert int(rows[0][2]) > 0
    assert [row[-3:] for row in cost_rows("hevc", barcodes("hevc"), trials=1)] == ["% |"] * 2
