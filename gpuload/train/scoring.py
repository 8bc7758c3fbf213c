"""Testing a model, with the same figures however the clips are shared among ranks."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gpuload.batch import Batch
from gpuload.labels.heads import by_head, head_name
from gpuload.train import processes
from gpuload.train.playing import Player

Scores = dict[str, dict[str, float]]
"""Each head has a number of ``clips``, and an ``accuracy`` or, if it is multi-hot, a ``mAP``."""


@torch.no_grad()
def evaluate(model: nn.Module, batches: Iterable[Batch], total: int | None = None) -> Scores:
    """Score the model on all ranks' clips, each at its end. Classes of -100 are not counted."""
    model.eval()
    play = Player(model)
    guesses, truths = defaultdict(list), defaultdict(list)
    for batch in processes.progress_bar(batches, "Testing", total):
        logits = by_head(play(batch).logits)
        for head, truth in by_head(batch.labels).items():
            counted, guess = batch.last, logits[head]
            if truth.ndim == 1:
                counted, guess = counted & (truth >= 0), guess.argmax(1)
            guesses[head].append(guess[counted].cpu())
            truths[head].append(truth[counted].cpu())
    scores = {}
    for head in sorted(truths, key=head_name):
        guess = torch.cat(processes.gather(torch.cat(guesses[head])))
        truth = torch.cat(processes.gather(torch.cat(truths[head])))
        if truth.ndim == 1:
            score = {"accuracy": (guess == truth).double().mean().item()}
        else:
            score = {"mAP": mean_average_precision(guess, truth.bool())}
        scores[head_name(head)] = score | {"clips": len(truth)}
    return scores


def accuracy(model: nn.Module, batches: Iterable[Batch]) -> float:
    """Each clip's label must be one class id."""
    return float(evaluate(model, batches)[head_name(None)]["accuracy"])


def mean_average_precision(logits: Tensor, present: Tensor) -> float:
    """Average over the classes that occur in ``[clips, classes]``. Tied clips count together."""
    precisions = []
    for values, positive in zip(logits.T, present.T, strict=True):
        if positive.any():
            # The values are negated, so that sorting puts the best clips first.
            ranked, hits = (-values).sort().values, (-values[positive]).sort().values
            hits_so_far = torch.searchsorted(hits, hits, right=True)
            clips_so_far = torch.searchsorted(ranked, hits, right=True)
            precisions.append((hits_so_far.double() / clips_so_far).mean().item())
    return torch.tensor(precisions, dtype=torch.float64).mean().item()


def describe_scores(scores: Scores) -> str:
    parts = []
    for head, score in scores.items():
        metric = "accuracy" if "accuracy" in score else "mAP"
        title = metric if head == head_name(None) else f"{head} {metric}"
        parts.append(f"{title} {score[metric]:.1%} of {score['clips']:,}")
    return ", ".join(parts)
