"""How long it takes to read a file of the size and shape of EPIC-Kitchens 100's training set."""

import csv
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sized
from pathlib import Path

import click

from gpuload import ClipSet

_VIDEOS, _VERBS, _NOUNS = 495, 97, 300
_HEADER = (
    "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
    "start_frame,stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns,all_noun_classes"
)


def write_dataset(root: Path, rows: int) -> Path:
    """Made-up rows, and empty videos in the official layout: reading opens none."""
    draw, path = random.Random(0).randrange, root / "EPIC_100_train.csv"
    names = [f"P{n // 15:02}_{n % 15:02}" for n in range(_VIDEOS)]
    for name in names:
        (root / name[:3] / "videos").mkdir(parents=True, exist_ok=True)
        (root / name[:3] / "videos" / f"{name}.MP4").touch()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_HEADER.split(","))
        for row in range(rows):
            name, verb, noun = names[row * _VIDEOS // rows], draw(_VERBS), draw(_NOUNS)
            start = draw(180_000)
            end = start + draw(10, 900)
            cells = [f"{name}_{row}", name[:3], name, *map(_clock, (start, start, end))]
            cells += [str(start * 6 // 10), str(end * 6 // 10), f"verb{verb} the noun{noun}"]
            writer.writerow(
                [*cells, f"verb{verb}", verb, f"noun{noun}", noun, [f"noun{noun}"], [noun]]
            )
    return path


def _clock(hundredths: int) -> str:
    return f"00:{hundredths // 6000:02}:{hundredths % 6000 / 100:05.2f}"


def _dict_rows(path: Path) -> Sized:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def timed_row(title: str, read: Callable[[], Sized], rounds: int) -> str:
    times_s = []
    for _ in range(rounds):
        start_s = time.perf_counter()
        result = read()
        times_s.append(time.perf_counter() - start_s)
        rows = len(result)
        del result
    spread = f"{min(times_s):.2f} to {max(times_s):.2f}"
    return f"| {title} | {rows:,} | {statistics.median(times_s):.2f} | {spread} |"


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(1), default=67_217)
@click.option("--rounds", type=click.IntRange(1), default=7)
def main(rows: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        path, manifest = write_dataset(Path(name), rows), Path(name) / "clips.json"
        ClipSet.from_epic(path).save(manifest)
        readers: dict[str, Callable[[], Sized]] = {
            "`ClipSet.from_epic`": lambda: ClipSet.from_epic(path),
            "`ClipSet.from_file`, of its manifest": lambda: ClipSet.from_file(manifest),
            "`csv.DictReader` alone": lambda: _dict_rows(path),
        }
        click.echo("| Reader | Rows | Median, s | Range |\n|---|---|---|---|")
        for title, read in readers.items():
            click.echo(timed_row(title, read, rounds))


if __name__ == "__main__":
    main()
