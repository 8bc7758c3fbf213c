"""The throughput benchmark's results as tables, as JSON and as a chart."""

import json
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
from contenders import BASELINE, FLOOR
from matplotlib.figure import Figure
from race import Result
from workloads import WORKLOADS

Results = Mapping[str, Result]


def table(results: Results, threads: int) -> Iterator[str]:
    ran = {name: result for name, result in results.items() if not result.cannot_run}
    yield (
        "| Loader | Frames/s | Range | Ratio to torchcodec | Frames/CPU s | First batch, s "
        "| Memory, MB | Worst frame, of 255 |\n|---|---|---|---|---|---|---|---|"
    )
    for name, result in ran.items():
        rates = result.frames_per_s
        cells = [
            ", ".join(filter(None, (name, result.way))),
            f"{result.median:,.0f}" if result.median >= 100 else f"{result.median:.1f}",
            f"{min(rates):,.0f} to {max(rates):,.0f}",
            f"{result.median / ran[BASELINE].median:.2f}" if BASELINE in ran else "",
            f"{statistics.median(result.frames_per_cpu_s):,.0f}",
            f"{statistics.median(result.first_batch_s):.2f}" if result.first_batch_s else "",
            "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f}",
            "" if result.worst_difference is None else f"{result.worst_difference:.1f}",
        ]
        yield f"| {' | '.join(cells)} |"
    yield ""
    for name, result in results.items():
        if result.cannot_run:
            yield f"- {name} cannot run: {result.cannot_run}"
        elif result.wrong:
            yield f"- {name} does not give the right frames."
        elif result.by_threads:
            rates_by = {n: statistics.median(r) for n, r in result.by_threads.items()}
            steps = (rates_by | {threads: result.median}).items()
            gains = ", ".join(
                f"{rate / rates_by[1]:.2f} times that on {n}" for n, rate in steps if n > 1
            )
            yield f"- {name}: {rates_by[1]:,.0f} frames/s on 1 core, {gains}"


def save(workloads: Mapping[str, Results], machine: dict[str, Any], folder: Path) -> None:
    """Write ``throughput.json`` and ``throughput.png``, with the workloads in their usual order."""
    ordered = {title: workloads[title] for title in (*WORKLOADS, *workloads) if title in workloads}
    plain = {title: {n: asdict(r) for n, r in found.items()} for title, found in ordered.items()}
    text = json.dumps({"machine": machine, "workloads": plain}, indent=1)
    (folder / "throughput.json").write_text(text)
    _chart(ordered, folder / "throughput.png")


def load(folder: Path, machine: dict[str, Any]) -> dict[str, dict[str, Result]]:
    """Return what :func:`save` wrote, if anything. It must be from the same ``machine``."""
    if not (path := folder / "throughput.json").exists():
        return {}
    saved = json.loads(path.read_text())
    if saved["machine"] != machine:
        raise click.ClickException(
            f"{path} is from another machine or other versions: {saved['machine']}. "
            "Leave out --merge, or give another --out."
        )
    return {
        title: {name: _result(fields) for name, fields in found.items()}
        for title, found in saved["workloads"].items()
    }


def _result(fields: dict[str, Any]) -> Result:
    by_threads = {int(threads): rates for threads, rates in fields["by_threads"].items()}
    return replace(Result(**fields), by_threads=by_threads)


def _chart(workloads: Mapping[str, Results], path: Path) -> None:
    """A panel for each workload, with a bar for the median and a line for the range."""
    shown = {
        title: {name: result for name, result in results.items() if not result.cannot_run}
        for title, results in workloads.items()
    }
    rows = [len(results) + 2 for results in shown.values()]
    figure = Figure((7.5, 0.21 * sum(rows) + 0.4), layout="constrained")
    panels = figure.subplots(len(shown), squeeze=False, height_ratios=rows)[:, 0]
    for axes, (title, results) in zip(panels, shown.items(), strict=True):
        # A proxy's bar would dwarf the rest, so it runs off the edge.
        edge = 1.25 * max(max(r.frames_per_s) for n, r in results.items() if "proxy" not in n)
        for place, (name, result) in enumerate(results.items()):
            color = "#1f6fb4" if name.startswith("gpuload") else "#ddd" if name == FLOOR else "#999"
            axes.barh(place, min(result.median, edge), color=color)
            low, high = min(result.frames_per_s), max(result.frames_per_s)
            axes.plot([low, high], [place, place], color="black", linewidth=1)
            off = high > 0.85 * edge
            axes.text(
                0.99 * edge if off else high + edge / 100,
                place,
                f"{result.median:,.0f}{' ▸' * (result.median > edge)}",
                color="white" if result.median > 0.9 * edge else "black",
                ha="right" if off else "left",
                va="center",
                size=8,
            )
        axes.set(xlim=(0, edge), xticks=[], ylim=(len(results) - 0.5, -0.5))
        axes.set_yticks(range(len(results)), list(results), size=8)
        axes.set_title(f"{title}, frames a second", loc="left", size=9, weight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)
