"""Running a function in real processes, which are forked from one that has imported torch."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from datetime import timedelta

from torch import distributed
from tqdm import tqdm

PATIENCE_S = 60
"""This only tells a hang from no hang."""


def in_processes(function, *arguments_of_each, start_method="forkserver"):
    """Return each call's result or error. `function` must be in a module of `programs/`."""
    context = multiprocessing.get_context(start_method)
    context.set_forkserver_preload(["gpuload", "pytest"])
    started = []
    try:
        for arguments in arguments_of_each:
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_report, args=(sender, function, arguments))
            process.start()
            sender.close()
            started.append((process, receiver))
        outcomes = []
        for _, receiver in started:
            assert receiver.poll(PATIENCE_S), "A process hangs."
            outcomes.append(receiver.recv())
        return outcomes
    finally:
        for process, _ in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join(PATIENCE_S)


def new_store():
    """It is held outside the ranks, as `torchrun`'s is."""
    return distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)


def on_ranks(function, *arguments, world_size=2, store=None, **options):
    """Call `function(rank, *arguments)` on each rank of a gloo group."""
    store = store or new_store()
    attempt = store.add("attempts", 1)
    ranks = range(world_size)
    calls = ((store.port, attempt, rank, world_size, function, arguments) for rank in ranks)
    return in_processes(_as_rank, *calls, **options)


def _as_rank(port, attempt, rank, world_size, function, arguments):
    timeout = timedelta(seconds=PATIENCE_S)
    store = distributed.TCPStore("127.0.0.1", port, timeout=timeout)
    if attempt > 1:  # Gloo must not find the addresses of the ranks that have gone.
        for key in store.list_keys() if rank == 0 else []:
            if "gpuload" not in key and key != "attempts":
                store.delete_key(key)
        store.set(f"cleared {attempt}", "") if rank == 0 else store.wait([f"cleared {attempt}"])
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
    distributed.barrier()
    return function(rank, *arguments)


def _report(sender, function, arguments):
    os.setpgid(0, 0)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process would leak.
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "True"  # The store outlasts them, as torchrun's.
    try:
        outcome = function(*arguments)
    except Exception as error:
        outcome = error
    sender.send(outcome)
    signal.pause()  # A rank that exits would break its fellows' last collective.
