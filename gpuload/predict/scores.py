"""How good predictions are. A clip that was skipped, or has no class, is not counted."""

import torch

from gpuload._common.wording import counted
from gpuload.predict.heads import Ranking
from gpuload.predict.running import Predictions
from gpuload.train.scoring import Scores, mean_average_precision

TOPS = (1, 5)


def score(predictions: Predictions) -> Scores:
    """Each head has its ``clips``, and ``top-1`` and ``top-5`` or, if multi-label, ``mAP``."""
    labels = [predictions.clips[number].label for number in predictions.numbers]
    scores = {}
    for head, ranking in predictions.rankings.items():
        truths = [head.truth(label) for label in labels]
        if any(truths):
            figures = _precision if head.is_multi_label else _accuracies
            scores[head.title] = figures(ranking, truths)
    return scores


def _accuracies(ranking: Ranking, truths: list[list[int]]) -> dict[str, float]:
    labelled = torch.tensor([bool(own) for own in truths])
    hits = ranking.ids[labelled] == torch.tensor([own for own in truths if own])
    figures = {f"top-{n}": hits[:, :n].any(1).double().mean().item() for n in TOPS}
    return figures | {"clips": len(hits)}


def _precision(ranking: Ranking, truths: list[list[int]]) -> dict[str, float]:
    by_class = ranking.probabilities.gather(1, ranking.ids.argsort(1))
    present = torch.zeros_like(by_class, dtype=torch.bool)
    for row, ids in zip(present, truths, strict=True):
        row[ids] = True
    return {"mAP": mean_average_precision(by_class, present), "clips": len(truths)}


def score_lines(scores: Scores) -> list[str]:
    lines = []
    for title, figures in scores.items():
        shares = (f"{name} {share:.1%}" for name, share in figures.items() if name != "clips")
        lines.append(f"{title}: {', '.join(shares)} of {counted(int(figures['clips']), 'clip')}")
    return lines
