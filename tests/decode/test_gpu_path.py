"""What the GPU path is made of, run on DALI's CPU operators and, if there is one, on the GPU."""

import ctypes
import math
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers.videos import HEIGHT, WIDTH, difference, numbers, record, remux, resized, ruin

from gpuload import Clip, ClipError, VideoLoader
from gpuload.batch.transfer import DeviceTransfer
from gpuload.cli import main
from gpuload.decode import choices, driver, scaler, trial
from gpuload.decode.dali import DaliBackend, diagnosis, graph
from gpuload.index.build import build_index
from gpuload.index.settings import changes_settings

needs_dali = pytest.mark.needs("dali")
needs_gpu = pytest.mark.needs("cuda")
SIZE = (HEIGHT, WIDTH)


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=needs_dali),
        pytest.param("cuda", marks=[needs_dali, needs_gpu]),
    ]
)
def device(request, monkeypatch):
    """A device on which `auto` tries DALI first, and frames from the CPU are staged."""
    monkeypatch.setattr(choices, "_AUTO_ON_GPU", {request.param: ["dali"]})
    monkeypatch.setattr(DeviceTransfer, "uploads", True)
    return request.param


@pytest.fixture
def runs(monkeypatch):
    """The cuts of each run of the graph, but for trial decodes."""
    seen, decode = [], DaliBackend.decode
    monkeypatch.setattr(
        DaliBackend,
        "decode",
        lambda self, tasks: seen.append([task.cut for task in tasks]) or decode(self, tasks),
    )
    return seen


@pytest.fixture
def held(monkeypatch):
    """For each run, the bytes of the full-size frames and the output that DALI itself reports."""
    from nvidia.dali import Pipeline

    seen, run = [], Pipeline.run

    def watched(pipeline, **inputs):
        video, decoded_shapes, drift = run(pipeline, **inputs)
        shapes = [*video.shape(), *decoded_shapes.as_array().tolist()]
        seen.append(sum(map(math.prod, shapes)))
        return video, decoded_shapes, drift

    monkeypatch.setattr(Pipeline, "run", watched)
    return seen


def test_rows_from_every_backend_join_in_order(device, barcodes):
    files = [
        barcodes("hevc-open"),
        barcodes("vp9", first=1000),
        barcodes("vp9", first=2000, height=240, width=160),
    ]
    clips = [Clip(files[n % 3], n / 10, (2 * n + 2) / 10) for n in range(6)]
    loader = VideoLoader(clips, batch_size=6, short_side=96, dtype=torch.float32, device=device)
    (batch,) = loader
    assert loader.describe().backends == {"dali": 2, "pyav": 1}
    assert batch.video.device.type == device
    batch.video *= 255
    assert numbers(batch) == [[n % 3 * 1000 + k for k in range(n, 2 * n + 2)] for n in range(6)]
    assert not batch.video[~batch.mask].any()
    assert not batch.video[0, :, :, 96:].any()


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_staged_frames_equal_those_written_in_place(barcodes, tmp_path, monkeypatch, target):
    turned = remux(barcodes(), tmp_path / "a.mp4", configure=lambda s: s.set_display_rotation(90))
    ruined = remux(barcodes(), tmp_path / "b.mp4", ruin)
    clips = [Clip(barcodes(), 0, 0.5), Clip(ruined, 1, 3), Clip(turned, 1, 2), Clip(barcodes(), 3)]
    options = {"fps": 13, "flip": 0.5, "batch_size": 4, "on_error": "skip", "backend": "pyav"}
    with pytest.warns(UserWarning, match="Skipping"):
        (direct,) = VideoLoader(clips, device="cpu", **options)
    monkeypatch.setattr(DeviceTransfer, "uploads", True)
    monkeypatch.setattr(choices, "_CONVERTING_DEVICES", ())
    with pytest.warns(UserWarning, match="Skipping"):
        (staged,) = VideoLoader(clips, device=target, **options)
    assert staged.video.cpu().equal(direct.video)


def test_only_the_guilty_file_moves_to_the_cpu_and_stays(device, barcodes, tmp_path, runs, caplog):
    guilty, innocent = resized(tmp_path, "vp9"), barcodes("vp9", first=1000)
    clips = [Clip(innocent, 0, 0.2), Clip(guilty, 0.88, 1.04), Clip(innocent, 1, 1.1)]
    loader = VideoLoader(clips, batch_size=3, device=device)
    assert loader.describe().backends == {"dali": 2}
    for _ in range(2):
        runs.clear()
        assert numbers(*loader) == [[1000, 1001], [22, 23, 24, 25], [1010]]
    assert [[cut.file.path for cut in run] for run in runs] == [[innocent, innocent]]
    assert loader.describe().backends["dali"] == 1
    assert "dali failed on the file" in str(loader.describe())
    assert caplog.text.count("resized.webm on the CPU from now on") == 1


def test_a_guilty_file_is_not_tried_again_for_each_of_its_clips(device, tmp_path, runs):
    clips = [Clip(resized(tmp_path, "vp9"), 0.88, 1.04)] * 12
    loader = VideoLoader(clips, batch_size=6, device=device, num_workers=1)
    assert [numbers(batch) for batch in loader] == [[[22, 23, 24, 25]] * 6] * 2
    assert list(map(len, runs)) == [6, 1]


def test_a_failed_run_is_rebuilt_and_a_damaged_clip_moves_no_file(device, barcodes, tmp_path, runs):
    path = remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin)
    clips = [Clip(path, 0, 0.2), Clip(path, 1.2, 3), Clip(path, 4, 4.1)]
    loader = VideoLoader(clips, batch_size=3, device=device, on_error="skip")
    with pytest.warns(UserWarning, match="Skipping"):
        assert numbers(*loader) == [[0, 1], [40]]
    assert list(map(len, runs)) == [3, 1, 1, 1]
    assert loader.describe().backends == {"dali": 1}


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "av1", "mpeg2video", "mpeg4"])
def test_a_change_of_size_is_seen_in_the_packets(tmp_path, codec):
    path = resized(tmp_path, codec)
    stream = build_index(path).stream
    with av.open(str(path)) as container:
        packets = [memoryview(bytes(p)) for p in container.demux(video=0) if p.size]
    assert [n for n, packet in enumerate(packets) if changes_settings(stream, packet)] == [24, 36]


@pytest.mark.parametrize("frames", [15, 48, 200])
@pytest.mark.slow
def test_runs_keep_under_the_cap_and_give_the_same_batch(device, barcodes, runs, held, frames):
    clips = [Clip(barcodes("vp9"), start_s, end_s) for start_s, end_s in [(0, 6), (1, 1.2), (2, 5)]]
    options = {"fps": 12, "size": 32, "batch_size": 3, "backend": "dali", "device": device}
    (whole,) = VideoLoader(clips, **options)
    assert len(runs) == 1
    runs.clear()
    cap = frames * HEIGHT * WIDTH * 3
    loader = VideoLoader(clips, max_decode_bytes=cap, **options)
    len(loader)
    held.clear()
    (batch,) = loader
    assert batch.video.equal(whole.video)
    assert len(runs) > 1
    said = loader.describe()
    assert len(held) == len(runs)
    assert max(held) <= said.decode_bytes <= cap
    if frames > 15:  # A GOP fits, so long clips are split at keyframes alone.
        assert all(c.frames[0] % 12 == 0 for run in runs for c in run if c.parts[0].first_slot)
    assert said.peak_bytes == said.decode_bytes + 4 * batch.video.nbytes


def test_frames_too_large_for_the_cap_go_to_the_cpu(device, barcodes):
    loader = VideoLoader([Clip(barcodes("vp9"), 0, 0.1)], max_decode_bytes=10_000, device=device)
    assert numbers(*loader) == [[0]]
    assert "too large for max_decode_bytes=10,000" in str(loader.describe())


@pytest.mark.parametrize("pixel_format", ["yuv422p", "yuv444p"])
def test_other_pixel_formats_are_right_wherever_the_trial_sends_them(
    device, tmp_path, pixel_format
):
    path = record(tmp_path / "a.webm", "vp9", pixel_format=pixel_format, size=SIZE)
    loader = VideoLoader([Clip(path, 1, 1.08)], device=device)
    assert numbers(*loader) == [[25, 26]]
    ((reason,),) = loader.describe().reasons.values()
    assert "a trial decode" in reason


FAULTS = {
    "frames out of order": lambda inputs: {"repeats": inputs["repeats"][::-1].copy()},
    "a frame late": lambda inputs: {"frames": np.where(inputs["frames"] == 1, 2, inputs["frames"])},
    "shifted": lambda inputs: {"roi_start": inputs["roi_start"] - np.float32([8, 0])},
    "no flip": lambda inputs: {"roi_start": inputs["roi_end"], "roi_end": inputs["roi_start"]},
    "the wrong range": lambda inputs: {"color": inputs["color"] * np.float32(219 / 255)},
    "the wrong matrix": lambda inputs: {
        "color": np.float32([[1.08, -0.08, 0, 0], [-0.1, 1.1, 0, 0], [0, 0, 1, 0]])
    },
}


@pytest.fixture(params=FAULTS)
def fault(request, monkeypatch):
    """The real graph, fed inputs that make it go wrong as a GPU might."""
    inputs, spoil = graph.sample_inputs, FAULTS[request.param]
    monkeypatch.setattr(graph, "sample_inputs", lambda *a: (good := inputs(*a)) | spoil(good))


@pytest.mark.usefixtures("fault")
@pytest.mark.slow
def test_the_trial_keeps_a_wrong_decoder_from_the_data(device, barcodes, caplog):
    loader = VideoLoader([Clip(barcodes("vp9"), 0, 0.3)], device=device)
    assert numbers(*loader) == [[0, 1, 2]]
    assert "dali" not in loader.describe().backends
    assert "(vp9, yuv420p) does not match the CPU's" in caplog.text
    with pytest.raises(ClipError, match="does not match"):
        len(VideoLoader([barcodes("vp9")], backend="dali", device=device))


@needs_dali
@pytest.mark.parametrize(
    ("cuda", "has_decoder", "advice"),
    [
        ((12, 4), True, "built for CUDA 13 and the driver for 12 .*`cuda12` extra"),
        ((11, 8), True, "update the driver"),
        (
            (13, 0),
            False,
            "libnvcuvid is missing .*NVIDIA_DRIVER_CAPABILITIES=compute,utility,video",
        ),
    ],
)
def test_a_wrong_set_up_gets_one_sentence_with_the_fix(monkeypatch, cuda, has_decoder, advice):
    def report(version):
        ctypes.cast(version, ctypes.POINTER(ctypes.c_int))[0] = cuda[0] * 1000 + cuda[1] * 10
        return 0

    libraries = {"libcuda.so.1": SimpleNamespace(cuDriverGetVersion=report)}
    libraries["libnvcuvid.so.1"] = object() if has_decoder else None
    monkeypatch.setattr(driver, "find_library", libraries.get)
    monkeypatch.setattr("nvidia.dali.__cuda_version__", 13088)
    with pytest.raises(RuntimeError, match=advice):
        diagnosis.require_dali(torch.device("cuda", 0))


@needs_dali
@pytest.mark.skipif(
    driver.driver_cuda_version() is not None, reason="needs a machine with no driver"
)
@pytest.mark.slow
def test_auto_falls_back_from_a_gpu_that_is_really_unusable(barcodes):
    code = """
import pathlib, sys, torch
from gpuload.decode import choices, routing
from gpuload.index.build import build_index
from gpuload.index.summary import Traits
router = routing.Router("auto", choices.make_backends("auto", torch.device("cuda", 0), None, 1, 1))
router.add("file", Traits.of(build_index(pathlib.Path(sys.argv[1]))), 1)
print(router.reasons())
"""
    command = [sys.executable, "-c", code, barcodes()]
    reasons = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "libnvcuvid is missing" in reasons


def test_a_frame_lost_in_silence_is_noticed(device, barcodes, monkeypatch):
    loader = VideoLoader([Clip(barcodes("vp9"), 0.2, 0.6)], backend="dali", device=device)
    len(loader)
    inputs = graph.sample_inputs

    def stale_end(*arguments):  # After a loss, the last place holds something else.
        good = inputs(*arguments)
        return good | {"frames": good["frames"][:-1]}

    monkeypatch.setattr(graph, "sample_inputs", stale_end)
    with pytest.raises(ClipError, match="lost a frame"):
        list(loader)


@needs_gpu
def test_sizes_that_differ_by_padding_both_come_out_right(barcodes):
    for height in (368, 360):
        clips = [Clip(barcodes(height=height, width=640), 0, 0.2)]
        (ours,), (cpu,) = (VideoLoader(clips, device=device) for device in ("cuda", "cpu"))
        assert difference(ours.video.cpu(), cpu.video) < 3.5


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("backend", ["auto", "pyav"])
def test_a_rank_touches_only_its_own_gpu(barcodes, backend):
    code = f"""
import sys, torch, gpuload
torch.cuda.set_device(1)
(batch,) = gpuload.VideoLoader([sys.argv[1]], backend={backend!r})
assert batch.video.device.index == 1 and not torch._C._cuda_hasPrimaryContext(0)
"""
    assert subprocess.run([sys.executable, "-c", code, barcodes()], timeout=300).returncode == 0


def test_no_decoder_engine_is_put_in_words():
    error = RuntimeError(
        'Assert on "caps.bIsSupported" failed: Codec configuration not supported on this GPU.'
    )
    assert "no decoder engine for it; use a GPU" in diagnosis.trial_summary(error)


@needs_gpu
@pytest.mark.parametrize("backend", ["auto", "pyav"])
def test_a_busy_stream_of_the_users_own_reads_the_right_frames(barcodes, backend):
    clips = [Clip(barcodes(), n / 10, (n + 5) / 10) for n in range(40)]
    expected = [batch.video.cpu() for batch in VideoLoader(clips, device="cuda", backend=backend)]
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in VideoLoader(clips, device="cuda", backend=backend):
            torch.cuda._sleep(50_000_000)  # The batch is dropped long before it is read.
            copies.append(batch.video.clone())
    torch.cuda.synchronize()
    torch.testing.assert_close([copy.cpu() for copy in copies], expected, rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("backend", ["auto", "pyav"])
def test_torch_never_makes_the_host_wait(barcodes, backend):
    clips = [Clip(barcodes(), 0, end_s, 1) for end_s in (0.2, 0.5, 0.3)]
    loader = VideoLoader(
        clips, batch_size=2, dtype=torch.half, mean=0.5, device="cuda", backend=backend
    )
    len(loader)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(list(loader)) == 2
    finally:
        torch.cuda.set_sync_debug_mode("default")


def doctor(tmp_path):
    result = CliRunner().invoke(
        main, ["doctor", "--report", str(tmp_path / "r.md")], catch_exceptions=False
    )
    return result.exit_code, (tmp_path / "r.md").read_text()


@pytest.mark.slow
def test_the_doctor_reports_each_backend(tmp_path):
    status, report = doctor(tmp_path)
    assert status == 0
    assert f"- torch {torch.__version__}".partition("+")[0] in report
    assert report.partition("## pyav")[2].count(": right") == 8
    assert "frames/s" in report
    assert str(tmp_path.parent) not in report


@pytest.mark.slow
@needs_dali
def test_the_doctor_fails_if_only_one_trial_is_wrong(tmp_path, monkeypatch):
    difference, calls = trial.difference, count()
    monkeypatch.setattr(trial, "difference", lambda *a: difference(*a) if next(calls) else 255)
    status, report = doctor(tmp_path)
    assert (status, report.count("WRONG")) == (1, 1)


@pytest.mark.slow
def test_the_doctor_fails_on_a_mismatch(tmp_path, monkeypatch):
    scale = scaler.Scaler.__call__

    def mirrored(self, frame):
        return ([band[..., ::-1] for band in bands] for bands in scale(self, frame))

    monkeypatch.setattr(scaler.Scaler, "__call__", mirrored)
    status, report = doctor(tmp_path)
    assert status == 1
    assert report.partition("## pyav")[2].count("WRONG") == 8
