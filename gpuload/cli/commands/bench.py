"""``gpuload bench``: how fast a user's own files load, and what holds them back."""

import logging
import time
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, get_args

import click
import numpy as np
import torch

from gpuload._common.errors import BackendError
from gpuload._common.messages import Message
from gpuload._common.progress import progress
from gpuload._common.wording import counted
from gpuload._common.workers import default_threads
from gpuload.cli.flags import POSITIVE
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, message_of
from gpuload.clipset import ClipSet
from gpuload.decode.choices import BackendName
from gpuload.measure.advice import advise, stage_seconds
from gpuload.measure.job import Job
from gpuload.measure.leads import Lead, confirmed_lead
from gpuload.measure.peer import DecordReader, PeerLoader, PillowReader, in_one_line, mismatch
from gpuload.measure.stages import costs
from gpuload.sources.locations import Url

_DECORD, _PILLOW = "DataLoader + decord", "DataLoader + Pillow"
_FLAGS = ("fps", "num_frames", "max_frames", "overlong", "short_side", "size", "crop", "dtype")
_ONE_THREAD_S = 10
"""By default, as many clips are taken as one thread loads in about this long."""
_FEWEST_CLIPS, _MOST_CLIPS = 4, 512
_TOLERANCE = 3.5
_MOST_BAD_FILES = 10


@click.command(
    "bench",
    epilog="\b\nExamples:\n  gpuload bench videos\n"
    "  gpuload bench EPIC_100_train.csv --root EPIC-KITCHENS --short-side 256",
)
@source_options()
@loading_options(
    *_FLAGS,
    *("stride", "fill", "tolerance_s", "layout", "batch_size"),
    *("device", "num_workers", "timeout_s", "seed"),
    fps=8.0,
    size=224,
    batch_size=8,
    max_frames=256,
    overlong="crop",
)
@click.option(
    "--clips", "count", type=POSITIVE, help="How many to draw. By default, a few seconds' worth."
)
def command(source: Source, loading: dict[str, Any], count: int | None) -> None:
    """Time a sample of SOURCE on each backend, and name the bottleneck.

    Plain DataLoader + decord, or Pillow for pictures, loads the same frames beside them.
    """
    loading["num_workers"] = max(1, loading["num_workers"] or default_threads())
    clips, bad = source.read(), set()
    while True:
        try:
            job = _sample(clips, count, loading)
            if len({clip.path for clip in clips}) > 1:
                _require_whole_files(job)
            _report(job)
            return
        except ClipError as error:
            bad.add(error.clip.path)
            clips = clips.filter(lambda clip: clip.path not in bad)
            if not clips or len(bad) > _MOST_BAD_FILES:
                raise
            note = Message("Leaving out the clips of {error}", error=message_of(error))
            warnings.warn(note, stacklevel=1)


def _require_whole_files(job: Job) -> None:
    """A truncated file's first clips load, but plain decord fails on it, and would go untimed."""
    for clip in job.clips:
        if damage := job.indexes[clip.path].damage:
            raise ClipError(Clip(clip.path), f"{damage}. Replace the file.")


def _report(job: Job) -> None:
    threads, peer = job.options["num_workers"], _peer_of(job)
    log = logging.getLogger("gpuload")
    level = log.level
    log.setLevel(logging.ERROR)  # The table says which backend is used.
    try:
        description = job.loader().describe()
        spent = costs(job, description.device)
        rates, notes = _race(job)
        leads = _leads(job, rates, description.backends)
    finally:
        log.setLevel(level)

    echo(
        f"{counted(len(job.rows), 'clip')}, {counted(job.frames, 'frame')}, "
        f"{counted(threads, 'thread')}, batches on {description.device}\n"
    )
    for name, rate in rates.items():
        ratio = f"  {rate / rates[peer]:5.2f}x" if peer in rates else ""
        used = f"  ({', '.join(description.backends)})" if name == "auto" else ""
        echo(f"  {_title(name):<26}{rate:>9,.0f} frames/s{ratio}{used}")
    for name, note in notes.items():
        echo(f"  {_title(name)} {note}")
    for name, lead in leads.items():
        echo(
            f"\nSet backend={name!r}, or --backend {name}: on these files it is {lead.median:.1f} "
            f"times as fast as the default ({lead.least:.1f} to {lead.most:.1f} over several "
            "rounds), with the same frames."
        )

    seconds = stage_seconds(spent, threads)
    echo("\nEach stage by itself, on the CPU with PyAV, in ms for a frame:")
    echo("  " + ", ".join(f"{name} {1e3 * s / job.frames:.3f}" for name, s in seconds.items()))
    if not spent.cold:
        echo("  The system may have had the files in memory, so the disk may be slower.")
    bottleneck = max(seconds, key=lambda name: seconds[name])
    speeds = {"auto": 1.0} | {name: lead.median for name, lead in leads.items()}
    echo(f"\nBottleneck: {bottleneck}")
    echo(f"Would help most: {advise(bottleneck, job, spent, speeds, 'auto', default_threads())}")


def _peer_of(job: Job) -> str:
    """Pictures are decoded in one way whatever the backend, and decord cannot read them."""
    return _PILLOW if all(clip.frame_rate for clip in job.clips) else _DECORD


def _title(name: str) -> str:
    return name if name in (_DECORD, _PILLOW) else f"gpuload, {name}"


def _sample(clips: ClipSet, count: int | None, loading: dict[str, Any]) -> Job:
    order = np.random.default_rng(loading["seed"]).permutation(len(clips)).tolist()
    if count is None:
        trial = Job.plan([clips[n] for n in order[:_FEWEST_CLIPS]], **loading)
        loader = trial.loader(backend="pyav", device="cpu", num_workers=0)
        clip_s = _seconds(loader) / len(trial.rows)
        count = min(max(round(_ONE_THREAD_S / clip_s), _FEWEST_CLIPS), _MOST_CLIPS)
    return Job.plan([clips[n] for n in order[:count]], **loading)


def _race(job: Job) -> tuple[dict[str, float], dict[str, str]]:
    """Return the frames a second of those that ran, and notes on any that are wrong or cannot."""
    peer = _peer_of(job)
    read = PillowReader(job) if peer == _PILLOW else DecordReader(keep_open=False)
    field: dict[str, Callable[[], Iterable[Any]]] = {
        name: partial(job.loader, backend=name)
        for name in (["auto"] if peer == _PILLOW else get_args(BackendName))
    }
    rates, notes = {}, {}
    if any(isinstance(path, Url) for path in job.indexes):
        notes[peer] = "is timed on local files only."
    else:
        field[peer] = partial(PeerLoader, read, job)
    with job.loader() as loader:  # Or whichever ran first would pay for loading the code.
        next(iter(loader))
    for name, contender in progress(field.items(), "Timing", "loader"):
        try:
            rates[name] = job.frames / _seconds(contender())
        except Exception as error:
            if name == "auto" or not (name == peer or isinstance(error, BackendError | ClipError)):
                raise
            notes[name] = f"cannot run: {_why_not(error)}"
    if peer in rates:
        first = Job(job.options, job.rows[: job.options["batch_size"]], job.indexes)
        ours = first.loader(backend="pyav", device="cpu", dtype=torch.uint8, layout="BTCHW")
        if wrong := mismatch(PeerLoader(read, first), ours, _TOLERANCE):
            notes[peer] = f"does not give the right frames: {wrong}."
    return rates, notes


def _why_not(error: Exception) -> str:
    if isinstance(error, ClipError):  # The advice is of no use here, as "auto" is timed too.
        reason = error.reason.splitlines()[0].removesuffix(" Use backend='auto'.")
        return f"{reason} It stopped at {error.clip.path}."
    cause = error.__cause__ if isinstance(error, BackendError) else None
    return in_one_line(cause or error)


def _leads(job: Job, rates: dict[str, float], in_use: Collection[str]) -> dict[str, Lead]:
    """Return the fastest other backend, if it is much faster than ``auto``."""

    def seconds(backend: str) -> float:
        return _seconds(job.loader(backend=backend))

    # If "auto" ran only one backend, any lead that this one has is noise.
    others = [n for n in rates if n not in ("auto", _peer_of(job)) and {n} != set(in_use)]
    if not others:
        return {}
    best = max(others, key=lambda name: rates[name])
    ratio = rates[best] / rates["auto"]
    lead = confirmed_lead(ratio, partial(seconds, "auto"), partial(seconds, best))
    return {best: lead} if lead else {}


def _seconds(loader: Iterable[Any]) -> float:
    start = time.perf_counter()
    for batch in loader:
        batch[1].sum().item()  # On a GPU, reading the mask also waits for the frames.
    return time.perf_counter() - start
