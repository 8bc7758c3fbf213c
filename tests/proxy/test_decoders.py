"""A GPU makes the proxy that the CPU would, and the CPU takes over whatever it cannot do."""

import av
import pytest
import torch
from helpers.cli import run, succeed
from helpers.videos import difference, numbers, record, remux, ruin

from gpuload import ClipError, ClipSet, VideoLoader
from gpuload.decode.nvdec import backend as nvdec
from gpuload.decode.nvdec import pool
from gpuload.proxy import decoders, transcode

pytestmark = pytest.mark.needs("nvdec")
on_the_stand_in = pytest.mark.needs("stand-in")


def load(clip):
    (batch,) = VideoLoader([clip], backend="pyav", device="cpu")
    return batch


def is_from_the_gpu(clip):
    with av.open(str(clip.path)) as container:
        return container.metadata["comment"].endswith(", decoded by nvdec")


def cached(sources, folder, **options):
    return ClipSet(sources).cache(folder, **{"backend": "nvdec", "fps": 5} | options)


@pytest.mark.parametrize(
    ("backend", "codec"),
    [
        ("nvdec", "h264-open"),
        pytest.param("dali", "vp9", marks=[pytest.mark.needs("dali"), pytest.mark.slow]),
        pytest.param("decord", "h264", marks=pytest.mark.needs("decord")),
    ],
)
def test_each_backend_gives_the_frames_and_times_of_the_default(
    barcodes, tmp_path, monkeypatch, caplog, backend, codec
):
    monkeypatch.setattr(transcode, "_CUT_BYTES", 1 << 17)
    turned = remux(
        barcodes(codec), tmp_path / "turned.mp4", configure=lambda s: s.set_display_rotation(90)
    )
    right, found = (
        load(*cached([turned], tmp_path / name, backend=name, short_side=64))
        for name in ("pyav", backend)
    )
    assert f"decodes with {backend} for 1 file" in caplog.text
    assert found.video.shape[-2] > found.video.shape[-1]
    assert found.times_s.equal(right.times_s)
    assert difference(found.video, right.video) < 3.5


@pytest.mark.parametrize(
    ("gpus", "current", "device"),
    [(0, None, "cpu"), (4, None, "cuda:3"), (1, None, "cuda:0"), (4, 2, "cuda:2")],
)
def test_each_rank_takes_its_own_gpu(monkeypatch, gpus, current, device):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: current is not None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert decoders._own_device() == torch.device(device)


def test_the_default_takes_a_gpu_and_says_so_and_a_finished_cache_needs_none(
    barcodes, tmp_path, monkeypatch, caplog
):
    assert decoders._auto(torch.device("cuda")) == ("nvdec", "pyav")
    assert decoders._auto(torch.device("cpu")) == "pyav"
    monkeypatch.setattr(decoders, "_auto", lambda _: ("nvdec", "pyav"))
    succeed("cache", barcodes(), tmp_path / "cpu", "--fps=1", "--backend=pyav")
    assert not is_from_the_gpu(*cached([barcodes()], tmp_path / "cpu", fps=1))
    assert "passes damage" not in caplog.text
    ClipSet([barcodes()]).cache(tmp_path / "auto", fps=1)
    assert caplog.text.count("passes damage") == 1
    monkeypatch.delattr(pool.DecoderPool, "__init__")
    assert is_from_the_gpu(*cached([barcodes()], tmp_path / "auto", fps=1))
    with pytest.raises(ValueError, match="backend must be"):
        cached([barcodes()], tmp_path / "auto", backend="gpu")


def test_a_file_that_the_gpu_refuses_is_built_on_the_cpu(barcodes, tmp_path, caplog):
    full_chroma = record(tmp_path / "444.mp4", pixel_format="yuv444p", stamps=range(6))
    clips = cached([barcodes(), full_chroma], tmp_path / "cache")
    assert list(map(is_from_the_gpu, clips)) == [True, False]
    assert numbers(load(clips[1])) == [[0, 5]]
    assert "pyav for 1 file" in caplog.text


@pytest.mark.parametrize(
    ("error", "note"),
    [(nvdec.BadVideoError("it lost a frame."), "lost a frame"), (MemoryError(), "out of memory")],
)
def test_a_file_that_fails_part_way_is_built_again_on_the_cpu(
    barcodes, tmp_path, monkeypatch, caplog, error, note
):
    def fails_late(decoder, task, stack_frames, crops=nvdec._crops):
        if task.cut.frames[0] > 20:
            raise error
        return crops(decoder, task, stack_frames)

    monkeypatch.setattr(transcode, "_CUT_BYTES", 1 << 17)
    monkeypatch.setattr(nvdec, "_crops", fails_late)
    (found,), (right,) = (cached([barcodes()], tmp_path / b, backend=b) for b in ("nvdec", "pyav"))
    assert found.path.read_bytes() == right.path.read_bytes()
    assert caplog.text.count("from now on") == 1
    assert note in caplog.text


@on_the_stand_in
def test_long_gops_share_one_decoder_which_is_then_freed(barcodes, tmp_path, card, monkeypatch):
    monkeypatch.setattr(transcode, "_CUT_BYTES", 1)
    monkeypatch.setattr(pool, "MOST_DECODERS", 1)
    sources = [barcodes(), barcodes(first=1000)]
    clips = cached(sources, tmp_path, fps=10, num_workers=4)
    assert [numbers(load(clip)) for clip in clips] == [numbers(load(own)) for own in sources]
    assert all(map(is_from_the_gpu, clips))
    assert (card.most_decoders_alive, card.bytes_held) == (1, 0)


@pytest.mark.parametrize("is_remote", [False, True])
def test_recorded_damage_never_reaches_a_proxy(barcodes, tmp_path, web, is_remote):
    source = remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    source = web.put(source.name, source) if is_remote else source
    assert run("inspect", source, "--decode").exit_code == 1
    with pytest.raises(ClipError, match="found it damaged"):
        cached([source], tmp_path / "cache", fps=10)
    assert not list((tmp_path / "cache").rglob("*.mp4"))
