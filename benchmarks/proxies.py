"""What a proxy costs to make, beside decoding its frames, and how good it is and quick to load."""

import logging
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import click
import torch
from workloads import DATA, FPS, SHORT_SIDE, WORKLOADS

from gpuload import ClipSet, VideoLoader
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.plan.geometry import AxisCrop, StoredCrop
from gpuload.proxy import Recipe

_RECIPE = Recipe(SHORT_SIDE, FPS)
_PIECE_FRAMES = 240
_NO_CROP = StoredCrop(AxisCrop(2, 0, 2), AxisCrop(2, 0, 2), False, False, transpose=False)


def _beginning(video: Path, target: Path, frames: int) -> Path:
    """Copy whole GOPs until they hold so many frames, without encoding them again."""
    with av.open(str(video)) as source, av.open(str(target), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(source.demux(video=0)):
            if packet.pts is None or (number >= frames and packet.is_keyframe):
                break
            packet.stream = stream
            output.mux(packet)
    return target


def _decode(index: VideoIndex) -> None:
    """The floor: read and decode only the packets that a proxy's frames need. Convert nothing."""
    part = RowPart(0, 0, _RECIPE.frames(index), _NO_CROP)
    for _ in PyAVBackend().pictures(fetch_alone(part, VideoFile.of(index), index, Entry.OPEN)):
        pass


def _cpu_s(work: Callable[..., object], *arguments: object) -> float:
    start_s = time.process_time()
    work(*arguments)
    return time.process_time() - start_s


def _psnr(source: Path, proxy: Path) -> str:
    """Over all the frames, and for the worst, in RGB against the scaled source."""
    (found,) = VideoLoader([proxy], fps=FPS, backend="pyav", device="cpu")
    height, width = found.video.shape[-2:]
    (right,) = VideoLoader(
        [source], fps=FPS, size=(height, width), crop="stretch", backend="pyav", device="cpu"
    )
    errors = (found.video[0].float() - right.video[0]).square().mean((1, 2, 3))
    return " | ".join(f"{10 * math.log10(255**2 / e):.2f}" for e in (errors.mean(), errors.max()))


def _row(source: Path, scratch: Path, rounds: int) -> str:
    def build(folder: Path) -> Path:
        (clip,) = ClipSet([source]).cache(
            folder, short_side=SHORT_SIDE, fps=FPS, backend="pyav", num_workers=1
        )
        return Path(str(clip.path))

    proxy = build(scratch / "untimed")
    index, proxy_index = build_index(source), build_index(proxy)
    times_s = [
        (_cpu_s(_decode, index), _cpu_s(build, scratch / str(n)), _cpu_s(_decode, proxy_index))
        for n in range(rounds)
    ]
    frames = len(proxy_index.times_s)
    decoding, building, reading = (
        1e3 * statistics.median(own) / frames for own in zip(*times_s, strict=True)
    )
    ratios = sorted(built_s / decoded_s for decoded_s, built_s, _ in times_s)
    return (
        f"{decoding:.1f} | {building:.1f} | {statistics.median(ratios):.2f} | "
        f"{ratios[0]:.2f} to {ratios[-1]:.2f} | {proxy.stat().st_size / 1e3 / frames:.1f} | "
        f"{_psnr(source, proxy)} | {reading:.2f}"
    )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--rounds", default=3, help="Each decodes and then builds.")
@click.option("--tiny", is_flag=True, help="Only show that it runs.")
def main(names: tuple[str, ...], rounds: int, tiny: bool) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    click.echo(
        "| Source | Decoding, ms | Building, ms | Ratio | Range | kB | PSNR, dB | Worst frame "
        "| Decoding the proxy, ms |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    )
    for name in names or ("hd-b", "hd-p", "hevc", "small"):
        video = (WORKLOADS[name].tiny() if tiny else WORKLOADS[name]).video(DATA)
        with TemporaryDirectory(dir=DATA) as scratch:
            source = _beginning(video, Path(scratch, video.name), 1 if tiny else _PIECE_FRAMES)
            click.echo(f"| `{name}` | {_row(source, Path(scratch), 1 if tiny else rounds)} |")


if __name__ == "__main__":
    main()
