"""The known build of decord is spared work, and gives what it gives when it is left alone."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers.paths import CORPUS
from helpers.videos import join, recropped

from gpuload._common.encode import write_video
from gpuload._common.errors import BadVideoError
from gpuload.decode import decord as backend_module
from gpuload.decode.decord import DecordBackend
from gpuload.decode.decord_primer import primer_for
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import DecodeTask, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.summary import Traits
from gpuload.index.types import VideoFile
from gpuload.index.units import START_CODE, length_size, nal_units, packet_of
from gpuload.plan.geometry import AxisCrop, StoredCrop

pytestmark = [
    pytest.mark.needs("decord"),
    pytest.mark.skipif(sys.platform != "linux", reason="the known build is for Linux"),
]

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
READABLE = [
    name for name, own in EXPECTED.items() if own["kind"] != "broken" and "reason" not in own
]


@pytest.fixture
def plain(monkeypatch):
    """The backend as it is with any other build."""
    assert DecordBackend()._shortcuts
    with monkeypatch.context() as patch:
        patch.setattr(backend_module, "shortcuts_for", lambda version: None)
        return DecordBackend()


def noise(path, height=66, width=118, frames=5, **settings):
    """Every pixel differs from its neighbours, so that the least shift shows."""
    pictures = np.random.default_rng(0).integers(256, size=(frames, height, width, 3), dtype="u1")
    write_video(path, pictures, fps=10, **settings)
    return path


def random_crop(rng, scale):
    lengths = [int(rng.integers(1, side, endpoint=True)) for side in scale]
    y, x = (
        AxisCrop(side, int(rng.integers(side - length, endpoint=True)), length)
        for side, length in zip(scale, lengths, strict=True)
    )
    return StoredCrop(y, x, False, False, False)


def task_for(index, frames, crops=None):
    y, x = (AxisCrop(side, 0, side) for side in (index.stream.height, index.stream.width))
    crops = crops or [StoredCrop(y, x, False, False, False)]
    parts = [RowPart(row, 0, np.array(frames), crop) for row, crop in enumerate(crops)]
    cut, runs = fetch_alone(parts[0], VideoFile.of(index), index, Entry.CLEAN)
    return DecodeTask(replace(cut, parts=parts), runs)


def pixels(backend, task):
    return [
        (part.row, first, band.shape, band.tobytes())
        for part, first, (band,) in backend.decode([task])
    ]


def compare(plain, index, frames, rounds, most_crops=1):
    """Take random crops, unscaled and at random scales."""
    rng, size = np.random.default_rng(0), (index.stream.height, index.stream.width)
    for _ in range(rounds):
        for scale in size, rng.integers(16, 200, 2).tolist():
            crops = [random_crop(rng, scale) for _ in range(rng.integers(most_crops) + 1)]
            task = task_for(index, frames, crops)
            own = pixels(DecordBackend(), task)
            assert len(own) == len(frames) * len(crops)
            assert own == pixels(plain, task), (index.path, crops)


@pytest.mark.slow
def test_every_file_of_the_corpus_keeps_its_pixels(plain):
    indexes = {name: build_index(CORPUS / name) for name in READABLE}
    taken = [name for name in READABLE if not plain.refusal(Traits.of(indexes[name]), 1)]
    assert len(taken) > 30
    for name in taken:
        frames = sorted(range(len(EXPECTED[name]["frames"]))[:110][::-13])
        compare(plain, indexes[name], frames, rounds=1)


X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1", "preset": "ultrafast"}
VP9 = {"deadline": "realtime"}
KINDS = {
    "plain": {},
    "narrow": {"height": 16, "width": 16},
    "full range": {"full_range": True, "colorspace": 1},
    "BT.709": {"colorspace": 1},
    "interlaced": {"height": 64, "options": {"x264-params": "interlaced=1"}},
    "4:2:2": {"pixel_format": "yuv422p", "full_range": True},
    "4:4:4": {"pixel_format": "yuv444p", "height": 65, "width": 117},
    "10 bits": {"pixel_format": "yuv420p10le", "full_range": True},
    "last header number": {"options": {"x264-params": "sps-id=31"}},
    "HEVC": {"encoder": "libx265", "options": X265},
    "HEVC, full range": {"encoder": "libx265", "options": X265, "full_range": True},
    "VP9": {"encoder": "libvpx-vp9", "options": VP9, "height": 65, "width": 117},
    "VP9, full range": {"encoder": "libvpx-vp9", "options": VP9, "full_range": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_crops_of_any_place_and_size_keep_their_pixels(plain, tmp_path, kind):
    index = build_index(noise(tmp_path / "noise.mp4", **KINDS[kind]))
    compare(plain, index, [1, 3], rounds=16 if kind == "plain" else 2, most_crops=2)


def test_a_picture_that_its_header_crops_keeps_its_pixels(plain, tmp_path):
    whole = noise(tmp_path / "noise.mp4", width=192)
    index = build_index(recropped(whole, tmp_path / "cropped.mp4", "crop_top=6:crop_left=10"))
    compare(plain, index, [1, 3], rounds=3)


@pytest.mark.parametrize("change", [{"full_range": True}, {"width": 64, "height": 32}])
def test_a_later_header_of_another_format_is_followed(plain, tmp_path, change):
    parts = []
    for number, own in enumerate([{}, change]):
        edges_s = [number + n / 10 for n in range(6)]
        parts.append(noise(tmp_path / f"{number}.ts", edges_s=edges_s, options={"bf": "0"}, **own))
    index = build_index(join(tmp_path / "joined.ts", *parts))
    compare(plain, index, [1, 7], rounds=2)
    compare(plain, index, [7], rounds=2)


def test_the_primer_replaces_none_of_the_streams_own_headers(barcodes):
    stream = build_index(barcodes()).stream
    (packet,) = primer_for(stream).packets
    *headers, _ = map(bytes, nal_units(packet, length_size(stream)))
    for header in headers:
        assert primer_for(replace(stream, extradata=START_CODE + header)) is None


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize(
    ("wanted", "lost"),
    [([0], [0]), ([3], range(4)), ([3], [1]), ([1, 3], [1]), ([3], [3]), ([199], range(1, 200))],
)
def test_lost_pictures_are_an_error(plain, tmp_path, is_plain, wanted, lost):
    """The decoder takes these packets without a word, and gives nothing for them."""
    options = {"preset": "ultrafast", "g": "999"}
    index = build_index(noise(tmp_path / "noise.mp4", 16, 16, wanted[-1] + 1, options=options))
    task = task_for(index, wanted)
    for place in lost:
        task.runs[0].packets[place] = memoryview(packet_of([b"\x0c\xff\x80"], 4))
    with pytest.raises(BadVideoError, match="could not be decoded by decord"):
        pixels(plain if is_plain else DecordBackend(), task)
