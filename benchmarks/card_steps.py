"""The steps of ``card.py``. Each yields lines of the report, and raises if it finds a fault."""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import av
import card_speed
import click
import numpy as np
import torch
from card_setting import Setting, footage
from torch import Tensor

from gpuload._common import pattern
from gpuload._common.encode import write_video
from gpuload.decode import driver
from gpuload.decode.nvdec.card import card
from gpuload.decode.nvdec.decoder import Decoder, require_library
from gpuload.decode.nvdec.formats import Format
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.types import VideoFile
from gpuload.plan.geometry import AxisCrop, StoredCrop

_ROOT = Path(__file__).resolve().parents[1]
_KINDS = [
    *((codec, 8, False) for codec in pattern.ENCODERS),
    *((codec, 8, True) for codec in ("h264", "hevc")),
    *((codec, 10, False) for codec in ("hevc", "av1")),
]
"""Each is a codec, its bits, and whether its GOPs are made open."""
_ALLOWED = {"mpeg4": 3, "mpeg2video": 255}
"""MPEG-4 lets decoders round in their own ways. MPEG-2 is only reported, as no loader uses it."""
_TORCHRUN = [
    *("-m", "torch.distributed.run", "--rdzv-backend=c10d"),
    *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]


def libraries(setting: Setting) -> Iterator[str]:
    for name in (driver.CUDA, driver.DECODE, driver.ENCODE):
        driver.require_library(name)
        yield f"- {name} loads."
    if hasattr(ctypes.CDLL(driver.CUDA), "stand_in"):
        yield "- **This is the tests' stand-in driver. Nothing below is a figure of a GPU.**"
    yield "- The driver runs CUDA {}.{}.".format(*driver.driver_cuda_version() or "??")
    yield f"- PyNvVideoCodec {require_library().__version__}, PyAV {av.__version__}"
    yield f"- torch {torch.__version__}, with batches on {setting.device}"
    for number in range(torch.cuda.device_count()):
        yield f"- cuda:{number}: {torch.cuda.get_device_name(number)}"
    yield f"- Engines for H.264: {card(0).limits('h264', 8).engines}"


def planes(setting: Setting) -> Iterator[str]:
    """Compare the decoder's own samples with PyAV's, on sparse cuts of real footage."""
    with av.open(str(footage("bikes.mp4"))) as container:
        frames = zip(range(48), container.decode(video=0), strict=False)
        pictures = [own.reformat(424, 180, "rgb24").to_ndarray() for _, own in frames]
    yield "| Kind | The worst sample differs by |\n|---|---|"
    wrong = []
    for codec, bits, open_gops in _KINDS:
        kind = f"{codec}, {bits} bits{', open GOPs' * open_gops}"
        if not card(0).limits(codec, bits).is_supported:
            yield f"| {kind} | This GPU has no engine for it. |"
            continue
        path = setting.folder / "planes.mp4"
        encoder, options = pattern.encoder_for(codec, open_gops=open_gops)
        pixel_format = "yuv420p" if bits == 8 else "yuv420p10le"
        own = (np.asarray(picture, np.uint8) for picture in pictures)
        write_video(path, own, fps=25, encoder=encoder, options=options, pixel_format=pixel_format)
        try:
            worst = _worst_sample(path, torch.device(setting.device))
        except Exception as error:  # The other kinds are still worth knowing about.
            yield f"| {kind} | {error} |"
            wrong.append(kind)
            continue
        yield f"| {kind} | {worst} |"
        if worst > _ALLOWED.get(codec, 0):
            wrong.append(kind)
    if wrong:
        raise click.ClickException(f"These differ from PyAV: {'; '.join(wrong)}.")


def _worst_sample(path: Path, device: torch.device) -> int:
    with av.open(str(path)) as container:
        expected = [_as_nvdec_gives(frame) for frame in container.decode(video=0)]
    index, rng, worst = build_index(path), np.random.default_rng(0), 0
    format, whole = Format.of(index.stream), AxisCrop(1, 0, 1)
    device = torch.device("cuda", 0) if device.type == "cuda" else device
    decoder = Decoder(require_library(), card(0), format, device)
    for count in (1, 1, 2, 3, 5, 8, 13, len(expected)):  # One decoder takes them all, in turn.
        frames = np.sort(rng.choice(len(expected), count, replace=False))
        part = RowPart(0, 0, frames, StoredCrop(whole, whole, False, False, False))
        runs = fetch_alone(part, VideoFile.of(index), index, Entry.OPEN).runs
        with decoder.on_stream():
            found = [
                own.cpu() for run in runs for own in decoder.wanted_pictures(index.stream, run)
            ]
        for pixels, frame in zip(found, frames.tolist(), strict=True):
            samples = pixels.int() if format.bits == 8 else pixels.view(torch.uint16).int() >> 6
            worst = max(worst, int((samples - expected[frame]).abs().max()))
    decoder.close()
    return worst


def _as_nvdec_gives(frame: av.VideoFrame) -> Tensor:
    sample = np.uint8 if frame.format.name == "yuv420p" else np.uint16
    y, u, v = (
        np.frombuffer(bytes(plane), sample).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    )
    chroma = np.stack([u, v], axis=2).reshape(len(u), -1)
    return torch.from_numpy(np.concatenate([y, chroma]).astype(np.int32))


def training(setting: Setting) -> Iterator[str]:
    """Real footage goes through each GPU backend into the model, on a process for each GPU."""
    ranks = torch.cuda.device_count() or 2
    launch = [sys.executable, *_TORCHRUN, f"--nproc-per-node={ranks}"]
    yield _output_of([*launch, str(Path(__file__).with_name("card_ranks.py"))])
    table = setting.folder / "footage.csv"
    names = ["bikes", "carphone_pristine", "carphone_distorted"]
    if not setting.tiny:
        names.insert(1, "bigbuckbunny")
    rows = [
        f"{footage(f'{name}.mp4')},{start_s / 2},{start_s / 2 + 1},{name[0]}\n"
        for name in names
        for start_s in range(3)
    ]
    table.write_text("".join(["path,start_s,end_s,label\n", *rows]), encoding="utf-8")
    for backend in ("nvdec", "dali"):
        if backend == "dali" and not setting.has_dali:
            yield "\nDALI is not installed, or there is no GPU for it."
            continue
        options = ["--backend", backend, "--epochs=2", "--batch-size=2", "--size=96", "--autocast"]
        command = ["-m", "gpuload", "train", str(table), "-o", str(setting.folder / backend)]
        text = _output_of([*launch, *command, *options])
        yield f"\n`gpuload train --backend {backend}`:\n\n```\n{text}\n```"


def tests(setting: Setting) -> Iterator[str]:
    if missing := [name for name in ("pytest", "xdist", "hypothesis") if not find_spec(name)]:
        yield f"They were not run, for want of {', '.join(missing)}."
        return
    names = ["decode", "fetch", "index", "loader", "nn", "batch"]
    if setting.tiny:
        names = ["fetch/test_long_gops.py"]
    paths = [str(_ROOT / "tests" / name) for name in names]
    options = ["-q", "--tb=line", "-rfE", "-m", "gpu", "--maxprocesses=8", "-p", "no:cacheprovider"]
    if setting.tiny:
        options.append("--numprocesses=0")
    yield "```"
    status = subprocess.run([sys.executable, "-m", "pytest", *options, *paths]).returncode
    yield "```"
    if status:
        raise click.ClickException("Some tests failed.")


def _output_of(command: list[str]) -> str:
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if run.returncode:
        raise click.ClickException(f"{' '.join(command)} failed.")
    return run.stdout.strip()


_STEPS = (libraries, planes, training, tests, *card_speed.STEPS)


@click.command(help=__doc__)
@click.argument("name")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--tiny", is_flag=True)
def main(name: str, folder: Path, tiny: bool) -> None:
    (step,) = (step for step in _STEPS if step.__name__ == name)
    for line in step(Setting(folder, tiny)):
        click.echo(line)


if __name__ == "__main__":
    main()
