"""The pictures of a batch, and of the glimpses, are read back."""

import shutil

import numpy as np
import pytest
import torch
from helpers import barcode
from helpers.cli import refuse, succeed
from PIL import Image, ImageDraw

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.cli.drawing import fonts
from gpuload.cli.drawing import sheet as drawing

PINK, YELLOW, GREY = (0xFF, 0xD9, 0xF7), (0xFF, 0xE6, 0x00), (0x55, 0x55, 0x55)


@pytest.fixture
def preview(tmp_path, monkeypatch):
    """Returns the sheet's pixels, and each text that was written on it."""
    texts, write = [], fonts.write

    def record(draw, at, text, **style):
        texts.append(text)
        write(draw, at, text, **style)

    def draw(clips, *flags):
        monkeypatch.setattr(fonts, "write", record)
        if isinstance(clips, list):
            ClipSet(clips).save(tmp_path / "clips.json")
            clips = tmp_path / "clips.json"
        succeed("preview", clips, "-o", tmp_path / "sheet.png", *flags)
        return np.array(Image.open(tmp_path / "sheet.png")), texts

    return draw


def tile(sheet, row, column, height=96, width=128):
    top, left = 114 + row * (height + 84), 12 + column * (width + 4)
    return sheet[top : top + height, left : left + width]


def real_width(sheet, row):
    """How much of the row's bar, which is 128 pixels wide, stands for real frames."""
    return (sheet[104 + row * 180, 12:140] == GREY).all(axis=1).sum()


def is_padding(pixels):
    return (pixels == PINK).all(axis=2).mean() > 0.8


def test_the_sheet_shows_the_batch_and_its_padding(barcodes, preview):
    clips = [
        Clip(barcodes(), 1, 2.5, {"verb": 7, "noun": 2}),
        Clip(barcodes(), 4, 4.5, {"verb": 1, "noun": 0}),
    ]
    sheet, texts = preview(clips, "--fps", 2, "--no-shuffle")
    shown = [barcode.read_index(tile(sheet, *at)) for at in [(0, 0), (0, 1), (0, 2), (1, 0)]]
    assert shown == [10, 15, 20, 40]
    assert (tile(sheet, 1, 1) == 255).all()
    assert [real_width(sheet, row) for row in range(2)] == [128, 43]
    assert texts[2] == "verb: class 7, noun: class 2"
    assert texts[4:8] == ["3 frames and no padding.", "1.00 s", "1.50 s", "2.00 s"]
    assert texts[10:] == ["1 frame and 2 steps of padding.", "4.00 s"]


def test_each_row_is_spread_over_its_own_length(barcodes, preview):
    clips = [Clip(barcodes()), Clip(barcodes(), 2, 3.9), Clip(barcodes(), 5, 5.3)]
    sheet, _ = preview(clips, "--fps", 10, "--no-shuffle")

    def shown(row, columns):
        return [barcode.read_index(tile(sheet, row, column)) for column in range(columns)]

    assert shown(0, 10) == [0, 7, 13, 20, 26, 33, 39, 46, 52, 59]
    assert shown(1, 10) == list(range(20, 39, 2))
    assert shown(2, 3) == [50, 51, 52]


def test_flips_and_the_padding_of_a_smaller_picture_show(barcodes, preview):
    clips = [barcodes(), barcodes(height=144, width=96)]
    sheet, texts = preview(clips, "--num-frames", 1, "--size", "whole", "--flip", 1, "--no-shuffle")
    assert barcode.read_index(tile(sheet, 0, 0)[:, ::-1]) == 30
    assert [is_padding(half) for half in np.hsplit(tile(sheet, 1, 0), 2)] == [False, True]
    assert "flipped" in texts[3]


def test_a_large_batch_is_thinned_and_says_so(barcodes, preview):
    sheet, texts = preview([barcodes()] * 17, "--fps", 5, "--size", 16, "--frame-budget", 600)
    assert "first 16 of 17 clips" in texts[1]
    assert texts[4] == "30 frames and no padding. Showing 10, evenly spaced."
    assert (texts[5], texts[14]) == ("0.00 s", "5.80 s")
    assert sheet.shape[0] < 3500
    assert sheet.shape[1] < 1400


def test_names_in_any_script_are_written(barcodes, preview, tmp_path):
    for name in ("動画", "写真", "vélo\n" + "long " * 40):
        (tmp_path / "videos" / name).mkdir(parents=True)
        shutil.copy(barcodes(), tmp_path / "videos" / name / "a.mp4")
    sheet, texts = preview(tmp_path / "videos", "--num-frames", 1, "--no-shuffle")
    assert {"写真 (1)", "動画 (2)"} < set(texts)
    assert (sheet[:, -10:] == 255).all()  # The long name stops before the edge.


def test_letters_that_no_font_has_still_differ():
    pictures = [Image.new("L", (200, 20), 255) for _ in range(2)]
    for picture, letter in zip(pictures, "\U0001d801\U0001d800", strict=True):
        fonts.write(ImageDraw.Draw(picture), (0, 0), letter, size=12, fill="black", width=200)
    assert pictures[0].tobytes() != pictures[1].tobytes()


def test_mistakes(barcodes, tmp_path):
    bad = tmp_path / "bad.mp4"
    bad.touch()
    refuse("preview", barcodes(), "-o", tmp_path / "sheet.txt", saying=r"\.png or \.jpg")
    refuse("preview", barcodes(), "-o", tmp_path / "no" / "sheet.png", saying="not a folder")
    refuse("preview", bad, "-o", tmp_path / "sheet.png", saying=r"bad\.mp4.*empty")
    refuse("preview", bad, "-o", tmp_path / "sheet.png", saying="add --on-error skip")
    Image.new("RGB", (8, 8)).save(still := tmp_path / "still.png")
    refuse("preview", still, "-o", still, saying="the source itself")


def test_glimpses_are_drawn_within_each_real_picture(barcodes):
    clips = [barcodes(), barcodes(height=144, width=96)]
    (batch,) = VideoLoader(clips, num_frames=1, batch_size=2)
    gaze = drawing.Gaze(torch.tensor([0.5, -0.5]).expand(2, 1, 1, 2), 24)
    sheet = np.array(drawing.draw_sheet(batch, "", [("", "")] * 2, gaze))
    for row, x in enumerate([96, 48]):
        ys, xs = (tile(sheet, row, 0) == YELLOW).all(axis=2).nonzero()
        assert (xs.min(), xs.max(), ys.min(), ys.max()) == (x - 8, x + 8, 16, 32)


def test_each_view_has_a_row(barcodes, preview):
    sheet, texts = preview([barcodes()], "--num-frames", 1, "--views", "3x1")
    assert [barcode.read_index(tile(sheet, row, 0)) for row in range(3)] == [10, 30, 50]
    assert sum(text.startswith("view ") for text in texts) == 3
    refuse("preview", barcodes(), "--views", "3x", saying="is not like 2, or 5x3")


def test_a_stride_is_not_blamed_for_the_default_fps(barcodes):
    flags = "--stride", 2, "--short-side", "064"  # The first release took such a number.
    refuse("preview", barcodes(), *flags, saying="--stride needs --num-frames")
