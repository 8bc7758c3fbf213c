"""Testing a model, with the same figures however the clips are shared among ranks."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gpuload.batch import Batch
from gpuload.labels.heads import by_head, head_name
from gpuload.train import processes

Scores = dict[str, dict[str, float]]
"""For each head, ``clips``, and ``accuracy`` or for multi-hot labels ``mAP``."""


@torch.no_grad()
def evaluate(model: nn.Module, batches: Iterable[Batch], total: int | None = None) -> Scores:
    """Filler rows, and clips with a class of -100, are not counted."""
    model.eval()
    guesses, truths = defaultdict(list), defaultdict(list)
    for batch in processes.shown(batches, "Testing", total):
        logits = by_head(model(batch.video, batch.mask, batch.sizes).logits)
        for head, truth in by_head(batch.labels).items():
            counted, guess = batch.mask.any(1), logits[head]
            if truth.ndim == 1:
                counted, guess = counted & (truth >= 0), guess.argmax(1)
            guesses[head].append(guess[counted].cpu())
            truths[head].append(truth[counted].cpu())
    scores = {}
    for head in sorted(truths, key=head_name):
        own = torch.cat(guesses[head]), torch.cat(truths[head])
        guess, truth = map(torch.cat, zip(*processes.gather(own), strict=True))
        if truth.ndim == 1:
            score = {"accuracy": (guess == truth).double().mean().item()}
        else:
            score = {"mAP": mean_average_precision(guess, truth.bool())}
        scores[head_name(head)] = score | {"clips": len(truth)}
    return scores


def mean_average_precision(logits: Tensor, present: Tensor) -> float:
    """Of ``[clips, classes]``, over the classes that occur. Clips that tie count together."""
    precisions = []
    for values, positive in zip(logits.T, present.T, strict=True):
        if positive.any():
            ranked, hits = (-values).sort().values, (-values[positive]).sort().values
            found, taken = (torch.searchsorted(own, hits, right=True) for own in (hits, ranked))
            precisions.append((found.double() / taken).mean().item())
    return torch.tensor(precisions, dtype=torch.float64).mean().item()
