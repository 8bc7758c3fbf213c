"""Awkward files give exactly their frames, or an error. `corpus/expected.json` has the answers."""

import json

import numpy as np
import pytest
from helpers import barcode
from helpers.paths import CORPUS
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
REFUSED = [name for name, own in EXPECTED.items() if own["kind"] == "broken" or "reason" in own]
ORDINARY = [name for name in EXPECTED if name not in REFUSED]


def on(backend, device, *needs):
    return pytest.param(backend, device, marks=pytest.mark.needs(*needs))


every_backend = pytest.mark.parametrize(
    ("backend", "device"),
    [
        on("auto", "cpu"),
        on("pyav", "cpu"),
        on("decord", "cpu", "decord"),
        on("dali", "cpu", "dali"),
        on("nvdec", "cpu", "nvdec"),
        on("nvdec", "cuda", "nvdec", "cuda"),
        on("auto", "cuda", "cuda"),
        on("dali", "cuda", "dali", "cuda"),
    ],
)
REFUSED_BY_DECORD = {
    "animated.gif": "the codec is gif",
    "av1.mp4": "the codec is av1",
    "av1_no_keyframe_flag.mp4": "the codec is av1",
    "cost_plain_i_frames.mp4": "open GOPs or intra refresh",
    "h264_concat_open_gop.mp4": "open GOPs or intra refresh",
    "h264_intra_refresh.mp4": "open GOPs or intra refresh",
    "h264_open_gop.mp4": "open GOPs or intra refresh",
    "h264_open_gop_cut_drops.mkv": "open GOPs or intra refresh",
    "h264_refresh_cut.mkv": "open GOPs or intra refresh",
    "hevc_open_gop.mp4": "open GOPs or intra refresh",
    "mjpeg.avi": "the codec is mjpeg",
    "mpeg2.mpg": "the codec is mpeg2video",
    "mpeg2_two_dropped.mpg": "the codec is mpeg2video",
    "mpeg4_bframes_gaps.avi": "the codec is mpeg4",
    "mpeg4_latin1_title.avi": "the codec is mpeg4",
    "msmpeg4_no_index.avi": "the codec is msmpeg4v3",
    "multipart.mjpg": "the codec is mjpeg",
    "qtrle_gray.mov": "the codec is qtrle",
    "raw_pal8.avi": "the codec is rawvideo",
    "vp8_altref.webm": "the codec is vp8",
    "vp8_altref_own_time.webm": "the codec is vp8",
    "xvid_bframes.avi": "the codec is mpeg4",
}

REFUSED_BY_NVDEC = {
    "animated.gif": "the codec is gif",
    "av1_no_keyframe_flag.mp4": "does not begin with a true keyframe",
    "h264_444_odd_size.mp4": "the pixel format is yuv444p",
    "h264_interlaced.mp4": "it is interlaced",
    "h264_open_gop_cut_drops.mkv": "packets that show no frame",
    "h264_refresh_cut.mkv": "does not begin with a true keyframe",
    "h264_size_change.ts": "size or settings change part way",
    "mjpeg.avi": "the codec is mjpeg",
    "mpeg2.mpg": "it is MPEG-2",
    "mpeg2_two_dropped.mpg": "it is MPEG-2",
    "msmpeg4_no_index.avi": "the codec is msmpeg4v3",
    "multipart.mjpg": "the codec is mjpeg",
    "old_x264_444.mp4": "the pixel format is yuv444p",
    "qtrle_gray.mov": "the codec is qtrle",
    "raw_pal8.avi": "the codec is rawvideo",
    "vp8_altref.webm": "the codec is vp8",
    "vp8_altref_own_time.webm": "the codec is vp8",
    "xvid_bframes.avi": "packed B pictures",
}


def refusal(name, backend, device, is_stand_in):
    """What a named backend must say of a file, or `None` if it must read it."""
    if backend in ("auto", "pyav"):
        return None
    if backend == "nvdec" and (name in REFUSED_BY_NVDEC or is_stand_in):
        return REFUSED_BY_NVDEC.get(name)
    if backend == "decord" or (backend == "dali" and name in REFUSED_BY_DECORD):
        return REFUSED_BY_DECORD.get(name)
    if (backend, device) == ("dali", "cpu"):
        return None if name.startswith(("vp9", "cost_live")) else "only with device='cuda'"
    # What a card takes depends on its model, so there any refusal at routing will do.
    try:
        len(VideoLoader([CORPUS / name], backend=backend, device=device))
    except ClipError:
        return f"{backend} does not take a file when"
    return "size or settings change part way" if name == "h264_size_change.ts" else None


@every_backend
@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.slow
def test_ordinary_files_are_exact_or_refused_by_a_named_backend(
    name, backend, device, stand_in_folder
):
    if reason := refusal(name, backend, device, is_stand_in=bool(stand_in_folder)):
        with pytest.raises(ClipError, match=reason):
            list(VideoLoader([CORPUS / name], backend=backend, device=device))
        return
    answer = EXPECTED[name]
    frames, times_s = answer["frames"], answer["times_s"]
    starts = range(len(frames) - 1, -1, -11)[:16]
    clips = [CORPUS / name, *(Clip(CORPUS / name, times_s[start]) for start in starts)]
    whole, *tails = (
        batch.to("cpu") for batch in VideoLoader(clips, backend=backend, device=device)
    )

    assert numbers(whole) == [frames]
    assert whole.sizes.tolist() == [[answer["height"], answer["width"]]]
    np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    if answer["color"]:
        patches = barcode.read_patches(whole.video[0, -1].permute(1, 2, 0))
        assert np.abs(patches - barcode.PATCHES).max() <= 12
    assert [numbers(tail)[0] for tail in tails] == [frames[start:] for start in starts]


@every_backend
@pytest.mark.parametrize("name", REFUSED)
def test_broken_and_unsupported_files_are_named(name, backend, device):
    with pytest.raises(ClipError, match=f"{name}.*{EXPECTED[name].get('reason', '')}"):
        list(VideoLoader([CORPUS / name], backend=backend, device=device))
