"""Drawing a batch as a sheet: a row of frames for each clip, with a bar for its padding."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from gpuload._common.wording import counted
from gpuload.batch import Batch
from gpuload.cli.drawing import fonts
from gpuload.clips.arguments import place_to_write

MOST_ROWS, MOST_COLUMNS = 16, 10

_TILE = 128
"""This is the longer side of a frame on the sheet, in pixels."""
_MARGIN, _GAP, _LINE = 12, 4, 18
_BAR_WIDTH, _BAR_HEIGHT = 128, 8
_NARROWEST_COLUMN, _NARROWEST_SHEET = 64, 800
_INK, _FAINT_INK = "#111111", "#555555"
_PADDING, _STRIPES = "#ffd9f7", "#e000b0"
_GLIMPSE, _PATH = "#ffe600", "#00c8ff"


class Gaze(NamedTuple):
    locations: torch.Tensor
    """They are ``[B, T, G, 2]``, as the model gives them."""
    glimpse_size: int


def picture_path(text: str) -> Path:
    """Check a flag's value, so that a wrong path is found before the work is done."""
    path = place_to_write("An output", text)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg") or path.is_dir():
        raise ValueError(f"{path} is not the name of a .png or .jpg file.")
    if not path.parent.is_dir():
        raise ValueError(f"{path.parent} is not a folder.")
    return path


def draw_sheet(
    batch: Batch, title: str, captions: Sequence[tuple[str, str]], gaze: Gaze | None = None
) -> Image.Image:
    """Draw a uint8 batch's first rows: one for each caption, which is a heading and a detail.

    Each row's pictures are spread over its own length, as most rows are far shorter than a batch.
    """
    rows, steps, _, height, width = batch.video.shape
    lengths = batch.lengths[: len(captions)].tolist()
    scale = _TILE / max(height, width)
    tile_width, tile_height = _scaled(width, height, scale)
    column_width = max(tile_width, _NARROWEST_COLUMN) + _GAP
    row_height = tile_height + 4 * _LINE + _MARGIN
    inner = max(min(max(lengths), MOST_COLUMNS) * column_width - _GAP, _NARROWEST_SHEET)
    top = 2 * (_MARGIN + _LINE)
    sheet = Image.new("RGB", (inner + 2 * _MARGIN, top + len(captions) * row_height), "white")
    draw = ImageDraw.Draw(sheet)

    def write_pair(y: int, heading: str, detail: str) -> None:
        fonts.write(draw, (_MARGIN, y), heading, size=15, fill=_INK, width=inner)
        fonts.write(draw, (_MARGIN, y + _LINE), detail, size=12, fill=_FAINT_INK, width=inner)

    notes = ["Pink is padding."]
    if gaze is not None:
        notes.append("Yellow boxes are the sharpest patches, and the blue line is the path so far.")
    if len(captions) < rows:
        noun = "rows" if batch.views.any() else "clips"
        notes.append(f"Showing the first {len(captions)} of {rows} {noun}.")
    write_pair(_MARGIN, title, " ".join(notes))
    for row, (caption, length) in enumerate(zip(captions, lengths, strict=True)):
        y = top + row * row_height
        write_pair(y, *caption)
        _draw_bar(sheet, y + 2 * _LINE, length, steps)
        shown = np.linspace(0, length - 1, min(length, MOST_COLUMNS)).round().astype(int)
        for column, frame in enumerate(shown.tolist()):
            x, tile_y = _MARGIN + column * column_width, y + 3 * _LINE
            sheet.paste(_stripes(tile_width, tile_height), (x, tile_y))
            sheet.paste(_picture(batch, row, frame, scale, gaze), (x, tile_y))
            time, at = f"{batch.times_s[row, frame]:.2f} s", (x, tile_y + tile_height)
            fonts.write(draw, at, time, size=12, fill=_FAINT_INK, width=column_width)
    return sheet


def _draw_bar(sheet: Image.Image, y: int, length: int, steps: int) -> None:
    """Show how much of a row is real frames, and say it in words."""
    # Rounding must hide neither a single frame nor a single step of padding.
    real_width = round(_BAR_WIDTH * length / steps)
    real_width = min(max(real_width, length > 0), _BAR_WIDTH - (length < steps))
    bar = _stripes(_BAR_WIDTH, _BAR_HEIGHT)
    bar.paste(_FAINT_INK, (0, 0, real_width, _BAR_HEIGHT))
    sheet.paste(bar, (_MARGIN, y + _GAP))
    padding = counted(steps - length, "step") + " of" if length < steps else "no"
    words = f"{counted(length, 'frame')} and {padding} padding."
    if length > MOST_COLUMNS:
        words += f" Showing {MOST_COLUMNS}, evenly spaced."
    x = _MARGIN + _BAR_WIDTH + _GAP
    draw, width = ImageDraw.Draw(sheet), sheet.width - x - _MARGIN
    fonts.write(draw, (x, y), words, size=12, fill=_FAINT_INK, width=width)


def _scaled(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _stripes(width: int, height: int) -> Image.Image:
    picture = Image.new("RGB", (width, height), _PADDING)
    draw = ImageDraw.Draw(picture)
    for x in range(0, width + height, 12):
        draw.line([(x, 0), (x - height, height)], _STRIPES)
    return picture


def _picture(batch: Batch, row: int, frame: int, scale: float, gaze: Gaze | None) -> Image.Image:
    """Draw the part of one frame that is not padding."""
    height, width = batch.sizes[row].tolist()
    pixels = batch.video[row, frame, :, :height, :width].permute(1, 2, 0).cpu().numpy()
    size = _scaled(width, height, scale)
    resampling = Image.Resampling.NEAREST if scale.is_integer() else Image.Resampling.BILINEAR
    picture = Image.fromarray(pixels).resize(size, resampling)
    if gaze is not None:
        points = (gaze.locations[row, : frame + 1].cpu() + 1) / 2 * torch.tensor(size)
        draw, half = ImageDraw.Draw(picture), gaze.glimpse_size * scale / 2
        draw.line(points.flatten().tolist(), _PATH, 2)
        for x, y in points[-1].tolist():
            draw.rectangle((x - half, y - half, x + half, y + half), outline=_GLIMPSE, width=2)
    return picture
