"""``gpuload doctor``: what is installed, and whether each backend decodes rightly here."""

import platform
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

import av
import click
import numpy as np
import torch

from gpuload._common import pattern
from gpuload._common.errors import BackendError
from gpuload._common.workers import default_threads
from gpuload.cli.flags import Output
from gpuload.cli.terminal import echo
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError
from gpuload.decode.choices import BACKENDS, BackendName
from gpuload.decode.driver import driver_cuda_version
from gpuload.loader import VideoLoader
from gpuload.loader.runtime import settle_device
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.loader import settings_for

_PACKAGES = (
    "gpuload",
    "torch",
    "numpy",
    "av",
    "decord",
    "nvidia-dali-cuda120",
    "nvidia-dali-cuda130",
    "pynvvideocodec",
)
_DEFAULT_REPORT = Path("gpuload-report.md")
_SPANS_S = [(0.0, 2.4), (0.5, 0.6), (1.1, 2.0), (0.3, 1.2)]
_SPEED_S = 2.0
_Outcome = Literal["right", "WRONG", "not taken"]


class _Verdict(NamedTuple):
    outcome: _Outcome
    detail: str


@click.command(
    "doctor", epilog="\b\nExamples:\n  gpuload doctor\n  gpuload doctor --report report.md"
)
@click.option(
    "--report",
    type=Output(dir_okay=False, writable=True),
    help=f"Where to write the report. With a GPU, the default is {_DEFAULT_REPORT}.",
)
def command(report: Path | None) -> None:
    """Check every backend on generated videos, and time it.

    The exit status is 1 if a backend gives wrong frames. One that cannot run is only reported.
    """
    lines: list[str] = []
    verdicts: list[_Verdict] = []
    with tempfile.TemporaryDirectory(prefix="gpuload-doctor-") as folder:
        for section in (_versions(), _devices(), _checks(Path(folder), verdicts)):
            for line in section:
                echo(line)
                lines.append(line)
    if report := report or (_DEFAULT_REPORT if torch.cuda.is_available() else None):
        report.write_text("\n".join(lines) + "\n", encoding="utf-8")
        echo(f"\nThe report is in {report}.")
    if any(verdict.outcome == "WRONG" for verdict in verdicts):
        raise click.ClickException("A backend gave wrong frames. Please report this output.")


def _versions() -> Iterator[str]:
    yield "## Versions\n"
    yield f"- Python {platform.python_version()} on {platform.platform()}"
    for package in _PACKAGES:
        try:
            yield f"- {package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:
            yield f"- {package} is not installed"
    yield f"- FFmpeg {av.ffmpeg_version_info}, inside PyAV"


def _devices() -> Iterator[str]:
    yield "\n## Devices\n"
    yield f"- {default_threads()} CPU cores"
    driver = driver_cuda_version()
    yield f"- driver: {'CUDA {}.{}'.format(*driver) if driver else 'none'}"
    yield f"- torch: {f'CUDA {torch.version.cuda}' if torch.version.cuda else 'not a CUDA build'}"
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        yield f"- cuda:{number}: {gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    if not torch.cuda.is_available():
        yield "- torch sees no GPU, so nothing below is a check of one"


def _checks(folder: Path, verdicts: list[_Verdict]) -> Iterator[str]:
    """Yield the report's lines on each backend, and add what they say to ``verdicts``."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    videos = {codec: folder / f"{codec}.mp4" for codec in pattern.ENCODERS}
    for codec, path in videos.items():
        pattern.write_pattern(path, codec)
    videos["hevc, 10 bits, open GOPs"] = deep = folder / "deep.mp4"
    pattern.write_pattern(deep, "hevc", pixel_format="yuv420p10le", open_gops=True)
    full_hd = videos["h264, 1080p, BT.709"] = folder / "1080p.mp4"
    pattern.write_pattern(full_hd, "h264", size=(1080, 1920), colorspace=1)

    for backend in BACKENDS:
        yield f"\n## {backend}, for batches on {device}\n"
        try:
            for title, path in videos.items():
                verdict = _verdict(path, backend, device)
                verdicts.append(verdict)
                yield f"- {title}: {verdict.outcome}{verdict.detail}"
                if path == full_hd and verdict.outcome == "right":
                    yield f"- speed on that: {_speed(path, backend, device):,.0f} frames/s"
        except (BackendError, MemoryError) as error:
            yield f"- {error}"


def _verdict(path: Path, backend: BackendName, device: str) -> _Verdict:
    """Compare a ragged batch of random crops with a start-to-end decode that torch scales."""
    clips = [Clip(path, *span) for span in _SPANS_S]
    options: dict[str, Any] = {"backend": backend, "device": device, "index_dir": False}
    options |= {"fps": 4, "short_side": 100, "size": 64, "crop": "random", "flip": 0.5}
    indexed = IndexedClips(settings_for(clips, **options), settle_device(torch.device(device)))
    if indexed.errors:
        is_wrong = any(refusal.kind == "wrong frames" for refusal in indexed.router.refusals)
        causes = [own.cause for own in indexed.router.refusals if own.kind == "unfit file"]
        if causes and not is_wrong:
            return _Verdict("not taken", f", as {causes[0]}")
        return _Verdict("WRONG" if is_wrong else "not taken", f": {indexed.errors[0].reason}")
    try:
        (batch,) = VideoLoader(clips, batch_size=len(clips), **options)
    except ClipError as error:
        return _Verdict("WRONG", f": {error.reason}")

    source, scale = _scaled_frames(path, 100)
    expected = torch.zeros(batch.video.shape)
    for row, length in enumerate(batch.lengths.tolist()):
        left, top = (batch.boxes[row, :2] * scale).round().long().tolist()
        frames = (batch.times_s[row, :length] * pattern.FPS).round().long()
        crop = source[frames, :, top : top + 64, left : left + 64]
        expected[row, :length] = crop.flip(3) if batch.flipped[row] else crop
    difference = pattern.difference(batch.video, expected)
    outcome: _Outcome = "right" if difference <= pattern.TOLERANCE else "WRONG"
    return _Verdict(outcome, f" (the worst frame differs by {difference:.1f} of 255)")


def _scaled_frames(path: Path, height: int) -> tuple[torch.Tensor, float]:
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        scale = height / stream.codec_context.height
        resize = partial(
            torch.nn.functional.interpolate,
            size=(height, round(stream.codec_context.width * scale)),
            mode="bilinear",
            antialias=True,
        )
        pictures = (np.asarray(f.to_ndarray(format="rgb24")) for f in container.decode(stream))
        return torch.cat([resize(torch.tensor(p).permute(2, 0, 1)[None]) for p in pictures]), scale


def _speed(path: Path, backend: BackendName, device: str) -> float:
    """Load crops of 224 x 224. The trial video is far simpler to decode than a camera's."""
    loader = VideoLoader(
        [path] * 10_000, size=224, batch_size=4, backend=backend, device=device, index_dir=False
    )
    len(loader)
    start = time.perf_counter()
    for batch in loader:
        batch.video[0, 0, 0, 0, 0].item()  # This waits until the frames are on the device.
        if (seconds := time.perf_counter() - start) > _SPEED_S:
            break
    return loader.stats().frames / seconds
