"""Scoring logits against labels, of whole rows or of each frame."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from gpuload._common.quoting import brief
from gpuload.labels.values import NO_LABEL
from gpuload.nn.masks import exact_dtype, send

_ADVICE = {
    "labels": "Give each clip an int label or a list of floats, or make num_classes a mapping for "
    "mapping labels.",
    "targets": "Load ClipSet.untrimmed() or give the loader targets=, and make num_classes a "
    "mapping if they are one.",
}


def score_heads(
    name: str, logits: Tensor | Mapping[str, Tensor], labels: object, real: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the heads' summed error, their mean reward, and whether any of them has a label.

    Each has the shape of ``real``, and is zero where that is False or there is no label.
    """
    if isinstance(logits, Tensor):
        heads = [(name, logits, labels)]
    elif isinstance(labels, Mapping) and all(head in labels for head in logits):
        heads = [(f"{name}[{head!r}]", own, labels[head]) for head, own in logits.items()]
    else:
        found = brief(list(labels)) if isinstance(labels, Mapping) else _describe(labels)
        raise ValueError(f"{name} must be a mapping with {list(logits)}, got {found}.")
    scores = [_score(own, _checked(title, truth, own, name)) for title, own, truth in heads]
    errors, rewards, labelled = (torch.stack(x) for x in zip(*scores, strict=True))
    labelled = labelled & real
    rewards = (rewards.detach() * labelled).sum(0) / labelled.sum(0).clamp(min=1)
    return (errors * labelled).sum(0), rewards, labelled.any(0)


def _score(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each error, its reward from 0 to 1, and whether it has a label."""
    logits = logits.to(exact_dtype(logits.dtype))
    if not labels.is_floating_point():
        ids = labels.long()
        errors = functional.cross_entropy(logits.flatten(0, -2), ids.flatten(), reduction="none")
        errors = errors.view_as(ids)
        # The chance of drawing the right class is the paper's reward of 0 or 1, less its noise.
        return errors, (-errors).exp(), ids != NO_LABEL
    known = labels != NO_LABEL
    labels, chances = labels.to(logits.dtype) * known, logits.sigmoid() * known
    errors = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    # This is a soft F1 score, as the chance of every class being right is too small to learn from.
    rewards = 2 * (chances * labels).sum(-1) / (chances + labels).sum(-1).clamp(min=1e-6)
    return (errors * known).sum(-1), rewards, known.any(-1)


def _checked(title: str, labels: object, logits: Tensor, name: str) -> Tensor:
    if not isinstance(labels, Tensor) or labels.shape != (
        logits.shape if labels.is_floating_point() else logits.shape[:-1]
    ):
        raise ValueError(
            f"{title} must be a tensor of {list(logits.shape[:-1])} integer class ids, or "
            f"multi-hot floats {list(logits.shape)}, got {_describe(labels)}. {_ADVICE[name]}"
        )
    if not torch.compiler.is_compiling():  # A graph cannot stop to read values.
        # The check is worth a wait for a GPU, where a bad id ends the process and names nothing.
        _check_values(title, labels.cpu(), logits.shape[-1])
    return send(labels, logits.device)


def _check_values(title: str, labels: Tensor, classes: int) -> None:
    if labels.is_floating_point():
        wrong = labels[~((labels >= 0) & (labels <= 1)) & (labels != NO_LABEL)]
        if len(wrong):
            raise ValueError(f"{title} is multi-hot, so from 0 to 1, but holds {wrong[0].item()}.")
        return
    ids = labels.long()
    wrong = ids[((ids < 0) | (ids >= classes)) & (ids != NO_LABEL)]
    if len(wrong):
        raise ValueError(
            f"{title} holds class {int(wrong[0])}, but the model has classes 0 to "
            f"{classes - 1}. Make the model with num_classes=clips.num_classes."
        )


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
