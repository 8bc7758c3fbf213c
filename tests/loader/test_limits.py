"""Absurd sizes are refused before they are allocated, with the option to change."""

import struct

import pytest
import torch
from helpers.videos import HEIGHT, WIDTH, record

from gpuload import Clip, ClipError, VideoLoader


@pytest.mark.parametrize("indexed_before", [False, True])
def test_pixels_a_frame(barcodes, tmp_path, indexed_before):
    def loader(limit):
        return VideoLoader([barcodes()], max_frame_pixels=limit, index_dir=tmp_path)

    if indexed_before:
        assert len(loader(HEIGHT * WIDTH)) == 1
    with pytest.raises(ClipError, match=r"192 x 144 .* raise max_frame_pixels"):
        len(loader(HEIGHT * WIDTH - 1))


def test_a_tiny_file_with_huge_frames_is_refused_by_default(tmp_path):
    path = record(tmp_path / "a.gif", "gif", stamps=range(2), pixel_format="rgb8")
    data = path.read_bytes()
    path.write_bytes(data[:6] + struct.pack("<2H", 12000, 12000) + data[10:])
    with pytest.raises(ClipError, match="max_frame_pixels=67,108,864"):
        len(VideoLoader([path]))


def test_frames_a_clip(barcodes):
    with pytest.raises(ClipError, match=r"has 5,999,000 frames.*Lower fps .* or set max_frames"):
        len(VideoLoader([barcodes()], fps=1e6))
    with pytest.warns(UserWarning, match="max_frames=2"):
        (batch,) = VideoLoader([barcodes()], fps=1e6, max_frames=2)
    assert batch.lengths.tolist() == [2]


def test_bytes_a_batch(barcodes):
    def loader(limit):
        clips = [Clip(barcodes(), 0, end_s) for end_s in (0.1, 0.1, 0.1, 0.5)]
        return VideoLoader(clips, size=10, dtype=torch.float32, batch_size=2, max_batch_bytes=limit)

    assert max(batch.video.nbytes for batch in loader(12_000)) == 12_000
    with pytest.raises(ValueError, match=r"\[2, 5, 3, 10, 10\].*number 3.*raise max_batch_bytes"):
        len(loader(11_999))


def test_a_huge_batch_is_refused_by_default(barcodes):
    with pytest.raises(ValueError, match="max_batch_bytes=34,359,738,368"):
        len(VideoLoader([barcodes()], size=100_000))


def test_a_tiny_box_is_not_cut_from_a_huge_scaled_picture(barcodes):
    options = {"size": 512, "crop": "random_resized", "crop_scale": (1e-4, 1e-4)}
    (batch,) = VideoLoader([barcodes(frames=1)], device="cpu", **options)
    assert batch.video.shape == (1, 1, 3, 512, 512)


def test_clamped_ends_are_counted(barcodes):
    clips = [Clip(barcodes(), 5, end_s) for end_s in (None, 6.0, 6.0005, 6.1, 100)]
    description = VideoLoader(clips).describe()
    assert description.clamped == 2
    assert "and clamped: 2" in str(description)
