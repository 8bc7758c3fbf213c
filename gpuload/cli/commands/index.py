"""``gpuload index``: a dataset's indexes in one file, which can be shipped beside the data."""

import warnings
from pathlib import Path
from typing import Any

import click

from gpuload._common.messages import Message
from gpuload._common.wording import counted, examples, in_bytes
from gpuload._common.workers import default_threads
from gpuload.cli.flags import Output
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.clips import Clip
from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, as_clip_error, message_of, raise_together
from gpuload.index.shipping import Shipment
from gpuload.index.store import IndexStore, default_directory
from gpuload.sources.archives import kept
from gpuload.sources.folders import is_folder
from gpuload.sources.locations import Video

_EXAMPLES = """\b
Examples:
  gpuload index videos -o indexes
  gpuload index train.csv --root s3://bucket/kinetics -o indexes --on-error skip
"""


@click.command("index", epilog=_EXAMPLES)
@source_options()
@click.option(
    "-o",
    "--output",
    type=Output(file_okay=False),
    metavar="DIR",
    required=True,
    help="Where to write them.",
)
@loading_options("num_workers", "timeout_s", "on_error")
def command(source: Source, output: Path, loading: dict[str, Any]) -> None:
    """Index SOURCE's videos into one file in DIR, which then serves as index_dir=DIR.

    It serves wherever the videos are moved, if their paths under the root stay the same. Run it
    again to add more videos, or those that have changed.
    """
    videos = list(dict.fromkeys(map(video_of, source.read())))
    errors: list[ClipError] = []

    def fail(video: Video, cause: Exception) -> None:
        try:
            with as_clip_error(Clip(video.path, frame_rate=video.frame_rate)):
                raise cause
        except ClipError as error:
            errors.append(error)
        if loading["on_error"] == "skip":
            warnings.warn(Message("Skipping {error}", error=message_of(errors.pop())), stacklevel=1)

    threads = default_threads() if loading["num_workers"] is None else loading["num_workers"]
    store = IndexStore(default_directory(), timeout_s=loading["timeout_s"])
    shipment = Shipment(store, threads, loading["timeout_s"], fail)
    shipment.index(videos)
    raise_together(errors)
    root = source.root or (source.path if is_folder(source.path) else source.path.parent)
    target = shipment.write(output, root)
    archives = kept.ship((video.path for video in videos), output)
    raise_together(errors)
    if damaged := [f"{path} ({why})" for path, why in shipment.damage.items()]:
        warnings.warn(
            f"Only the start of {counted(len(damaged), 'video')} can be read: {examples(damaged)}. "
            "Replace any such file, and run this again.",
            stacklevel=1,
        )
    more = f", and {shipment.kept:,} more from before" if shipment.kept else ""
    size = in_bytes(target.stat().st_size)
    echo(f"{target} holds the indexes of {counted(shipment.added, 'video')}{more}, in {size}.")
    if archives:
        echo(
            f"The listings of {counted(archives, 'remote archive')} lie beside it. "
            "They serve if GPULOAD_INDEX_DIR names that folder, wherever it is put."
        )
