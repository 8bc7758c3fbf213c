"""What each rank does in test_agreement.py. Most return the clip numbers that the rank got."""

import os
import tempfile
import warnings
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import torch
from torch import distributed
from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm

from gpuload import ArrayLoader, VideoLoader

_turns = count()


@contextmanager
def in_turn(rank, first=0):
    """One rank runs the block to its end before the next begins, with no collective."""
    store, turn = distributed.distributed_c10d._get_default_store(), next(_turns)
    place = (rank - first) % distributed.get_world_size()
    if place:
        store.wait([f"turn {turn} {place - 1}"])
    try:
        yield
    finally:
        store.set(f"turn {turn} {place}", "")


def arrays(number=12, **options):
    features = [np.zeros((1 + n % 3, 2), np.float32) for n in range(number)]
    return ArrayLoader(features, **{"batch_size": 2, "shuffle": True, "num_workers": 0} | options)


def numbers(batches):
    return [n for batch in batches for n in batch.indices.tolist() if n >= 0]


def train(batches):
    seen = []
    for batch in batches:
        seen += numbers([batch])
        distributed.all_reduce(torch.zeros(1))
    return seen


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except RuntimeError as error:
        return error


def each_its_own(rank, kind, inputs, options, first=0):
    warnings.simplefilter("ignore")
    with in_turn(rank, first):
        return numbers(kind(inputs[rank], **options[rank]))


def from_epochs(rank, epochs, delivered, options):
    earlier = arrays(**options)
    earlier.set_epoch(epochs[rank])
    if delivered[rank]:
        batches = iter(earlier)
        list(islice(batches, delivered[rank]))
    loader = arrays(**options)
    loader.load_state_dict(earlier.state_dict())
    with in_turn(rank):
        return numbers(tqdm(loader, disable=True) if rank == 0 else loader)


def looking_first(rank, sets_epoch):
    loader = arrays()
    if rank == 0:
        next(iter(loader))
    if sets_epoch:
        loader.set_epoch(0)
    with in_turn(rank):
        return numbers(loader)


def told_during_the_epoch(rank):
    loader = arrays(seed=rank)
    with in_turn(rank):
        batches = iter(loader)
        first = outcome(next, batches)
    distributed.barrier()
    return first if rank else outcome(numbers, batches)


def in_separate_branches(rank, options):
    if rank == 0:
        return train(arrays())
    return train(arrays(**options))


def resumed_in_a_separate_branch(rank):
    loader = arrays()
    if rank == 0:
        loader.set_epoch(3)
        return train(loader)
    return train(loader)


def remade(rank, options_by_epoch, first=0):
    """Each rank runs all its epochs before the next starts, and goes on after an error."""
    with in_turn(rank, first):
        return [outcome(numbers, arrays(**options)) for options in options_by_epoch[rank]]


def remade_in_step(rank, options_by_epoch):
    outcomes = []
    for options in options_by_epoch[rank]:
        with in_turn(rank):
            outcomes.append(outcome(numbers, arrays(**options)))
        distributed.barrier()
    return outcomes


def first_rank_alone(rank, first, clips, cache):
    with in_turn(rank, first):
        if rank == 0:
            own = VideoLoader(clips[:2], size=16)
            assert len(own) == own.describe().batches == 1
            iter(own)
            clips[:2].cache(cache, short_side=32)
            numbers(own)
            numbers(arrays(5))
            numbers(arrays(batch_size=3))
        return numbers(arrays())


def phases(rank, first, made_early):
    """One loop serves for training, and on the first rank for validation too."""
    options = {"validation": {"number": 5, "shuffle": made_early}, "training": {}}
    names = [name for name in options if rank == 0 or name == "training"]
    early = {name: arrays(**options[name]) for name in names if made_early}
    with in_turn(rank, first):
        for epoch in range(3):
            for name in names:
                seen = numbers(early[name] if made_early else arrays(**options[name], seed=epoch))
    return seen


def in_other_orders(rank):
    sizes = [12, 7][:: -1 if rank else 1]
    loaders = {number: arrays(number) for number in sizes}
    with in_turn(rank):
        return {number: numbers(loader) for number, loader in loaders.items()}


def in_subgroups(rank):
    """Ranks 0 and 1 share one set, and rank 2 has another."""
    with in_turn(rank):
        return numbers(arrays(12 - rank // 2, rank=rank % 2, world_size=2 - rank // 2))


def sampling_from_a_stream(rank):
    def endless(loader):
        while True:
            yield from loader

    stream, steps = endless(arrays()), 0
    for step in range(12):
        if rank == 0 and step % 4 == 0:
            next(stream)
        steps += bool(train([next(stream)]))
    return steps


class Wrapped(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield numbers(self.loader)


def in_workers(rank):
    warnings.simplefilter("ignore")
    store = distributed.distributed_c10d._get_default_store()
    workers = DataLoader(Wrapped(arrays()), None, num_workers=2, multiprocessing_context="fork")
    seen = list(workers)
    if (child := os.fork()) == 0:
        os._exit(numbers(arrays()) != seen[0])
    assert os.waitpid(child, 0)[1] == 0
    return seen, [key for key in store.list_keys() if "gpuload" in key]


def hold_the_store_on_rank_0(rank, port, folder):
    """Join a group such as `mp.spawn` programs make, and return the store of the one before."""
    tempfile.tempdir = str(folder)
    del os.environ["TORCHELASTIC_USE_AGENT_STORE"]
    first_store = distributed.distributed_c10d._get_default_store()
    distributed.destroy_process_group()
    distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    return first_store


def after_the_store_has_gone(rank, port, folder):
    """Rank 0 holds the store, and leaves while rank 1 is in its first epoch."""
    first_store = hold_the_store_on_rank_0(rank, port, folder)
    batches = iter(loader := arrays())
    seen = numbers([next(batches)])
    distributed.barrier()
    if rank == 0:
        seen += numbers(batches)
        distributed.destroy_process_group()
        first_store.set("gone", "")
        return seen
    first_store.wait(["gone"])
    seen += numbers(batches)
    assert len(numbers(loader)) == 6
    return seen


def outliving_the_store(rank, port, folder, options, shared_loops):
    """Rank 0 holds the store, and leaves before rank 1 takes a batch from its last loader."""
    first_store = hold_the_store_on_rank_0(rank, port, folder)
    for loop, own in enumerate([*[{}] * shared_loops, options[rank]]):
        if loop == shared_loops:
            distributed.barrier()
            if rank:
                first_store.wait(["gone"])
        seen = numbers(arrays(**own))
    distributed.destroy_process_group()
    first_store.set("gone", "")
    return seen


def with_many_lists(rank, epochs):
    store = distributed.distributed_c10d._get_default_store()
    for epoch in range(epochs):
        labels = np.arange(5000) + epoch
        with in_turn(rank):
            next(iter(ArrayLoader(np.zeros((5000, 1, 1)), labels=labels, num_workers=0)))
    distributed.barrier()
    return sum("/list/" in key and key.endswith("/0") for key in store.list_keys())


def leaving_on_error(rank, program, *arguments):
    error = str(outcome(program, rank, *arguments))
    distributed.destroy_process_group()
    return error
