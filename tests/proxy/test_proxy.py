"""A proxy shows what its source shows, at the same times."""

import tracemalloc

import av
import numpy as np
import pytest
import torch
from helpers.paths import CORPUS
from helpers.videos import footage, numbers, record

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload.decode import mp4, pyav
from gpuload.index.build import build_index
from gpuload.index.summary import Traits
from gpuload.proxy import transcode

RATE = 30


@pytest.fixture(scope="module")
def pair(barcodes, tmp_path_factory):
    """A source of 4 s at 30 fps, and its proxy at 8."""
    source = barcodes(fps=RATE, frames=4 * RATE)
    (clip,) = ClipSet([source]).cache(tmp_path_factory.mktemp("cache"), short_side=96)
    return source, clip.path


def load(*clips, **options):
    (batch,) = VideoLoader(clips, batch_size=len(clips), device="cpu", **options)
    return batch


def psnr(a, b):
    """Of the worst frame."""
    return float(10 * torch.log10(255**2 / (a.float() - b).square().mean((-3, -2, -1)).max()))


@pytest.mark.parametrize(
    "backend", ["pyav", pytest.param("decord", marks=pytest.mark.needs("decord"))]
)
def test_it_holds_the_frames_that_its_fps_takes_with_their_own_times(pair, backend):
    source, proxy = load(pair[0], fps=8), load(pair[1], backend=backend)
    assert numbers(proxy) == numbers(source) == [[k * RATE // 8 for k in range(32)]]
    torch.testing.assert_close(proxy.times_s, source.times_s, rtol=0, atol=1e-5)
    assert proxy.video.shape[-2:] == (96, 128)


@pytest.mark.parametrize("fps", [8, 5, 1])
@pytest.mark.slow
def test_any_span_has_as_many_frames_as_in_the_source_and_each_is_near(pair, fps):
    spans = [(start, start + 1.3) for start in np.linspace(0, 3.9, 53).tolist()]
    source, proxy = (
        load(*(Clip(path, *s) for s in spans), fps=fps, size=(96, 128)) for path in pair
    )
    assert proxy.mask.equal(source.mask)
    for found, right, times_s in zip(numbers(proxy), numbers(source), proxy.times_s, strict=True):
        assert np.abs(np.subtract(found, right)).max() < RATE / 8
        assert (times_s[: len(found)] * RATE).round().tolist() == found
        assert len(set(found[:-1])) == len(found) - 1  # None repeats, wherever the span starts.


def test_windows_are_those_of_the_source(pair):
    source, proxy = (ClipSet([path]).windows(length_s=0.9, step_s=0.4) for path in pair)
    assert [c.start_s for c in proxy] == [c.start_s for c in source]
    assert [c.end_s for c in proxy] == pytest.approx([c.end_s for c in source])


def test_more_frames_a_second_than_it_holds_is_an_error(pair):
    with pytest.raises(ClipError, match="proxy that holds 8 frames a second, and fps=9 asks"):
        load(pair[1], fps=9)
    with pytest.warns(UserWarning, match="1 of 2 clips, the proxy holds fewer than num_frames=8"):
        load(Clip(pair[1], 0, 0.5), Clip(pair[1], 0, 1), num_frames=8)


def test_dali_and_decord_take_it_whatever_the_source(tmp_path):
    (clip,) = ClipSet([CORPUS / "h264_444_odd_size.mp4"]).cache(tmp_path)
    index = build_index(clip.path)
    assert mp4.refusal(Traits.of(index)) is None
    assert (index.stream.codec, index.stream.pixel_format) == ("h264", "yuv420p")
    assert index.stream.width % 2 == index.stream.height % 2 == 0


ORDINARY = sorted(
    path.name
    for path in CORPUS.iterdir()
    if not path.name.startswith(("broken", "cost", "theora_chained"))
    and path.suffix not in (".json", ".md")
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    clips = ClipSet([CORPUS / name for name in ORDINARY])
    cached = clips.cache(tmp_path_factory.mktemp("corpus"), short_side=96, fps=6)
    return dict(zip(ORDINARY, cached, strict=True))


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.slow
def test_awkward_sources_come_out_upright_in_time_and_in_colour(corpus, name):
    proxy = load(corpus[name], fps=6)
    size = tuple(proxy.video.shape[-2:])
    source = load(CORPUS / name, fps=6, size=size, crop="stretch", backend="pyav")
    assert numbers(proxy) == numbers(source)
    torch.testing.assert_close(proxy.times_s, source.times_s, rtol=0, atol=1e-5)
    top = np.s_[..., 4 : size[0] // 6 - 4, :]  # Four patches of strong colour.
    assert (proxy.video[top].float() - source.video[top]).abs().median() <= 3
    durations_s = [build_index(path).duration_s for path in (corpus[name].path, CORPUS / name)]
    assert durations_s[0] == pytest.approx(durations_s[1], abs=1e-4)


@pytest.mark.parametrize("name", ["bikes.mp4", "carphone_pristine.mp4"])
def test_real_footage_is_at_38_db_or_better(tmp_path, name):
    proxy = load(*ClipSet([footage(name)]).cache(tmp_path, fps=2), fps=2)
    source = load(footage(name), fps=2, size=tuple(proxy.video.shape[-2:]), crop="stretch")
    assert min(proxy.video.shape[-2:]) == min(256, build_index(footage(name)).stream.height)
    assert psnr(proxy.video, source.video) >= 38
    if name == "bikes.mp4":  # It is scaled, and packed RGB would leave its proxy a level darker.
        assert abs((proxy.video.float() - source.video).mean()) < 0.6


def test_a_source_with_fewer_frames_keeps_them_all_and_their_gaps(tmp_path):
    stamps = [0, 1, 2, 9, 10, 30, 31, 32]
    source = record(tmp_path / "gaps.mkv", options={"bf": "0"}, stamps=stamps, rate=5)
    (clip,) = ClipSet([source]).cache(tmp_path / "cache")
    for start_s in (0, 0.11, 1.7):
        right, found = (load(Clip(path, start_s), fps=8) for path in (source, clip.path))
        assert numbers(found) == numbers(right)


def test_a_proxy_of_every_frame_gives_exactly_the_sources(tmp_path):
    source = record(tmp_path / "a.mkv", stamps=range(12), rate=30)  # Stamped to the nearest ms.
    (clip,) = ClipSet([source]).cache(tmp_path / "cache", fps=np.float32(30))
    right, found = (
        load(*(Clip(path, n / 5000) for n in range(155, 170)), fps=30)
        for path in (source, clip.path)
    )
    assert numbers(found) == numbers(right)


def test_a_long_gop_is_never_in_memory_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(transcode, "_CUT_BYTES", 1 << 17)
    options = {"x264-params": "keyint=infinite:scenecut=0", "preset": "ultrafast"}
    source = record(tmp_path / "a.mp4", options=options, stamps=range(240), rate=8)
    tracemalloc.start()
    try:
        cached = ClipSet([source]).cache(tmp_path / "cache")
        assert tracemalloc.get_traced_memory()[1] < 240 * 96 * 128 * 3 / 2
    finally:
        tracemalloc.stop()
    assert numbers(load(*cached)) == [list(range(240))]


def test_a_source_with_intra_refresh_is_decoded_once(tmp_path, monkeypatch):
    options = {"x264-params": "intra-refresh=1:keyint=10:bframes=0:scenecut=0"}
    source, sent = record(tmp_path / "a.mp4", options=options, rate=20), []
    with av.open(str(source)) as container:
        assert sum(packet.is_keyframe for packet in container.demux()) > 2
    decode = pyav.decoded_frames
    monkeypatch.setattr(pyav, "decoded_frames", lambda *a: sent.extend(a[-1].order) or decode(*a))
    monkeypatch.setattr(transcode, "_CUT_BYTES", 1)
    cached = ClipSet([source]).cache(tmp_path / "cache", fps=5)
    assert sent == list(range(57))
    assert numbers(load(*cached)) == [list(range(0, 60, 4))]


def test_the_proxy_of_hdr_is_still_announced_as_hdr(tmp_path):
    source = record(tmp_path / "hdr.mp4", stamps=range(4), tags={"color_trc": 16})
    with pytest.warns(UserWarning, match="are HDR"):
        load(*ClipSet([source]).cache(tmp_path / "cache"))
