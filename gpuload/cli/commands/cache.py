"""``gpuload cache``: small copies of a dataset's videos that load many times faster."""

from pathlib import Path
from typing import Any

import click

from gpuload._common.wording import counted, in_bytes
from gpuload.cli.flags import ABOVE_ZERO, Output
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.proxy import Recipe, build_cache
from gpuload.sources import folders
from gpuload.sources.files import version_of
from gpuload.sources.locations import Url


@click.command(
    "cache",
    epilog="\b\nExamples:\n  gpuload cache videos proxies\n"
    "  gpuload cache EPIC_100_train.csv proxies --root EPIC-KITCHENS --fps 15\n"
    "  gpuload cache s3://bucket/videos proxies",
)
@source_options()
@click.argument("directory", type=Output())
@click.option("--short-side", type=click.IntRange(2), default=256, help="Of a proxy, in pixels.")
@click.option("--fps", type=ABOVE_ZERO, default=8.0, help="Frames to keep a second.")
@click.option("--manifest", metavar="NAME", help="Its file name. The default follows SOURCE's.")
@loading_options("backend", "num_workers", "on_error")
def command(
    source: Source,
    directory: Path,
    short_side: int,
    fps: float,
    manifest: str | None,
    loading: dict[str, Any],
) -> None:
    """Write a small, fast proxy of each of SOURCE's videos to DIRECTORY.

    It writes a manifest of the clips there too, which ClipSet.from_file() and the other commands
    read. Run it again to go on after a stop, or when videos have been added or changed.
    Several of these at once, on any machines that see DIRECTORY, share the work.

    It decodes on a GPU where NVDEC can run. A GPU passes damage that the CPU would refuse, so give
    --backend pyav for videos that you doubt.
    """
    if folders.is_folder(source.path) and folders.is_inside(directory, source.path):
        raise ValueError(
            f"{directory} lies inside {source.path}, where the proxies would pass for more videos "
            "and their folder for a class. Cache to a folder outside it."
        )
    if not manifest:
        place = (
            source.path if isinstance(source.path, Url) else Path(folders.real_path(source.path))
        )
        stem = place.stem or "clips"
        manifest = f"{stem}-{source.subset}.json" if source.subset else f"{stem}.json"
    recipe = Recipe(short_side, fps)
    clips = source.read()
    cached = build_cache(
        clips, clips.classes, directory, recipe, manifest=manifest, say=echo, **loading
    )
    proxies = {clip.path for clip in cached}
    size = in_bytes(sum(version_of(path).size for path in proxies))
    echo(
        f"{directory / manifest} lists {counted(len(cached), 'clip')} of "
        f"{counted(len(proxies), 'video')}, whose proxies take {size}."
    )
