"""A GOP that is too long to hold is read in pieces, while it is decoded."""

import tracemalloc

import av
import numpy as np
import pytest
from helpers.videos import difference, numbers, record

from gpuload import Clip, VideoLoader
from gpuload.decode import mp4
from gpuload.fetch import held, requests, spans
from gpuload.index.build import build_index


def hold_at_most(monkeypatch, size):
    for module in (held, mp4, requests, spans):
        monkeypatch.setattr(module, "MOST_HELD_BYTES", size)
    monkeypatch.setattr(spans, "_PIECE_BYTES", size // 4)


def test_pieces_give_the_same_pixels(case, monkeypatch):
    clips = [case.video(), Clip(case.video(), 2.2, 4.1)]
    loader = case.loader(clips, fps=4, batch_size=2)
    (whole,) = loader
    hold_at_most(monkeypatch, int(build_index(case.video()).sizes.sum()) // 10)
    (in_pieces,) = loader
    if case.backend == "decord":  # It leaves such a GOP to PyAV.
        assert difference(in_pieces.video, whole.video) < 1
    else:
        assert in_pieces.video.equal(whole.video)


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".h264"])
def test_pieces_of_other_containers(tmp_path, monkeypatch, suffix):
    path = record(tmp_path / f"a{suffix}", options={"g": "100", "sc_threshold": "0"})
    hold_at_most(monkeypatch, 1000)
    (batch,) = VideoLoader([Clip(path, 2, 2.2)])
    assert numbers(batch) == [list(range(50, 55))]


@pytest.fixture(scope="module", params=["keyint=infinite", "keyint=10:intra-refresh=1"])
def one_gop(request, tmp_path_factory):
    """About 10 MB of noise, which can only be decoded from its first packet."""
    path, rng = tmp_path_factory.mktemp("noise") / "a.mp4", np.random.default_rng(0)
    options = {"preset": "ultrafast", "qp": "1", "x264-params": f"scenecut=0:{request.param}"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options, width=128, height=96)
        for _ in range(400):
            noise = rng.integers(0, 256, (96, 128, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    "backend", ["auto", pytest.param("decord", marks=pytest.mark.needs("decord"))]
)
@pytest.mark.slow
def test_memory_does_not_grow_with_a_gop(one_gop, monkeypatch, backend):
    if backend == "decord" and not build_index(one_gop).closed_gops:
        pytest.skip("decord takes no intra refresh")
    hold_at_most(monkeypatch, 1 << 20)
    loader = VideoLoader([Clip(one_gop, 15.8)], backend=backend, device="cpu")
    len(loader)
    tracemalloc.start()
    try:
        assert next(iter(loader)).lengths.tolist() == [5]
        assert tracemalloc.get_traced_memory()[1] < one_gop.stat().st_size / 3
    finally:
        tracemalloc.stop()
