"""Our ways around the faults of DALI's GPU decoder, checked with what runs without one."""

import io
import threading
import weakref

import av
import numpy as np
import pytest
import torch
from helpers.videos import HEIGHT, WIDTH, footage, numbers, record, remux

from gpuload import Clip, VideoLoader
from gpuload._common import pattern
from gpuload._common.encode import write_video
from gpuload.decode import trial
from gpuload.decode.color import BT601, yuv_to_rgb
from gpuload.decode.dali import DaliBackend, graph, workarounds
from gpuload.decode.dali.color import corrections
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.sequence import parameter_sets, sequence_header
from gpuload.index.summary import Traits
from gpuload.index.types import VideoFile
from gpuload.plan.geometry import AxisCrop, StoredCrop
from gpuload.trial_clips import fetch_trial

needs_dali = pytest.mark.needs("dali")
UNCHANGED = corrections(BT601, False)[0]


def task_for(path, frames):
    index = build_index(path)
    y, x = (AxisCrop(side, 0, side) for side in (index.stream.height, index.stream.width))
    part = RowPart(0, 0, np.array(frames), StoredCrop(y, x, False, False, False))
    return fetch_alone(part, VideoFile.of(index), index, Entry.CLEAN)


def planes_of(source):
    """Each frame's Y, U and V, decoded from start to end."""
    with av.open(source) as container:
        return [
            [
                np.frombuffer(bytes(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
                for plane in frame.planes
            ]
            for frame in container.decode(video=0)
        ]


@pytest.mark.parametrize(
    ("suffix", "parameters"),
    [(".mp4", ""), (".mp4", ":repeat-headers=1"), (".ts", ""), (".mkv", ":cqm=jvt")],
)
@pytest.mark.parametrize(
    ("size", "coded"),
    [((1080, 1920), (1088, 1920)), ((256, 340), (256, 352)), ((1088, 1920), (1088, 1920))],
)
@pytest.mark.slow
def test_h264_shows_its_padding_and_is_bit_exact_within_it(
    tmp_path, suffix, parameters, size, coded
):
    options = {"preset": "veryfast", "x264-params": f"keyint=4:bframes=2{parameters}"}
    path = record(tmp_path / f"a{suffix}", "libx264", options, stamps=range(10), size=size)
    wanted, source = [1, 6, 9], planes_of(str(path))
    inputs = graph.sample_inputs(task_for(path, wanted), UNCHANGED)
    movie = bytes(inputs["encoded"])
    stated = movie.rindex(b"avc1") + 28  # This is where the container has the width and height.
    assert np.frombuffer(movie, ">u2", 2, stated).tolist() == [coded[1], coded[0]]
    decoded = planes_of(io.BytesIO(movie))
    assert {planes[0].shape for planes in decoded} == {coded}
    assert inputs["shown"].tolist() == list(size)
    for number, frame in zip(inputs["frames"][inputs["repeats"]], wanted, strict=True):
        for found, right in zip(decoded[number], source[frame], strict=True):
            assert np.array_equal(found[: right.shape[0], : right.shape[1]], right)


def test_real_footage_is_bit_exact_too():
    path = footage("carphone_pristine.mp4")
    inputs = graph.sample_inputs(task_for(path, [40]), UNCHANGED)
    (number,) = inputs["frames"][inputs["repeats"]]
    found = planes_of(io.BytesIO(bytes(inputs["encoded"])))[number][0]
    assert np.array_equal(found, planes_of(str(path))[40][0])


@pytest.mark.parametrize(
    ("encoder", "options", "coded"),
    [
        ("libx264", {"x264-params": "cqm=jvt"}, (160, 208)),
        ("libx264", {"x264-params": "cqm4iy=" + ",".join(map(str, range(6, 22)))}, (160, 208)),
        ("libx264", {"profile": "baseline"}, (160, 208)),
        ("libx265", {"x265-params": "log-level=none:pools=none"}, (152, 200)),
        ("libx265", {"x265-params": "log-level=none:pools=none:temporal-layers=3"}, (152, 200)),
    ],
)
def test_the_coded_size_is_read_from_the_header(tmp_path, encoder, options, coded):
    path = record(tmp_path / "a.mp4", encoder, options, stamps=range(9), size=(150, 196))
    header = sequence_header(build_index(path).stream)
    assert (header.coded_size, header.starts_at_corner, header.progressive) == (coded, True, True)
    assert 1 <= header.kept_pictures <= 16


@needs_dali
def test_a_header_that_cannot_be_rewritten_is_refused_and_not_called_damaged(tmp_path, monkeypatch):
    whole = record(tmp_path / "whole.mp4", "h264", stamps=range(3), size=(150, 200))
    stream = build_index(whole).stream
    header = parameter_sets(stream)[0]
    old, short = (len(own).to_bytes(2) + own for own in (header, header[:-3]))

    def shorten(own):  # Some cameras leave out the end of the header.
        own.codec_context.extradata = stream.extradata.replace(old, short)

    index = build_index(remux(whole, tmp_path / "short.mp4", configure=shorten))
    backend = DaliBackend(torch.device("cpu"), fetch_trial, 2 << 30, 1)
    monkeypatch.setattr(backend, "_device", torch.device("cuda", 0))
    assert backend.refusal(Traits.of(build_index(whole)), 1) is None
    assert "crop cannot be cleared" in backend.refusal(Traits.of(index), 1)


@needs_dali
def test_a_pipeline_that_ran_out_of_memory_is_gone_before_the_pool_is_freed(barcodes, monkeypatch):
    from nvidia.dali import Pipeline, backend

    loader = VideoLoader([Clip(barcodes("vp9"), 0, 0.2)], backend=("dali", "pyav"), device="cpu")
    len(loader)
    next(iter(loader._opened.router.routes.values())).backends[0].uses_gpu = True
    failed, were_alive = [], []

    def fail(pipeline, **_):
        failed.append(weakref.ref(pipeline))
        raise RuntimeError("CUDA driver API error CUDA_ERROR_OUT_OF_MEMORY (2)")

    monkeypatch.setattr(Pipeline, "run", fail)
    monkeypatch.setattr(
        backend, "ReleaseUnusedMemory", lambda: were_alive.append(bool(failed[0]()))
    )
    assert numbers(*loader) == [[0, 1]]
    assert loader.describe().reasons == {"pyav": {"dali ran out of GPU memory": 1}}
    assert were_alive[0] is False


@pytest.mark.parametrize("heights", [(1080, 1088), (1088, 1080)])
def test_only_h264_may_have_two_sizes_that_dali_confuses(monkeypatch, heights):
    monkeypatch.setattr(workarounds, "_admitted", {})
    gpu, other_gpu = torch.device("cuda", 0), torch.device("cuda", 1)
    first, second = ((height, 1920) for height in heights)
    assert all(workarounds.admit_size(gpu, "h264", size) for size in (first, second))
    admitted = [workarounds.admit_size(gpu, "hevc", size) for size in (first, second, first)]
    assert admitted == [True, False, True]
    assert workarounds.admit_size(other_gpu, "hevc", second)
    assert workarounds.admit_size(gpu, "vp9", second)


@needs_dali
def test_the_graph_scales_without_the_padding(tmp_path):
    picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    picture[128:] = picture[:, 160:] = 255
    path = tmp_path / "a.mp4"
    write_video(path, [picture], fps=1, encoder="libvpx-vp9", options={"lossless": "1"})
    inputs = graph.sample_inputs(task_for(path, [0]), UNCHANGED)
    inputs |= {"roi_end": np.float32([128, 160]), "size": np.float32([16, 20])}

    def brightest(shown):
        pipeline = graph.build_pipeline("cpu", device_id=None, max_samples=1, threads=1)
        own = inputs | {"shown": np.int32(shown)}
        return pipeline.run(**{name: [value] for name, value in own.items()})[0].as_array().max()

    assert brightest([128, 160]) == 0
    assert brightest([HEIGHT, WIDTH]) > 20


def through_dalis_gpu(yuv, correction):
    """By its source, it converts as BT.601, for the range that it is told, and then clips."""
    rgb = yuv @ yuv_to_rgb(BT601, correction.claims_full_range).T
    rgb[..., :3] = rgb[..., :3].round().clip(0, 255)
    return (rgb @ correction.matrix.T).round().clip(0, 255)


def test_claiming_the_full_range_clips_fewer_bt709_colours():
    steps = np.linspace(0, 255, 32)
    cube = np.stack([*np.meshgrid(steps, steps, steps), np.ones((32, 32, 32))], -1).reshape(-1, 4)
    yuv = cube @ np.linalg.inv(yuv_to_rgb(1, False)).T
    _, plain, claimed = (
        np.abs(through_dalis_gpu(yuv, own) - cube[:, :3]).max(1) for own in corrections(1, False)
    )
    assert claimed.max() < 25 < 35 < plain.max()
    assert (claimed > 3).mean() < 0.05 < 0.12 < (plain > 3).mean()


def test_the_trials_pattern_is_saturated_enough_to_choose_that():
    task = fetch_trial(trial.Kind("h264", "yuv420p", 1, False, False, False), trial.PART)
    right = trial.expected(task).permute(0, 2, 3, 1).numpy()
    yuv = (
        np.concatenate([right, np.ones_like(right[..., :1])], -1)
        @ np.linalg.inv(yuv_to_rgb(1, False)).T
    )
    none, plain, claimed = (
        np.abs(through_dalis_gpu(yuv, own) - right).mean() for own in corrections(1, False)
    )
    assert 1.3 * claimed < plain < pattern.TOLERANCE < none


def test_the_container_can_claim_the_full_range(barcodes):
    task = task_for(barcodes(colorspace=1), [0])
    movies = [bytes(graph.sample_inputs(task, own)["encoded"]) for own in corrections(1, False)]
    assert [movie[movie.rindex(b"nclx") + 10] for movie in movies] == [0, 0, 128]


def test_each_kind_has_a_trial_that_no_other_could_pass():
    kinds = [trial.Kind(codec, "yuv420p", 2, False, False, False) for codec in ("h264", "vp9")]
    first, second = (fetch_trial(kind, trial.PART) for kind in kinds)
    assert trial.difference(first, trial.expected(second)) > 3 * pattern.TOLERANCE


@needs_dali
def test_two_loaders_never_run_at_once(barcodes, monkeypatch):
    from nvidia.dali import Pipeline

    clips = [Clip(barcodes("vp9"), 0, 0.2)]
    loaders = [VideoLoader(clips, backend="dali", device="cpu") for _ in range(2)]
    assert list(map(len, loaders)) == [1, 1]
    run, meeting, met = Pipeline.run, threading.Barrier(2), []

    def waiting_for_the_other(pipeline, **inputs):
        try:
            met.append(meeting.wait(timeout=0.5) >= 0)
        except threading.BrokenBarrierError:
            met.append(False)
        return run(pipeline, **inputs)

    monkeypatch.setattr(Pipeline, "run", waiting_for_the_other)
    other = threading.Thread(target=list, args=[loaders[0]])
    other.start()
    assert numbers(*loaders[1]) == [[0, 1]]
    other.join()
    assert met == [False, False]


@needs_dali
def test_runs_are_equal_and_dalis_pool_is_freed_at_the_end(barcodes, monkeypatch):
    from nvidia.dali import backend

    loader = VideoLoader(
        [Clip(barcodes("vp9"), 0, 0.1)] * 17, batch_size=17, backend="dali", device="cpu"
    )
    len(loader)
    events, decode, release = [], DaliBackend.decode, backend.ReleaseUnusedMemory
    monkeypatch.setattr(DaliBackend, "decode", lambda s, t: events.append(len(t)) or decode(s, t))
    monkeypatch.setattr(backend, "ReleaseUnusedMemory", lambda: events.append("free") or release())
    assert numbers(*loader) == [[0]] * 17
    assert (sorted(events[:2]), set(events[2:])) == ([8, 9], {"free"})
