"""How gpuload, decord and torchcodec fare on the test corpus: right, silently wrong, or refused.

Each reader is asked for a whole file, and then, through the same reader, for short spans from
back to front. The peers are asked by frame number, which spares them any error in their times.
"""

import json
import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import gpuload
from gpuload.decode.choices import BackendName

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from helpers import barcode  # noqa: E402

Frames = NDArray[np.uint8]
"""``[T, H, W, 3]``"""
Reader = Callable[[Path, list[range], list[float]], Iterator[Frames]]

_COLOR_TOLERANCE = 12
_VERDICTS = ("right", "silently wrong", "refused", "crashed")


def read_gpuload(
    backend: BackendName, path: Path, spans: list[range], times_s: list[float]
) -> Iterator[Frames]:
    ends_s = [*times_s, None]
    clips = [gpuload.Clip(path, times_s[span.start], ends_s[span.stop]) for span in spans]
    for batch in gpuload.VideoLoader([path, *clips], backend=backend, index_dir=False):
        yield batch.video[0].permute(0, 2, 3, 1).cpu().numpy()


def read_decord(path: Path, spans: list[range], _: list[float]) -> Iterator[Frames]:
    import decord

    reader = decord.VideoReader(str(path), num_threads=1)
    for span in (range(len(reader)), *spans):
        yield reader.get_batch(list(span)).asnumpy()


def read_torchcodec(path: Path, spans: list[range], _: list[float]) -> Iterator[Frames]:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, dimension_order="NHWC", seek_mode="exact")
    for span in (range(len(decoder)), *spans):
        yield decoder.get_frames_at(list(span)).data.numpy()


READERS: dict[str, tuple[str, Reader]] = {
    "gpuload": ("gpuload", partial(read_gpuload, "auto")),
    'gpuload, `backend="decord"`': ("decord", partial(read_gpuload, "decord")),
    "decord": ("decord", read_decord),
    "torchcodec": ("torchcodec.decoders", read_torchcodec),
}
"""With the module that each needs."""


def judge(reader: Reader, path: Path, answer: dict[str, Any]) -> str:
    numbers = answer.get("frames", [])
    spans = [range(n, min(n + 3, len(numbers))) for n in range(len(numbers) - 1, -1, -7)]
    results = reader(path, spans, answer.get("times_s", []))
    for span in (range(len(numbers)), *spans):
        try:
            frames = next(results)
        except Exception:
            return "refused"
        if answer["kind"] == "broken" or not _is_right(frames, [numbers[n] for n in span], answer):
            return "silently wrong"
    return "right"


def _is_right(frames: Frames, numbers: list[int], answer: dict[str, Any]) -> bool:
    if frames.shape != (len(numbers), answer["height"], answer["width"], 3):
        return False
    color_error = np.abs(barcode.read_patches(frames[0]) - barcode.PATCHES).max()
    in_color = not answer["color"] or color_error <= _COLOR_TOLERANCE
    return in_color and [barcode.read_index(frame) for frame in frames] == numbers


def _require(module: str) -> None:
    __import__(module)


def verdicts(module: str, reader: Reader, answers: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Judge every file in a child process, which is replaced if a reader crashes it."""
    names = list(answers)
    while names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            child.submit(_require, module).result()
            while names:
                name = names.pop(0)
                result = child.submit(judge, reader, TESTS / "corpus" / name, answers[name])
                try:
                    yield name, result.result()
                except BrokenProcessPool:
                    yield name, "crashed"
                    break


@click.command(help=__doc__)
def main() -> None:
    answers = json.loads((TESTS / "corpus" / "expected.json").read_text(encoding="utf-8"))
    lines = [
        "| Reader | Files | Right | Silently wrong | Refused | Crashed |",
        "|---|---|---|---|---|---|",
    ]
    notes = []
    for title, (module, reader) in READERS.items():
        found = defaultdict(list)
        try:
            for name, verdict in verdicts(module, reader, answers):
                found[answers[name]["kind"], verdict].append(name)
        except (ImportError, OSError, RuntimeError) as error:
            notes.append(f"{title} cannot run: {str(error).splitlines()[0]}")
            continue
        for kind in ("ordinary", "broken"):
            counts = " | ".join(str(len(found[kind, verdict])) for verdict in _VERDICTS)
            lines.append(f"| {title} | {kind} | {counts} |")
            if wrong := found[kind, "silently wrong"]:
                notes.append(f"{title} is silently wrong on {', '.join(wrong)}")
    click.echo("\n".join([*lines, "", *notes]))


if __name__ == "__main__":
    main()
