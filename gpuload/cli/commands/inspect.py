"""``gpuload inspect``: what a dataset holds, and what in it is broken."""

import json
import re
from typing import Any

import click

from gpuload._common.wording import counted
from gpuload.cli.inspecting.report import make_report
from gpuload.cli.inspecting.text import lines
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options

_EXAMPLES = """\b
Examples:
  gpuload inspect my_videos
  gpuload inspect train.csv --root videos --fps 8 --size 224 --memory 4GB
  gpuload inspect EPIC_100_train.csv --root EPIC-KITCHENS --missing skip
"""


def _bytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(i?)b?", text.lower())):
        raise ValueError(f"{text!r} is not like 500MB, 4GB or 4GiB.")
    unit: int = (1024 if match[3] else 1000) ** (1 + "kmgt".index(match[2]))
    return int(float(match[1]) * unit)


@click.command("inspect", epilog=_EXAMPLES)
@source_options(missing="keep")
@click.option(
    "--memory", type=_bytes, metavar="SIZE", default="1GB", help="Find the frame_budget for this."
)
@click.option(
    "--decode", is_flag=True, help="Also decode every frame, to find damage and record it."
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@loading_options(
    *("fps", "num_frames", "stride", "fill", "short_side", "size", "dtype"),
    *("backend", "device", "num_workers", "prefetch", "timeout_s"),
)
def command(
    source: Source, loading: dict[str, Any], memory: int, decode: bool, as_json: bool
) -> None:
    """Report a dataset's clips, classes, codecs and broken files.

    SOURCE is an annotation file, a manifest, a folder or one video. The exit status is 1 if a file
    is missing or broken, or a clip cannot be loaded. With --missing skip, it reports only on the
    videos that are there.
    """
    report = make_report(source.read(), loading, memory_bytes=memory, decode=decode)
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines(report)))
    if not report["ok"]:
        nouns = {"missing": "missing file", "broken": "unusable file", "bad_clips": "bad clip"}
        found = (counted(len(report[part]), noun) for part, noun in nouns.items() if report[part])
        problem = f"{source.path} has {' and '.join(found)}."
        if report["missing"] and source.is_annotation_file:
            can_skip = source.missing == "keep" and len(report["missing"]) < report["files"]
            skip = ", or pass --missing skip to leave out the missing ones" if can_skip else ""
            problem += f" Check --root{skip}."
        raise click.ClickException(problem)
