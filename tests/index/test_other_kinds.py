"""A healthy file of a kind that gpuload does not read is told apart from a damaged video."""

import gzip
import io
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.paths import CORPUS
from helpers.videos import footage
from PIL import Image

from gpuload import Clip, ClipError, VideoLoader
from gpuload.clips.errors import as_clip_error

TWO_TILES = Path(__file__).with_name("two_tiles.heic")
"""pillow-heif wrote this grey picture of 128 x 64 with ``tile_size=64``."""


def reason(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(ClipError) as caught:
        len(VideoLoader([tmp_path / "a.mp4"], index_dir=False, num_workers=0))
    return caught.value.reason


def saved(format, **options):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def array():
    np.save(file := io.BytesIO(), np.ones(9))
    return file.getvalue()


def video():
    return footage("carphone_distorted.mp4").read_bytes()


KINDS = {
    "is a PDF": lambda: saved("PDF"),
    "is text": lambda: "Crème brûlée, 動画\n".encode() * 40,
    "is a web page": lambda: b"\n<!DOCTYPE html><title>403 Forbidden</title>",
    "is a Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
    "is a playlist": lambda: b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n0.ts\n",
    "is a NumPy array": array,
    "compressed with gzip": lambda: gzip.compress(video(), mtime=0),
    "one segment of a stream": lambda: b"\0\0\0\x0cstypmsdh\0\0\0\x08moof\0\0\0\x08mdat",
    "any kind that FFmpeg recognises": lambda: b"SQLite format 3\0" + bytes(200),
    "has sound but no video": (CORPUS / "broken_audio_only.mp4").read_bytes,
    "no decoder": lambda: video().replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzC"),
    "of several pictures": lambda: saved(
        "WEBP", save_all=True, append_images=[Image.new("RGB", (64, 64))]
    ),
    "made of tiles": TWO_TILES.read_bytes,
}


@pytest.mark.parametrize("words", KINDS)
def test_another_kind_of_file_is_named_and_not_called_damaged(tmp_path, words):
    found = reason(tmp_path, KINDS[words]())
    assert words in found
    assert "damaged" not in found


def test_a_pdf_is_not_taken_for_the_jpeg_in_it(tmp_path):
    (tmp_path / "a.pdf").write_bytes(saved("PDF"))
    with pytest.raises(ClipError, match="is a PDF"):
        len(VideoLoader([tmp_path / "a.pdf"], index_dir=False, num_workers=0))


def test_a_download_that_stopped_before_the_header_is_called_truncated(tmp_path):
    whole = video()
    assert whole.index(b"moov") > 2000
    assert "truncated" in reason(tmp_path, whole[:2000])


@pytest.mark.parametrize("start", [b"", b"\x1a\x45\xdf\xa3"], ids=["zeros", "matroska"])
def test_what_may_have_been_a_video_is_still_called_damaged(tmp_path, start):
    assert "damaged" in reason(tmp_path, start + bytes(3000))


def test_a_feature_that_ffmpeg_lacks_is_not_called_damage():
    with pytest.raises(ClipError, match="uses a feature that"), as_clip_error(Clip("a.mp4")):
        av.error.err_check(-av.error.tag_to_code(b"PAWE"))
