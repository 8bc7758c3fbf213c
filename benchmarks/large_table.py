"""How long a table of millions of rows and its manifest take to load, and how much memory."""

import multiprocessing
import random
import resource
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

_HEADER = (
    *("video_uid", "video_dur", "narration_source", "narration_ind", "narration_time"),
    *("clip_start", "clip_end", "clip_text", "tag_verb", "tag_noun"),
)
_WORDS = "picks up puts down opens holds the a knife pot drawer table with her his left hand 🍳"


def write_table(folder: Path, rows: int, rows_a_video: int) -> Path:
    """Write a table with EgoClip's columns, and an empty file for each of its videos."""
    draw, words, path = random.Random(0), _WORDS.split(), folder / "egoclip.csv"
    with path.open("w", encoding="utf-8") as file:
        print(*_HEADER, sep="\t", file=file)
        for first in range(0, rows, rows_a_video):
            video, length_s = uuid.UUID(int=draw.getrandbits(128)), draw.uniform(300, 3000)
            (folder / f"{video}.mp4").touch()
            for number in range(min(rows_a_video, rows - first)):
                at_s = draw.uniform(1, length_s - 1)
                text = " ".join(draw.choices(words, [500] * (len(words) - 1) + [1], k=8))
                file.write(
                    f"{video}\t{length_s:.6f}\tnarration_pass_{1 + number % 2}\t{number}\t"
                    f"{at_s:.6f}\t{at_s - 0.4}\t{at_s + 0.4}\t#C C {text}\t"
                    f"[{draw.randrange(118)}]\t[{draw.randrange(582)}, {draw.randrange(582)}]\n"
                )
    return path


def measure(path: Path, rows: int, save_as: Path | None) -> list[str]:
    """This runs in a new process, whose peak memory includes Python's and torch's own."""
    from gpuload import ClipSet

    def since(step: str, file: Path, start: tuple[float, float]) -> str:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_gb = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
        wall_s, cpu_s = time.perf_counter() - start[0], time.process_time() - start[1]
        size_mb = file.stat().st_size / 1e6
        return f"| {step} | {size_mb:,.0f} MB | {wall_s:.1f} s | {cpu_s:.1f} s | {peak_gb:.2f} GB |"

    start = time.perf_counter(), time.process_time()
    clips = ClipSet.from_file(path)
    lines = [since("Load the table" if save_as else "Load the manifest", path, start)]
    if len(clips) != rows or not (clips[-1].meta or {})["clip_text"].startswith("#C C"):
        raise ValueError(f"{path} gave {clips}.")
    if save_as:
        start = time.perf_counter(), time.process_time()
        clips.save(save_as)
        lines.append(since("Save its manifest", save_as, start))
    return lines


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(1), default=4_000_000, show_default=True)
@click.option("--rows-a-video", type=click.IntRange(1), default=400, show_default=True)
def main(rows: int, rows_a_video: int) -> None:
    print(f"| {rows:,} rows | File | Time | CPU time | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        table, manifest = write_table(Path(folder), rows, rows_a_video), Path(folder, "clips.json")
        for path, save_as in ((table, manifest), (manifest, None)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(*process.submit(measure, path, rows, save_as).result(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
