"""Working as one of ``torchrun``'s processes. Everything here also works alone."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed
from tqdm import tqdm

from gpuload._common.progress import progress
from gpuload.clips.errors import ClipError, without_traceback
from gpuload.loader.ranks import current_ranks
from gpuload.loader.video import failures

T = TypeVar("T")


@contextmanager
def joined(device: str | None) -> Iterator[None]:
    """Join the other processes, if ``torchrun`` started this one."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) if "LOCAL_RANK" in os.environ else 1
    if launched == current_ranks().world_size:  # It works alone, or has joined already.
        yield
        return
    if device is not None and torch.device(device).index is not None:
        raise ValueError("Under torchrun each process has a GPU of its own. Leave out --device.")
    on_gpu = torch.cuda.is_available() and device in (None, "cuda")
    if on_gpu:
        local_rank = int(os.environ["LOCAL_RANK"])
        if local_rank >= torch.cuda.device_count():
            raise ValueError("There are more processes than GPUs. Lower --nproc-per-node.")
        torch.cuda.set_device(local_rank)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    if not is_first():  # It would only repeat the first, except about the clips that it skips.
        logging.getLogger("gpuload").setLevel(logging.ERROR)
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", module=failures.__name__)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def is_first() -> bool:
    return current_ranks().rank == 0


def progress_bar(batches: Iterable[T], title: str, total: int | None) -> "tqdm[T]":
    """Only the first process shows the bar."""
    return progress(batches, title, "batch", total=total, delay_s=0 if is_first() else 1e9)


def gather(value: T) -> list[T]:
    """Give every rank the ``value`` of all the ranks, in order."""
    values = [value] * current_ranks().world_size
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def on_first(work: Callable[..., T], *arguments: object) -> T:
    """Do work on files in the first process only. All get its result, or its error."""
    outcome: Any = None
    if is_first():
        try:
            outcome = work(*arguments)
        except (OSError, ValueError) as error:
            outcome = error
    result: T = gather(outcome)[0]
    if isinstance(result, Exception):
        raise result
    return result


def on_any_rank(*conditions: bool) -> list[bool]:
    """Say of each condition whether it holds on any rank. This is quicker than ``gather``."""
    counts = torch.tensor(conditions, dtype=torch.int32)
    if current_ranks().world_size > 1:
        distributed.all_reduce(counts)
    return counts.bool().tolist()


def in_step(loader: Iterable[T]) -> Iterator[T]:
    """Yield an epoch's batches. If a clip fails on one rank, all of them raise its error."""
    batches = iter(loader)
    while True:
        failure = None
        try:
            batch = next(batches)
        except StopIteration:
            return
        except ClipError as error:
            failure = without_traceback(error)
        if any(on_any_rank(failure is not None)):
            raise next(each for each in gather(failure) if each is not None)
        yield batch


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Average the gradients over the ranks, in one sum whose layout never changes.

    ``DistributedDataParallel`` regroups gradients after its first step, which changes the order
    of the additions, and so the first step of a resumed run would round differently.
    """
    world_size = current_ranks().world_size
    if world_size == 1:
        return
    gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    flat = torch.cat([gradient.flatten() for gradient in gradients]) / world_size
    distributed.all_reduce(flat)
    averages = flat.split([gradient.numel() for gradient in gradients])
    for parameter, average in zip(parameters, averages, strict=True):
        parameter.grad = average.view_as(parameter)


@contextmanager
def deferring_signals(received: list[int]) -> Iterator[None]:
    """Only add Ctrl-C and SIGTERM to ``received``. A second Ctrl-C acts at once."""

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, note)
                stack.callback(signal.signal, number, previous)
        yield
