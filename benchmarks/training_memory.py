"""Peak memory of training the default model, on clips of 1, 10 and 100 times a length.

Each case has a process of its own, and trains on the same number of frames.
"""

import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import click
import numpy as np
import psutil
import torch

from gpuload import Clip, VideoLoader
from gpuload._common.encode import write_video
from gpuload.nn import RecurrentAttention
from gpuload.train.trainer import Trainer

_SIDE, _ROWS, _FPS = 128, 4, 8
_TIMES = (1, 10, 100)


def peak_bytes(path: Path, length: int, total: int, chunk_frames: int | None) -> int:
    """Return the most memory that an epoch adds to the process, with the loader's."""
    torch.set_num_threads(1)
    starts = [first for first in range(0, total, length) for _ in range(_ROWS)]
    clips = [Clip(path, s / _FPS, (s + length) / _FPS, label=n % 2) for n, s in enumerate(starts)]
    loader = VideoLoader(
        clips, batch_size=_ROWS, chunk_frames=chunk_frames, device="cpu", index_dir=False
    )
    trainer = Trainer(RecurrentAttention(2), loader, len(loader))
    before = psutil.Process().memory_info().rss
    for _ in trainer.train_on(loader, "Training", len(loader)):
        pass
    # getrusage() would count the peak of the process that started this one too.
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(1024 * int(peak_kib) - before)


def in_new_process(path: Path, length: int, total: int, chunk_frames: int | None) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(peak_bytes, path, length, total, chunk_frames).result()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--frames", type=click.IntRange(1), default=16, help="Of a chunk, and a short clip.")
def main(frames: int) -> None:
    total = frames * max(_TIMES)
    click.echo("| Frames in a clip | In chunks, MB | Whole, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.mp4"
        grey = np.full((_SIDE, _SIDE, 3), 128, np.uint8)
        write_video(path, repeat(grey, total), fps=_FPS, options={"g": str(frames)})
        for times in _TIMES:
            length = times * frames
            chunked, whole = (in_new_process(path, length, total, own) for own in (frames, None))
            click.echo(f"| {length:,} | {chunked / 1e6:,.0f} | {whole / 1e6:,.0f} |")


if __name__ == "__main__":
    main()
