"""``gpuload preview``: a real batch, as a picture."""

from pathlib import Path, PurePath
from typing import Any

import click
import numpy as np

from gpuload._common.wording import counted
from gpuload.batch import Batch
from gpuload.cli.drawing import sheet
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.clips import Clip
from gpuload.labels.classes import Classes
from gpuload.labels.words import in_words
from gpuload.loader import VideoLoader
from gpuload.sources import folders
from gpuload.sources.locations import name_of

_EXAMPLES = """\b
Examples:
  gpuload preview my_videos -o sheet.png
  gpuload preview train.csv --root videos --fps 8 --size 224 --crop random
"""
_IDLE = "idle", "This row has no clip to play."


@click.command("preview", epilog=_EXAMPLES)
@source_options()
@click.option(
    "-o",
    "--output",
    type=sheet.picture_path,
    metavar="FILE",
    default="sheet.png",
    help="The picture to write.",
)
@click.option("--shuffle/--no-shuffle", default=True, help="Random clips, or the first.")
@loading_options(
    *("fps", "num_frames", "stride", "fill", "fps_jitter", "tolerance_s"),
    *("max_frames", "overlong", "temporal", "short_side", "size", "crop"),
    *("flip", "views", "batch_size", "frame_budget", "chunk_frames"),
    *("seed", "backend", "device", "on_error", "timeout_s"),
    fps=4,
    max_frames=64,
    short_side=128,
    batch_size=8,
)
def command(source: Source, loading: dict[str, Any], output: Path, shuffle: bool) -> None:
    """Draw a batch as the model will see it, with labels and padding.

    SOURCE is an annotation file, a manifest, a folder or one video. Another --seed draws another
    batch.
    """
    everything = source.read()
    clips = list(everything)
    if output.exists() and folders.is_same_file(output, source.path):
        raise ValueError(f"{output} is the source itself. Give another --output.")
    if loading["frame_budget"] is None:  # Then any clips make a batch, and the rest need no index.
        rng = np.random.default_rng(loading["seed"])
        order = rng.permutation(len(clips)) if shuffle else np.arange(len(clips))
        clips = [clips[n] for n in order[: loading["batch_size"]].tolist()]
    loading["max_error_share"] = 1 if loading["on_error"] == "skip" else None
    with VideoLoader(clips, shuffle=shuffle, prefetch=0, **loading) as loader:
        batch = next((batch for batch in loader if batch.mask.any()), None)
    if batch is None:
        raise ValueError("No clip of the batch can be loaded. gpuload inspect lists the bad files.")

    shown = batch.clips[: sheet.MOST_ROWS]
    captions = [
        (_label(clip, everything.classes), _detail(clip, batch, row)) if clip else _IDLE
        for row, clip in enumerate(shown)
    ]
    padding = 1 - batch.mask.float().mean().item()
    title = f"video {list(batch.video.shape)}, {padding:.0%} of its frames padding"
    sheet.draw_sheet(batch, title, captions).save(output)
    drawn = int(((batch.views == 0) & (batch.indices >= 0))[: len(shown)].sum())
    echo(f"Drew {counted(drawn, 'clip')} in {output}: {title}.")


def _label(clip: Clip, classes: Classes) -> str:
    if clip.segments:
        return f"untrimmed, with {counted(len(clip.segments), 'segment')}"
    return in_words(clip.label, classes)


def _detail(clip: Clip, batch: Batch, row: int) -> str:
    end = "the end" if clip.end_s is None else f"{clip.end_s:g} s"
    left, top, right, bottom = batch.boxes[row].tolist()
    box = f"crop x {left:.0f} to {right:.0f}, y {top:.0f} to {bottom:.0f}"
    parts = [f"{clip.start_s:g} s to {end}", box]
    if batch.views.any():
        parts.insert(0, f"view {batch.views[row]}")
    if batch.flipped[row]:
        parts.append("flipped")
    return "  |  ".join([*parts, "/".join(PurePath(name_of(clip.path)).parts[-2:])])
