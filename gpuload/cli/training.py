"""Training and testing a model on a loader's batches."""

from collections.abc import Iterable
from itertools import chain, islice, repeat

import torch
from torch import nn
from tqdm import tqdm

from gpuload.batch import Batch

_LEARNING_RATE = 2e-3
_WARM_UP = 0.1


def train(model: nn.Module, loader: Iterable[Batch], steps: int) -> int:
    """Take ``steps`` batches, over as many epochs as that needs. Return their real frames."""
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    model.train()
    frames = 0
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    with tqdm(batches, "Training", steps, unit="batch", leave=False, disable=None) as progress:
        for batch in progress:
            loss = model(batch.video, batch.mask, batch.sizes).loss(batch.labels)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            frames += int(batch.lengths.sum())
            progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
    return frames


@torch.no_grad()
def accuracy(model: nn.Module, loader: Iterable[Batch]) -> float:
    model.eval()
    right = total = 0
    for batch in tqdm(loader, "Testing", unit="batch", leave=False, disable=None):
        guesses = model(batch.video, batch.mask, batch.sizes).logits.argmax(1)
        right += int((guesses == batch.labels).sum())
        total += len(guesses)
    return right / total
