"""What is particular to NVDEC. It runs on a card if there is one, and else on the stand-in."""

import os
import subprocess
import sys

import numpy as np
import pytest
import stand_in
import torch
from helpers import barcode
from helpers.cli import succeed
from helpers.videos import HEIGHT, WIDTH, difference, numbers, record, recropped, resized

from gpuload import Clip, ClipError, VideoLoader
from gpuload._common import pattern
from gpuload.decode import choices
from gpuload.decode.nvdec.card import card as card_numbered
from gpuload.decode.nvdec.pool import MOST_DECODERS

pytestmark = pytest.mark.needs("nvdec")
on_the_stand_in = pytest.mark.needs("stand-in")
SIZE = (HEIGHT, WIDTH)
OR_PYAV = ("nvdec", "pyav")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.needs("cuda"))])
def device(request):
    return request.param


def require_engine(codec, bits=8):
    if not card_numbered(0).limits(codec, bits).is_supported:
        pytest.skip("this GPU has no engine for it")


def ready(clips, card, **options):
    """A loader whose trials are over, and are not counted."""
    loader = VideoLoader(clips, **{"backend": "nvdec", "device": "cpu"} | options)
    len(loader)
    card.reset()
    return loader


@pytest.mark.parametrize(
    ("codec", "suffix", "bits", "open_gops"),
    [
        ("h264", ".mp4", 8, True),
        ("h264", ".ts", 8, True),
        ("hevc", ".mp4", 8, True),
        ("hevc", ".ts", 8, True),
        ("hevc", ".mkv", 10, True),
        ("av1", ".mp4", 8, False),
        ("av1", ".webm", 10, False),
        ("mpeg4", ".avi", 8, True),
    ],
)
@pytest.mark.slow
def test_it_takes_what_dali_cannot(device, tmp_path, codec, suffix, bits, open_gops):
    require_engine(codec, bits)
    path = record(
        tmp_path / f"a{suffix}",
        *pattern.encoder_for(codec, open_gops=open_gops),
        pixel_format="yuv420p" if bits == 8 else "yuv420p10le",
        size=SIZE,
    )
    spans = [(first, min(first + length, 60)) for first in range(0, 60, 3) for length in (1, 11)]
    clips = [Clip(path, first / 25, stop / 25) for first, stop in spans]
    for batch_size in (1, 8):  # In a batch, the clips that overlap share a decode.
        loader = VideoLoader(clips, batch_size=batch_size, backend="nvdec", device=device)
        found = [row for batch in loader for row in numbers(batch)]
        assert found == [list(range(*span)) for span in spans]
    (ours,) = VideoLoader([path], size=96, backend="nvdec", device=device)
    (pyav,) = VideoLoader([path], size=96, backend="pyav", device="cpu")
    assert difference(ours.video.cpu(), pyav.video) < 2.5


def test_mpeg2_is_left_to_the_cpu(tmp_path):
    path = record(tmp_path / "a.mpg", *pattern.encoder_for("mpeg2video"), size=SIZE)
    with pytest.raises(ClipError, match="MPEG-2, of which a real GPU has given wrong pictures"):
        len(VideoLoader([path], backend="nvdec"))


def test_saturated_bt709_colours_are_not_clipped(device, barcodes):
    path = barcodes(frames=1, colorspace=1)
    (ours,), (pyav,) = (VideoLoader([path], backend=name, device=device) for name in OR_PYAV)
    found, right = (
        barcode.read_patches(b.video[0, 0].cpu().permute(1, 2, 0)) for b in (ours, pyav)
    )
    assert np.abs(found - right).max() <= 3


@on_the_stand_in
@pytest.mark.slow
def test_a_thousand_clips_reuse_the_pools_decoders_and_map_only_what_is_wanted(barcodes, card):
    files = [barcodes(), barcodes(first=1000)]
    clips = [Clip(files[n % 2], n % 53 / 10, (n % 53 + 7) / 10) for n in range(1000)]
    loader = ready(clips, card, fps=3, size=16, batch_size=2, num_workers=4)
    frames = sum(int(batch.lengths.sum()) for batch in loader)
    assert 1 <= card.decoders_made <= 4
    assert card.pictures_mapped == frames < card.pictures_decoded / 2
    assert card.reconfigurations == card.maps_on_default_stream == card.shared_streams == 0
    assert card.decoders_alive == card.bytes_held == 0


@on_the_stand_in
@pytest.mark.slow
def test_each_size_has_its_own_decoders_and_the_pool_is_bounded(barcodes, card):
    heights = range(HEIGHT, HEIGHT + 2 * (MOST_DECODERS + 4), 2)
    files = [barcodes(frames=3, first=height, height=height) for height in heights]
    loader = ready(files * 2, card, batch_size=5, num_workers=3)
    found = [row for batch in loader for row in numbers(batch)]
    assert found == [[height, height + 1, height + 2] for height in heights] * 2
    assert (card.most_decoders_alive, card.reconfigurations) == (MOST_DECODERS, 0)
    assert card.most_bytes_held <= loader.describe().decode_bytes


@on_the_stand_in
def test_one_shown_size_that_is_coded_in_two_ways_has_two_decoders(tmp_path, card):
    def hevc(block):
        parameters = {"x265-params": f"log-level=none:pools=none:ctu=32:min-cu-size={block}"}
        return record(tmp_path / f"{block}.mp4", "libx265", parameters, size=(152, 192))

    clips = [Clip(path, 0, 0.08) for path in (hevc(8), hevc(32))]
    assert [numbers(batch) for batch in ready(clips, card, num_workers=0)] == [[[0, 1]]] * 2
    assert (card.decoders_made, card.reconfigurations) == (2, 0)


@on_the_stand_in
def test_the_cap_limits_the_decoders_however_many_threads_there_are(barcodes, card):
    clips = [Clip(barcodes(first=1000 * (n % 4)), 0, 2) for n in range(16)]
    one = ready(clips, card, num_workers=1).describe().decode_bytes
    loader = ready(clips, card, batch_size=4, num_workers=8, max_decode_bytes=2 * one + 1)
    assert len(list(loader)) == 4
    assert card.decoders_made <= 2
    assert loader.describe().decode_bytes <= 2 * one + 1
    with pytest.raises(ClipError, match="too large for max_decode_bytes"):
        ready(clips, card, max_decode_bytes=one - 1)


@on_the_stand_in
@pytest.mark.slow
def test_memory_does_not_grow_with_a_clip_and_is_all_described(barcodes, card):
    def peaks(frames):
        loader = ready([barcodes(frames=frames)], card, size=8, num_workers=0)
        with torch.profiler.profile(profile_memory=True) as profile:
            (batch,) = loader
        events = sorted(profile.profiler.kineto_results.events(), key=lambda own: own.start_ns())
        torch_bytes = np.cumsum([own.nbytes() for own in events if own.name() == "[memory]"]).max()
        assert batch.lengths.tolist() == [frames]
        return card.most_bytes_held + torch_bytes, loader.describe().decode_bytes

    (short, promised), (long, promised_for_long) = peaks(24), peaks(480)
    assert long < 1.1 * short
    session_bytes = 64 << 20  # A real driver takes this, and the stand-in does not.
    assert long + session_bytes < promised == promised_for_long


@on_the_stand_in
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(
    "room", [1, 15 * 256 * HEIGHT * 3 // 2], ids=["at once", "for its first picture"]
)
def test_a_lack_of_memory_moves_the_work_to_the_cpu(barcodes, card, caplog, workers, room):
    clips = [Clip(barcodes(first=1000 * (n % 3)), n / 10, (n + 2) / 10) for n in range(12)]
    loader = ready(clips, card, backend=OR_PYAV, batch_size=3, num_workers=workers)
    assert loader.describe().backends == {"nvdec": 3}
    card.memory_bytes = room
    for _ in range(2):
        found = [row for batch in loader for row in numbers(batch)]
        assert found == [[n % 3 * 1000 + n, n % 3 * 1000 + n + 1] for n in range(12)]
    assert loader.describe().reasons == {"pyav": {"nvdec ran out of GPU memory": 3}}
    assert caplog.text.count("from now on") == caplog.text.count("ran out of memory") == 1
    assert card.bytes_held == 0


@on_the_stand_in
def test_auto_goes_on_if_even_the_trial_has_no_memory(barcodes, card, caplog, monkeypatch):
    monkeypatch.setattr(choices, "_AUTO_ON_GPU", {"cpu": ["nvdec"]})
    clips = [Clip(barcodes(codec), 0, 0.2) for codec in ("h264", "hevc-open")]
    assert VideoLoader(clips, device="cpu").describe().backends == {"nvdec": 2}
    card.memory_bytes = 1
    assert numbers(*VideoLoader(clips, batch_size=2, device="cpu")) == [[0, 1]] * 2
    assert caplog.text.count("from now on") == 1


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA error: out of memory")],
)
def test_a_lack_of_memory_in_torch_moves_the_work_too(barcodes, monkeypatch, error):
    def fail(*_):
        raise error

    loader = VideoLoader([Clip(barcodes(), 0, 0.2)], backend=OR_PYAV)
    assert loader.describe().backends == {"nvdec": 1}
    monkeypatch.setattr("gpuload.decode.nvdec.backend.crop_to_rgb", fail)
    assert numbers(*loader) == [[0, 1]]
    assert loader.describe().backends == {"pyav": 1}


@on_the_stand_in
def test_a_gpu_with_no_room_for_a_context_is_passed_over(barcodes, card, caplog):
    card_numbered.cache_clear()
    card.has_no_room_for_a_context = 1
    assert numbers(*VideoLoader([Clip(barcodes(), 0, 0.1)], backend=OR_PYAV)) == [[0]]
    assert "nvdec ran out of GPU memory" in caplog.text


@on_the_stand_in
def test_a_lack_of_memory_is_raised_where_there_is_no_other_backend(barcodes, card):
    loader = ready([barcodes()], card, on_error="skip")
    card.memory_bytes = 1
    with pytest.raises(MemoryError):
        list(loader)


@on_the_stand_in
def test_a_card_that_gives_wrong_colours_fails_its_trial(barcodes, card):
    card.swaps_chroma = 1
    with pytest.raises(ClipError, match=r"trial decode .* does not match"):
        ready([barcodes()], card)


@on_the_stand_in
def test_leading_pictures_shift_no_frame_in_a_parser_that_sorts_timestamps(barcodes, card):
    card.sorts_timestamps = 1
    files = [barcodes(codec) for codec in ("h264", "hevc-open", "h264-open")]
    clips = [Clip(path, 2.4, 2.8) for path in files]
    loader = VideoLoader(clips, batch_size=3, backend=OR_PYAV, device="cpu")
    # Only H.264 is given leading pictures. They never come out, so its trial fails.
    assert loader.describe().backends == {"nvdec": 2, "pyav": 1}
    assert numbers(*loader) == [[24, 25, 26, 27]] * 3


@on_the_stand_in
def test_a_codec_that_the_card_lacks_goes_to_the_next_backend(barcodes, card, caplog):
    card_numbered.cache_clear()
    card.missing_codecs = stand_in.CODEC_BITS["h264"]
    clips = [Clip(barcodes(codec), 0, 0.2) for codec in ("h264", "hevc")]
    loader = VideoLoader(clips, batch_size=2, backend=OR_PYAV, device="cpu")
    try:
        assert numbers(*loader) == [[0, 1]] * 2
    finally:
        card_numbered.cache_clear()
    assert loader.describe().backends == {"nvdec": 1, "pyav": 1}
    assert "8-bit h264 (the GPU has no decoder engine for it" in caplog.text


def test_inspect_says_when_the_decoders_leave_no_room_for_batches(barcodes):
    report = succeed("inspect", barcodes(), "--backend=nvdec", "--num-workers=4", "--memory=100MB")
    assert "nvdec: 1" in report
    assert "decoders alone take" in report


@on_the_stand_in
def test_auto_never_uses_the_gpu_for_batches_on_the_cpu(barcodes, card):
    assert numbers(*VideoLoader([Clip(barcodes(), 0, 0.1)], device="cpu")) == [[0]]
    assert card.decoders_made == 0


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "mpeg4", "av1"])
def test_a_change_of_size_is_never_scaled_in_silence(device, tmp_path, codec):
    require_engine(codec)
    clips = [Clip(resized(tmp_path, codec), 1.3, 1.38)]
    with pytest.raises(ClipError, match="size or settings change"):
        list(VideoLoader(clips, backend="nvdec", device=device))
    (pyav,) = VideoLoader(clips, backend="pyav", device="cpu")
    assert numbers(*VideoLoader(clips, backend=OR_PYAV, device=device)) == numbers(pyav)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("side", ["top", "left"])
def test_a_crop_that_the_library_would_ignore_is_refused(barcodes, tmp_path, codec, side):
    path = recropped(barcodes(codec), tmp_path / "a.mp4", f"crop_{side}=32")
    with pytest.raises(ClipError, match="crops the top or the left"):
        len(VideoLoader([path], backend="nvdec"))


@on_the_stand_in
@pytest.mark.parametrize(
    ("missing", "advice"),
    [
        ("libcuda.so.1", "NVIDIA's driver is missing (in Docker, give --gpus all"),
        ("libnvcuvid.so.1", "libnvcuvid is missing (in Docker, set NVIDIA_DRIVER_CAPABILITIES"),
        ("libnvidia-encode.so.1", "install the driver's libnvidia-encode package"),
    ],
)
@pytest.mark.slow
def test_a_missing_library_is_one_sentence(barcodes, stand_in_folder, tmp_path, missing, advice):
    for name in set(stand_in.LIBRARIES) - {missing}:
        (tmp_path / name).symlink_to(stand_in_folder / name)
    command = [sys.executable, "-m", "gpuload", "preview", barcodes(), "--backend=nvdec"]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    run = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    (line,) = run.stderr.splitlines()
    assert advice in line
