"""What the loop pays for indexes: with very long files, and with many files on slow storage."""

import shutil
import tempfile
import time
from itertools import repeat
from pathlib import Path
from typing import Any

import av
import click
import numpy as np
import psutil
from workloads import DATA

from gpuload import Clip, VideoLoader
from gpuload._common.encode import write_video
from gpuload.index.packs import shelf

_RATE = 30
_LOOP_FRAMES = 60
_CLIPS = 200
_DELAY_S = 0.05
_OPTIONS: dict[str, Any] = {"num_frames": 8, "batch_size": 8, "backend": "pyav", "device": "cpu"}


def looped(source: Path, target: Path, hours: float) -> Path:
    with av.open(str(source)) as container, av.open(str(target), "w") as output:
        original = container.streams.video[0]
        stream = output.add_stream_from_template(original)
        packets = [packet for packet in container.demux(original) if packet.size]
        stored = [(bytes(own), own.pts or 0, own.dts or 0, own.is_keyframe) for own in packets]
        clock, period = original.time_base, original.duration or 0
        for loop in range(round(hours * 3600 * _RATE / _LOOP_FRAMES)):
            for data, pts, dts, is_keyframe in stored:
                packet: Any = av.Packet(data)
                packet.pts, packet.dts = pts + loop * period, dts + loop * period
                packet.stream, packet.time_base, packet.is_keyframe = stream, clock, is_keyframe
                output.mux(packet)
    return target


def long_files(short: Path, suffix: str, hours: float) -> str:
    first = looped(short, short.with_name(f"first{suffix}"), hours)
    paths = [first, shutil.copy(first, first.with_stem("second"))]
    starts_s = np.random.default_rng(0).uniform(0, hours * 3600 - 2, _CLIPS).tolist()
    clips = [Clip(paths[n % 2], start_s, start_s + 2) for n, start_s in enumerate(starts_s)]
    index_dir, process = short.with_name(suffix[1:]), psutil.Process()
    reads = process.io_counters().read_count
    len(VideoLoader(clips, index_dir=index_dir, **_OPTIONS))
    reads = process.io_counters().read_count - reads
    index_bytes = sum(path.stat().st_size for path in index_dir.glob("packs/*")) / 2
    before, start_s = process.io_counters().read_chars, time.process_time()
    # With no workers, no other process takes CPU time or reads its code.
    sum(1 for _ in VideoLoader(clips, index_dir=index_dir, num_workers=0, **_OPTIONS))
    clip_ms = 1e3 * (time.process_time() - start_s) / _CLIPS
    clip_kb = (process.io_counters().read_chars - before) / _CLIPS / 1e3
    return (
        f"| {suffix} | {reads / 2:,.0f} | {index_bytes / 1e6:.0f} | {clip_kb:.0f} | {clip_ms:.1f} |"
    )


def slow_indexes(short: Path, count: int) -> None:
    paths = [shutil.copy(short, short.with_stem(str(number))) for number in range(count)]
    clips, index_dir = [Clip(path, 0, 0.2) for path in paths], short.with_name("many")
    len(VideoLoader(clips, index_dir=index_dir, **_OPTIONS))
    read = shelf._read

    def slow_read(path: Path, position: int, count: int) -> bytes:
        time.sleep(_DELAY_S)
        return read(path, position, count)

    shelf._read = slow_read
    for threads in (1, 2, 8, 32):
        loader = VideoLoader(clips, index_dir=index_dir, num_workers=threads, **_OPTIONS)
        len(loader)
        start_s = time.perf_counter()
        sum(1 for _ in loader)
        click.echo(f"| {threads} | {count / (time.perf_counter() - start_s):,.0f} |")
    shelf._read = read


@click.command(help=__doc__)
@click.option("--hours", default=10.0, help="The length of each of the two long files.")
@click.option("--files", default=400, help="How many short files there are.")
@click.option("--data", type=click.Path(path_type=Path), default=DATA, help="Where to work.")
def main(hours: float, files: int, data: Path) -> None:
    data.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data) as name:
        short = Path(name, "short.mp4")
        write_video(short, repeat(np.zeros((32, 32, 3), np.uint8), _LOOP_FRAMES), fps=_RATE)
        click.echo(
            "| Container | Reads to index one | Its index, MB | Read for a clip, kB "
            "| CPU for a clip, ms |\n|---|---|---|---|---|"
        )
        for suffix in (".mp4", ".mkv"):
            click.echo(long_files(short, suffix, hours))
        click.echo("\n| Threads | Clips a second |\n|---|---|")
        slow_indexes(short, files)


if __name__ == "__main__":
    main()
