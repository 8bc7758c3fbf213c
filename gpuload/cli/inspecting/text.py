"""The report, for people to read."""

import math
from collections.abc import Iterator
from typing import Any

from gpuload._common.quoting import printable
from gpuload._common.wording import counted

_LISTED_AT_MOST = 10
"""This limits each list, so that the report stays on the screen. The JSON has them whole."""
_BAR_WIDTH = 40


def lines(report: dict[str, Any]) -> Iterator[str]:
    return _lines(_escaped(report))


def _escaped(value: Any) -> Any:
    """Any text in a report may be from a user's files. It is escaped before it is aligned."""
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{counted(report['clips'], 'clip')} in {counted(report['files'], 'file')}"
    for head, classes in report["classes"].items():
        yield from _classes(head, classes)
    if not report["classes"]:
        yield "\nNo classes: the clips have no labels, or their labels are not class ids."
    if report["lengths"]:
        yield from _lengths(report["lengths"], report["clips"])
    if report["codecs"]:
        yield from _files(report)
    if report["budget"]:
        yield from _budget(report["budget"])
    yield from _problems(report)


def _bars(rows: list[tuple[str, int]]) -> Iterator[str]:
    most = max((number for _, number in rows), default=0) or 1
    name_width = max((len(name) for name, _ in rows), default=0)
    number_width = len(f"{most:,}") + 1
    for name, number in rows:
        bar = "#" * math.ceil(number * _BAR_WIDTH / most)
        yield f"  {name:<{name_width}} {number:>{number_width},} {bar}".rstrip()


def _classes(head: str, classes: list[dict[str, Any]]) -> Iterator[str]:
    empty = sum(not entry["clips"] for entry in classes)
    note = f", {empty:,} with no clip" if empty else ""
    yield f"\nClips by {head}: {counted(len(classes), 'class', 'es')}{note}"
    ranked = sorted(classes, key=lambda entry: -entry["clips"])
    yield from _bars([(entry["name"], entry["clips"]) for entry in ranked[:_LISTED_AT_MOST]])
    if rest := ranked[_LISTED_AT_MOST:]:
        yield f"  and {len(rest):,} more, down to {counted(rest[-1]['clips'], 'clip')}"


def _lengths(lengths: dict[str, Any], clips: int) -> Iterator[str]:
    total_s = lengths["total_s"]
    total = f"{total_s:,.1f} s" if total_s < 3600 else f"{total_s / 3600:,.1f} h"
    yield (
        f"\nClips by length: {lengths['shortest_s']:,.2f} s to {lengths['longest_s']:,.2f} s, "
        f"median {lengths['median_s']:,.2f} s, {total} in all"
    )
    if (readable := sum(span["clips"] for span in lengths["histogram"])) < clips:
        yield f"  counting only the {readable:,} of {counted(clips, 'clip')} that can be read"
    rows = []
    for span in lengths["histogram"]:
        end = "s or more" if span["to_s"] is None else f"to {span['to_s']:g} s"
        rows.append((f"{span['from_s']:g} {end}", span["clips"]))
    yield from _bars(rows)
    yield f"  {counted(lengths['frames'], 'frame')}, at most {lengths['most_frames']:,} in a clip"
    if lengths["clamped"]:
        yield f"  ending past the end of their video, and clamped: {lengths['clamped']:,}"


def _files(report: dict[str, Any]) -> Iterator[str]:
    yield "\nFiles by codec"
    yield from _bars(list(report["codecs"].items()))
    yield "\nFiles by size (height x width)"
    sizes = [(f"{size['height']}x{size['width']}", size["files"]) for size in report["sizes"]]
    yield from _bars(sizes[:_LISTED_AT_MOST])
    if rest := sizes[_LISTED_AT_MOST:]:
        yield f"  and {counted(len(rest), 'other size')}"
    yield "\nFiles by backend"
    for backend, reasons in report["backends"].items():
        for why, files in reasons.items():
            yield f"  {backend}: {files:,}, because {why}"


def _budget(budget: dict[str, Any]) -> Iterator[str]:
    memory = f"{budget['memory_bytes'] / 1e6:,.10g} MB"
    frames = "{height}x{width} {dtype} frames with prefetch={prefetch}".format(**budget)
    if not budget["frame_budget"]:
        advice = "Set or lower --size."
        if budget["decode_bytes"]:
            advice = (
                f"The GPU's decoders alone take {budget['decode_bytes'] / 1e6:,.0f} MB. "
                "Raise --memory, or lower --num-workers."
            )
        yield f"\nNo frame_budget fits in {memory}, for {frames}. {advice}"
        return
    yield f"\nframe_budget={budget['frame_budget']} fits in {memory}, for {frames}."
    yield "  That is the loader's memory alone. The model and its activations are not counted."
    if budget["overlong"]:
        yield f"  It would shorten {counted(budget['overlong'], 'clip')}."


def _problems(report: dict[str, Any]) -> Iterator[str]:
    for part, title, line in (
        ("missing", "Missing files", "{path}"),
        ("broken", "Broken or unsupported files", "{path}: {reason}"),
        ("bad_clips", "Clips that cannot be loaded", "clip {index}, in {path}: {reason}"),
    ):
        if not (entries := report[part]):
            continue
        clips = sum(entry.get("clips", 0) for entry in entries)
        with_clips = f", with {counted(clips, 'clip')}" if clips else ""
        yield f"\n{title}: {len(entries):,}{with_clips}"
        yield from (f"  {line.format(**entry)}" for entry in entries[:_LISTED_AT_MOST])
        if rest := entries[_LISTED_AT_MOST:]:
            yield f"  and {len(rest):,} more, which --json lists"
    verdict = "Nothing wrong was found. " if report["ok"] else ""
    if report["decoded"]:
        caveat = "Every frame of the files that can be read was decoded."
    else:
        caveat = "Indexing does not decode every frame, so it can miss damage. --decode finds more."
    yield f"\n{verdict}{caveat}"
