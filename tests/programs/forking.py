"""What the processes of test_forks.py do. As a program, `forking.py VIDEO` forks mid-epoch."""

import gc
import os
import sys
import threading
import warnings

import numpy as np
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from gpuload import ArrayLoader, Clip, VideoLoader
from gpuload.fetch.types import RowPart


def make_loader(video=None, **options):
    if video is None:
        return ArrayLoader(np.zeros((8, 3, 2)), device="cpu", **options)
    return VideoLoader([Clip(video, 0, 2)] * 8, device="cpu", index_dir=False, **options)


def epoch(loader):
    """Return the clip numbers, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        numbers = [batch.indices.item() for batch in loader]
    return numbers, [str(warning.message) for warning in caught]


class Stream(IterableDataset):
    def __init__(self, how, video):
        self.how, self.video, self.loader = how, video, make_loader(video)

    def __iter__(self):
        worker, loader = get_worker_info(), self.loader
        if self.how == "made inside":
            loader = make_loader(self.video)
        elif self.how == "shared out":
            loader = make_loader(self.video, rank=worker.id, world_size=worker.num_workers)
        yield epoch(loader)
        yield epoch(loader)


class Items(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, _):
        return epoch(make_loader())


def in_workers(how, video, workers, epochs):
    dataset = Items() if how == "one for each item" else Stream(how, video)
    context = {"multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(dataset, None, num_workers=workers, **context)
    return [result for _ in range(epochs) for result in loader]


def in_child(action, loader, batches):
    """The child then exits as a program does, with its handlers and finalizers."""
    if action == "next":
        try:
            next(batches.pop())
        except RuntimeError as error:
            print("raised:", error)
    elif action == "close":
        batches.pop().close()
        loader.close()
    elif action == "drop":
        batches.clear()
        gc.collect()
    elif action == "loop":
        print("fresh:", epoch(loader)[0])
    sys.exit()


class SlowSlots:
    """They keep a thread where decoding threads often are when a fork comes."""

    def __init__(self):
        self.entered, self.may_go = threading.Event(), threading.Event()
        threading.Thread(target=lambda: RowPart(0, 0, self, None).frames).start()
        self.entered.wait()

    def __len__(self):
        return 10_000

    def __array__(self, *_, **__):
        self.entered.set()
        self.may_go.wait()
        return np.zeros(1)


def main(video):
    gc.freeze()  # The children then exit sooner.
    cases = [(video, action, 1) for action in ("next", "close", "drop", "loop")]
    for source, action, taken in [*cases, (None, "next", 0), (None, "next", 1)]:
        loader = make_loader(source, num_workers=2)
        batches = [iter(loader)]
        seen = [next(batches[0]).indices.item() for _ in range(taken)]
        slots = SlowSlots()
        if (child := os.fork()) == 0:
            in_child(action, loader, batches)
        slots.may_go.set()
        assert seen + epoch(batches[0])[0] == list(range(8))
        assert os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
