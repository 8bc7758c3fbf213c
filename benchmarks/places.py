"""What a clip costs near the end of a file that makes seeking hard, beside one near its start."""

import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import av
import click
import numpy as np
import usage

from gpuload import Clip, VideoLoader
from gpuload.sources.local_files import LocalFile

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
    len(loader)
    read_into, sizes = LocalFile.read_into, []

    # The system's own count would include the code that a new worker process reads.
    def counted(file: LocalFile, position: int, target: memoryview) -> int:
        sizes.append(len(target))
        return read_into(file, position, target)

    with mock.patch.object(LocalFile, "read_into", counted):
        start_s = usage.cpu_s()
        for _ in loader:
            pass
        return np.array([usage.cpu_s() - start_s, sum(sizes)])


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
    return usage.added_memory_bytes(lambda: next(iter(loader))) / 1e6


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
