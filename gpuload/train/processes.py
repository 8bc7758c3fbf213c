"""Working as one of ``torchrun``'s processes. Everything here also works alone."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import click
import torch
from torch import Tensor, distributed
from tqdm import tqdm

from gpuload._common.progress import progress
from gpuload.cli.mistakes import MISTAKES
from gpuload.loader.ranks import current_ranks

T = TypeVar("T")


@contextmanager
def joined(device: str | None) -> Iterator[None]:
    """Join the other processes, if ``torchrun`` started this one."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) if "LOCAL_RANK" in os.environ else 1
    if launched == current_ranks().world_size:  # Alone, or joined already.
        yield
        return
    if device is not None and torch.device(device).index is not None:
        raise ValueError("Under torchrun each process has a GPU of its own. Leave out --device.")
    if on_gpu := torch.cuda.is_available() and device in (None, "cuda"):
        if (number := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise ValueError("There are more processes than GPUs. Lower --nproc-per-node.")
        torch.cuda.set_device(number)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    if not is_first():  # It would only repeat the first.
        logging.getLogger("gpuload").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", "(?!Skipping)")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def is_first() -> bool:
    return current_ranks().rank == 0


def say(message: str) -> None:
    if is_first():
        click.echo(message)


def shown(batches: Iterable[T], title: str, total: int | None) -> "tqdm[T]":
    """With a progress bar in the first process only."""
    return progress(batches, title, "batch", total=total, delay_s=0 if is_first() else 1e9)


def gather(value: T) -> list[T]:
    """Every rank's ``value``, in order, on every rank."""
    values = [value] * current_ranks().world_size
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def on_first(work: Callable[[], T]) -> T:
    """Work in the first process only. All get its result, or its error."""
    outcome: Any = None
    if is_first():
        try:
            outcome = work()
        except MISTAKES as error:
            outcome = error
    if isinstance(outcome := gather(outcome)[0], Exception):
        raise outcome
    result: T = outcome
    return result


def anywhere(*flags: bool) -> list[bool]:
    """For each flag, whether it is set on any rank."""
    counts = torch.tensor(flags, dtype=torch.int32)
    if current_ranks().world_size > 1:
        distributed.all_reduce(counts)
    return counts.bool().tolist()


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """In one sum of a fixed layout.

    ``DistributedDataParallel`` regroups gradients after its first step, which changes the order
    of the additions, and so the first step of a resumed run would round differently.
    """
    if (world_size := current_ranks().world_size) == 1:
        return
    own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    flat = torch.cat([gradient.flatten() for gradient in own]) / world_size
    distributed.all_reduce(flat)
    for each, part in zip(parameters, flat.split([each.numel() for each in own]), strict=True):
        each.grad = part.view_as(each)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that Ctrl-C and SIGTERM are added to. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield received
