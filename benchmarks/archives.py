"""What reading from a tar or a zip costs beside loose files, in CPU time."""

import io
import os
import random
import tarfile
import tempfile
import time
import zipfile
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import usage
from workloads import DATA, FPS, SIZE, SMALL

from gpuload import Clip, VideoLoader
from gpuload.sources.archives.archive import known
from gpuload.sources.files import open_source, version_of

_PICTURE_BYTES = (1000, 3000)
"""They are smaller than real frames, to save disk. Only their headers are read in listing."""


def cpu_s(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def many_members(folder: Path, count: int) -> None:
    draw, tar = random.Random(0), folder / "frames.tar"
    names = [f"frame_{n:010}.jpg" for n in draw.sample(range(count), count)]
    with tarfile.open(tar, "w", format=tarfile.GNU_FORMAT) as archive:
        for name in names:
            info = tarfile.TarInfo(f"./{name}")
            info.size = draw.randint(*_PICTURE_BYTES)
            archive.addfile(info, io.BytesIO(bytes(info.size)))

    def list_with_tarfile() -> None:
        with tarfile.open(tar) as archive:
            archive.getmembers()

    def read(path: Path) -> None:
        with open_source(path) as file:
            file.read()

    print(f"A tar of {count:,} members:")
    print(f"  listing with tarfile: {cpu_s(list_with_tarfile):.2f} s")
    print(f"  listing: {cpu_s(lambda: version_of(tar / names[0])):.2f} s")
    known.clear()
    print(f"  loading the kept listing: {1e3 * cpu_s(lambda: version_of(tar / names[0])):.1f} ms")
    listed = known.get(str(tar))
    assert listed
    print(f"  memory: {listed.bytes_held() / count:.1f} bytes a member")
    paths = [tar / name for name in names[:5000]]
    reading_s = cpu_s(lambda: list(map(read, paths))) / len(paths)
    print(f"  opening and reading a member at random: {1e6 * reading_s:.0f} µs")


def clips_of_one_video(folder: Path, video: Path, duration_s: int, count: int) -> None:
    with tarfile.open(folder / "a.tar", "w") as tar:
        tar.add(video, video.name)
    for name, method in (("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(folder / f"{name}.zip", "w", method) as archive:
            archive.write(video, video.name)
    draw = random.Random(0)
    starts = [draw.uniform(0, duration_s - 2) for _ in range(count)]
    print(f"Clips of 2 s from a video of {video.stat().st_size / 1e6:.0f} MB:")
    for place in (video.parent, folder / "a.tar", folder / "stored.zip", folder / "deflated.zip"):
        clips = [Clip(place / video.name, start, start + 2) for start in starts]
        loader = VideoLoader(clips, fps=FPS, size=SIZE, device="cpu")
        indexing_s = cpu_s(loader.__len__)
        epoch_s = min(cpu_s(partial(deque, loader, 0), usage.cpu_s) for _ in range(3))
        name = "loose" if place == video.parent else place.name
        print(f"  {name}: indexing {indexing_s:.2f} s, {1e3 * epoch_s / count:.1f} ms a clip")


@click.command(help=__doc__)
@click.option("--tiny", is_flag=True, help="Only show that it runs.")
def main(tiny: bool) -> None:
    workload = SMALL.tiny() if tiny else replace(SMALL, name="small-1h", duration_s=3600)
    DATA.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        folder = Path(scratch)
        os.environ["GPULOAD_INDEX_DIR"] = str(folder / "indexes")
        many_members(folder, 1000 if tiny else 200_000)
        clips_of_one_video(folder, workload.video(folder), workload.duration_s, 4 if tiny else 40)


if __name__ == "__main__":
    main()
