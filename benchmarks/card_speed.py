"""The steps of ``card.py`` that measure speed and memory. A missed target is only reported."""

import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, cycle, islice, repeat
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from card_setting import Setting
from peers import DALI_READER, GPU_PEERS, TORCHCODEC_ON_CUDA

from gpuload import Clip, VideoLoader
from gpuload.decode import driver
from gpuload.decode.nvdec.card import card
from gpuload.decode.nvdec.decoder import Decoder, require_library
from gpuload.decode.nvdec.formats import Format
from gpuload.fetch.packets import fetch
from gpuload.measure.job import Job
from gpuload.measure.peer import in_one_line

_ROOM_FOR_ALL = 6 << 30
"""As ``max_decode_bytes``, this leaves the number of decoders to ``num_workers``."""
_TARGET_SHARE = 0.8
_TARGET_LEADS = {DALI_READER: 2.0, TORCHCODEC_ON_CUDA: 1.5}
_MEMORY_BATCHES, _MEMORY_S = 1000, 40


class _Rate(NamedTuple):
    frames_per_s: float
    cpu_ms: float
    """The whole process's CPU time for each frame."""


def videos(setting: Setting) -> Iterator[str]:
    with ThreadPoolExecutor() as pool:
        for path in pool.map(lambda workload: workload.video(setting.folder), setting.workloads):
            yield f"- {path.name}: {path.stat().st_size / 1e6:.0f} MB"


def speed(setting: Setting) -> Iterator[str]:
    """Wanted frames a second. The engines' own rate is for the same packets, never mapped."""
    yield "| Workload | Decoders | Engines alone | nvdec | CPU ms a frame | Beside products |"
    yield "|---|---|---|---|---|---|"
    verdicts = []
    for workload in setting.workloads:
        job, engines, ours = setting.job(workload), [], []
        for decoders in _decoders(setting):
            engines.append(_engines_rate(setting, job, decoders))
            ours.append(_nvdec_rate(setting, job, decoders))
            beside = _nvdec_rate(setting, job, decoders, beside_products=True)
            alone, cpu_ms = ours[-1]
            yield (
                f"| {workload.name} | {decoders} | {engines[-1]:,.0f} | {alone:,.0f} "
                f"| {cpu_ms:.2f} | {beside.frames_per_s:,.0f} |"
            )
        share = max(rate.frames_per_s for rate in ours) / max(engines)
        verdicts.append(
            f"- {workload.name}: nvdec has {share:.0%} of the engines' rate. "
            f"The target of {_TARGET_SHARE:.0%} is {_met(share, _TARGET_SHARE)}."
        )
    yield "\n" + "\n".join(verdicts)


def memory(setting: Setting) -> Iterator[str]:
    """The driver says how much of the GPU is in use, so torch's reserve counts too."""
    job, rng = setting.job(setting.workloads[0]), np.random.default_rng(0)
    (index,), batches = job.indexes.values(), 20 if setting.tiny else _MEMORY_BATCHES
    starts_s = rng.uniform(0, index.duration_s - 1, 2 * batches).tolist()
    clips = [Clip(index.path, start_s, start_s + rng.uniform(0.1, 1)) for start_s in starts_s]
    options: dict[str, Any] = job.options | {"backend": "nvdec", "batch_size": 2}
    deque(VideoLoader(clips[:2], **options), 0)  # CUDA loads each kernel at its first use.
    torch.cuda.empty_cache()
    loader, deadline = VideoLoader(clips, **options), time.monotonic() + _MEMORY_S
    promised, idle, used = loader.describe().peak_bytes, _bytes_in_use(), []
    for _ in loader:
        used.append(_bytes_in_use() - idle)
        if time.monotonic() > deadline:
            break
    halves = [max(half) / 1e6 for half in np.array_split(used, 2)]
    yield f"- `describe().peak_bytes` is {promised / 1e6:,.0f} MB."
    yield f"- Of {len(used):,} batches, the first half took up to {halves[0]:,.0f} MB."
    yield f"- The second half took up to {halves[1]:,.0f} MB."
    if max(used) > promised:
        raise click.ClickException("The GPU's memory went over peak_bytes.")


def peers(setting: Setting) -> Iterator[str]:
    usable = {
        DALI_READER: setting.has_dali,
        TORCHCODEC_ON_CUDA: setting.device == "cuda" and find_spec("torchcodec") is not None,
    }
    for workload in setting.workloads:
        job = setting.job(workload)
        ours = max(_nvdec_rate(setting, job, n).frames_per_s for n in _decoders(setting)[1:])
        yield f"- {workload.name}, nvdec: {ours:,.0f} frames/s"
        if setting.has_dali:
            dali = _rate(setting, _endless(job).loader(backend="dali")).frames_per_s
            yield f"- {workload.name}, dali: {dali:,.0f} frames/s"
        for name, ways in GPU_PEERS.items():
            outcome = "it is not installed, or there is no GPU for it."
            if usable[name]:
                outcome = _against(setting, job, ways, ours, _TARGET_LEADS[name])
            yield f"- {workload.name}, {name}: {outcome}"


def _against(
    setting: Setting,
    job: Job,
    ways: dict[str, Callable[[Job], Iterable[Any]]],
    ours: float,
    target: float,
) -> str:
    rates, notes = {}, []
    for way, make in ways.items():
        try:
            rates[way] = _rate(setting, make(_endless(job))).frames_per_s
            notes.append(f"{rates[way]:,.0f} frames/s with {way}.")
        except Exception as error:  # A peer's failure is no fault of ours.
            notes.append(f"With {way}, it fails: {in_one_line(error)}.")
    if rates:
        lead = ours / max(rates.values())
        notes.append(f"nvdec has {lead:.2f} times its best. {target} is {_met(lead, target)}.")
    return " ".join(notes)


def _met(found: float, target: float) -> str:
    return "met" if found >= target else "MISSED"


def _decoders(setting: Setting) -> tuple[int, ...]:
    return (1, 2) if setting.tiny else (1, 7, 14)


def _seconds(setting: Setting) -> float:
    return 0.1 if setting.tiny else 3.0


def _endless(job: Job) -> Job:
    """Repeat the clips for longer than any timing. A full-size batch holds none of them twice."""
    return replace(job, rows=job.rows * 20)


def _nvdec_rate(
    setting: Setting, job: Job, decoders: int, *, beside_products: bool = False
) -> _Rate:
    options = {"num_workers": decoders, "max_decode_bytes": _ROOM_FOR_ALL, "backend": "nvdec"}
    # Batches are in proportion to the decoders, so that each timing sees several.
    loader = _endless(job).loader(**options, batch_size=min(decoders + 2, len(job.rows)))
    with loader, _products(setting) if beside_products else nullcontext():
        return _rate(setting, loader)


def _rate(setting: Setting, loader: Iterable[Any]) -> _Rate:
    """The first two batches are not timed, as the decoders are being made."""
    batches = chain.from_iterable(repeat(loader))
    for batch in islice(batches, 2):
        batch[1].sum().item()
    frames, start, cpu_start = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() - start < _seconds(setting):
        video, mask, *_ = next(batches)
        video[0, 0, 0, 0, 0].item()  # This waits until the frames are on the device.
        frames += int(mask.sum())
    seconds, cpu_s = time.perf_counter() - start, time.process_time() - cpu_start
    return _Rate(frames / seconds, 1e3 * cpu_s / frames)


def _engines_rate(setting: Setting, job: Job, decoders: int) -> float:
    (index,) = job.indexes.values()
    fetched = (fetch(request, index) for _, request in job.requests())
    runs = [run for own in fetched for task in own.tasks.values() for run in task.runs]
    all_are_made = threading.Barrier(decoders)

    def one_rate(number: int) -> float:
        decoder = Decoder(require_library(), card(0), Format.of(index.stream), torch.device("cpu"))
        deque(decoder.wanted_pictures(index.stream, runs[0]._replace(wanted=[])), 0)
        all_are_made.wait(timeout=30)
        frames, start = 0, time.perf_counter()
        for run in islice(cycle(runs), number * len(runs) // decoders, None):
            deque(decoder.wanted_pictures(index.stream, run._replace(wanted=[])), 0)
            frames += len(run.wanted)
            if (seconds := time.perf_counter() - start) > _seconds(setting):
                break
        all_are_made.wait(timeout=30)
        decoder.close()
        return frames / seconds

    with ThreadPoolExecutor(decoders) as pool:
        return sum(pool.map(one_rate, range(decoders)))


@contextmanager
def _products(setting: Setting) -> Iterator[None]:
    """Keep the device busy with matrix products, as a model would."""
    on_gpu, done = setting.device == "cuda", threading.Event()

    def multiply() -> None:
        side, dtype = (4096, torch.bfloat16) if on_gpu else (64, torch.float32)
        with torch.cuda.stream(torch.cuda.Stream()) if on_gpu else nullcontext():
            matrix = torch.randn(side, side, dtype=dtype, device=setting.device)
            while not done.is_set():
                [matrix @ matrix for _ in range(20)][-1][0, 0].item()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(multiply)
        try:
            yield
        finally:
            done.set()
        running.result()


def _bytes_in_use() -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with card(0).current():
        ask = driver.require_library(driver.CUDA).cuMemGetInfo_v2
        if status := ask(ctypes.byref(free), ctypes.byref(total)):
            raise click.ClickException(f"cuMemGetInfo failed with error {status}.")
    return total.value - free.value


STEPS = (videos, speed, memory, peers)
