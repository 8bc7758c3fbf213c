"""Running a model on every clip once, however the clips are shared among ranks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gpuload.clips import Clip
from gpuload.clipset import ClipSet
from gpuload.labels.heads import by_head
from gpuload.loader import VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.plan.views import Views
from gpuload.predict.heads import AnyHead, ClassHead, Ranking, action_of
from gpuload.train import processes
from gpuload.train.playing import Player


@dataclass(frozen=True, slots=True)
class Predictions:
    clips: ClipSet
    """All the source's clips."""
    numbers: list[int]
    """Which of them each row of the rankings is for."""
    rankings: dict[AnyHead, Ranking]
    errors: dict[int, str]
    """Why each of the others has no prediction."""


@torch.no_grad()
def predict(
    model: RecurrentAttention,
    heads: list[ClassHead],
    clips: ClipSet,
    absent: set[int],
    options: Mapping[str, Any],
    most: int,
) -> Predictions:
    """Give every rank the ``most`` likeliest classes of all the clips that are not ``absent``."""
    present = [number for number in range(len(clips)) if number not in absent]
    loader = VideoLoader([clips[number] for number in present], group_by_length=True, **options)
    model.to(loader.describe().device)
    views, action = Views.parse(options.get("views", 1)).rows, action_of(heads)
    every: list[AnyHead] = [*heads, action] if action else [*heads]
    reasons: dict[tuple[Any, ...], str] = {}
    parts, play = [], Player(model)
    with loader:
        for batch in processes.progress_bar(processes.in_step(loader), "Predicting", len(loader)):
            reasons |= {_span(error.clip): error.reason for error in batch.errors}
            logits, ended = by_head(play(batch).logits), batch.last.cpu()
            ranked = {
                head: head.rank(logits[head.key].cpu()[ended].unflatten(0, (-1, views)), most)
                for head in heads
            }
            rankings = list(ranked.values())
            if action:
                rankings.append(action.rank(ranked[action.verb], ranked[action.noun], most))
            parts.append((batch.indices[ended][::views], rankings))

    everyones = processes.gather((_joined(parts), reasons))
    indices, rankings = _joined([own for own, _ in everyones])
    reasons = {span: reason for _, own in everyones for span, reason in own.items()}
    numbers = [present[index] for index in indices.tolist()]
    errors = dict.fromkeys(absent, "its video cannot be found.")
    errors |= {number: reasons[_span(clips[number])] for number in set(present) - set(numbers)}
    return Predictions(clips, numbers, dict(zip(every, rankings, strict=True)), errors)


def _span(clip: Clip) -> tuple[Any, ...]:
    return clip.path, clip.frame_rate, clip.start_s, clip.end_s


def _joined(parts: Iterable[tuple[Tensor, list[Ranking]]]) -> tuple[Tensor, list[Ranking]]:
    """Each part has the indices of some clips, and their ranking in each head."""
    indices, rankings = zip(*parts, strict=True)
    by_heads = zip(*rankings, strict=True)
    return torch.cat(indices), [Ranking(*map(torch.cat, zip(*x, strict=True))) for x in by_heads]
