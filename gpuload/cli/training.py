"""Training and testing a model on a loader's batches."""

from collections.abc import Iterable
from itertools import chain, islice, repeat

import torch
from torch import nn

from gpuload.batch import Batch
from gpuload.loader import VideoLoader
from gpuload.progress import progress

_LEARNING_RATE = 2e-3
_WARM_UP = 0.1


def train(model: nn.Module, loader: VideoLoader, steps: int) -> None:
    """Take ``steps`` batches, over as many epochs as that needs."""
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    model.train()
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    with progress(batches, "Training", "batch", total=steps) as bar:
        for batch in bar:
            loss = model(batch.video, batch.mask, batch.sizes).loss(
                batch.labels, loader.mean_batch_size
            )
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            bar.set_postfix(loss=f"{loss.item():.2f}", refresh=False)


@torch.no_grad()
def accuracy(model: nn.Module, loader: Iterable[Batch]) -> float:
    model.eval()
    right = total = 0
    for batch in progress(loader, "Testing", "batch"):
        guesses = model(batch.video, batch.mask, batch.sizes).logits.argmax(1)
        right += int((guesses == batch.labels).sum())
        total += len(guesses)
    return right / total
