"""What a clip costs near the end of a file that makes seeking hard, beside one near its start."""

import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import click
import numpy as np
import psutil

from gpuload import Clip, VideoLoader

CORPUS = Path(__file__).parents[1] / "tests" / "corpus"

_STARTS_S = (0, 33.6)
"""Clips start at each tenth of 3.2 s from these, and so at every place in a GOP."""
_ROUNDS = 9


def late_over_early(path: Path) -> str:
    """Return the ratios of CPU time and of bytes read."""
    loaders = [
        VideoLoader(
            [Clip(path, start_s + n / 10, start_s + n / 10 + 1) for n in range(32)],
            device="cpu",
            num_workers=1,
            index_dir=False,
        )
        for start_s in _STARTS_S
    ]
    ratios = []
    for _ in range(_ROUNDS):
        early, late = map(_cost_of_epoch, loaders)
        ratios.append(late / early)
    return " | ".join(f"{statistics.median(own):.2f}" for own in zip(*ratios, strict=True))


def _cost_of_epoch(loader: VideoLoader) -> np.ndarray:
    def used() -> np.ndarray:
        return np.array([time.process_time(), psutil.Process().io_counters().read_chars])

    len(loader)
    before = used()
    for _ in loader:
        pass
    cost: np.ndarray = used() - before
    return cost


def write_one_gop(path: Path, seconds: int) -> Path:
    options = {"preset": "ultrafast", "qp": "20", "x264-params": "keyint=infinite:scenecut=0"}
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options, width=640, height=360)
        for _ in range(30 * seconds):
            noise = rng.integers(0, 256, (360, 640, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
        container.mux(stream.encode(None))
    return path


def added_memory_mb(clip: Clip) -> float:
    loader = VideoLoader([clip], size=64, device="cpu", index_dir=False)
    len(loader)
    Path("/proc/self/clear_refs").write_text("5")  # This starts the peak afresh.
    before_mb = _peak_mb()
    next(iter(loader))
    return _peak_mb() - before_mb


def _peak_mb() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3


@click.command(help=__doc__)
def main() -> None:
    click.echo("| File | CPU time | Bytes read |\n|---|---|---|")
    for path in sorted(CORPUS.glob("cost_*")):
        click.echo(f"| `{path.name}` | {late_over_early(path)} |")
    click.echo("\n| File with one keyframe, MB | Added memory, MB |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (15, 60):
            path = write_one_gop(Path(folder, "a.mp4"), seconds)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                memory_mb = child.submit(added_memory_mb, Clip(path, seconds - 1)).result()
            click.echo(f"| {path.stat().st_size / 1e6:.0f} | {memory_mb:.0f} |")


if __name__ == "__main__":
    main()
