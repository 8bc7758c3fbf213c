"""What the model returns, and its training loss."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_NO_LABEL = -100


@dataclass(eq=False)
class AttentionOutput:
    """The loss is here, not on the model, so that it works through ``DistributedDataParallel``."""

    logits: Tensor | dict[str, Tensor]
    """``[B, classes]``, or one such tensor for each head."""
    locations: Tensor
    """``[B, T, 1, 2]``: each glimpse's (x, y), from -1 to 1 in the real picture. 0 if padded."""
    _mask: Tensor
    _log_probs: Tensor
    _baselines: Tensor

    def loss(
        self, labels: Tensor | Mapping[str, Tensor], normalizer: float | None = None
    ) -> Tensor:
        """Cross-entropy, plus REINFORCE for the locations, plus the baseline's squared error.

        The result is the mean over clips, or their sum divided by ``normalizer``. Rows with no
        real frame count for nothing, and nor do labels of -100.
        """
        if normalizer is not None and not normalizer > 0:
            raise ValueError(f"normalizer must be above 0, or None, got {normalizer!r}.")
        heads = self._pair_with_logits(labels)
        errors = torch.stack(
            [functional.cross_entropy(logits, ids, reduction="none") for logits, ids in heads]
        )
        labelled = torch.stack([ids != _NO_LABEL for _, ids in heads]) & self._mask.any(1)
        # The chance of drawing the right class: the paper's reward of 0 or 1, without its noise.
        rewards = ((-errors.detach()).exp() * labelled).sum(0) / labelled.sum(0).clamp(min=1)

        advantages = rewards[:, None] - self._baselines
        by_step = advantages.square() - advantages.detach() * self._log_probs
        steps = self._mask & labelled.any(0)[:, None]
        by_clip = (errors * labelled).sum(0) + (by_step * steps).sum(1) / steps.sum(1).clamp(min=1)
        return by_clip.sum() / (
            steps.any(1).sum().clamp(min=1) if normalizer is None else normalizer
        )

    def _pair_with_logits(
        self, labels: Tensor | Mapping[str, Tensor]
    ) -> list[tuple[Tensor, Tensor]]:
        if isinstance(self.logits, Tensor):
            return [(self.logits, _class_ids("labels", labels, self.logits))]
        if not isinstance(labels, Mapping) or not self.logits.keys() <= labels.keys():
            found = list(labels) if isinstance(labels, Mapping) else _describe(labels)
            raise ValueError(f"labels must be a mapping with {list(self.logits)}, got {found}.")
        return [
            (logits, _class_ids(f"labels[{head!r}]", labels[head], logits))
            for head, logits in self.logits.items()
        ]


def _class_ids(name: str, labels: object, logits: Tensor) -> Tensor:
    rows, classes = logits.shape
    if not isinstance(labels, Tensor) or labels.shape != (rows,) or labels.is_floating_point():
        raise ValueError(
            f"{name} must be a tensor of {rows} integer class ids, got {_describe(labels)}. "
            "Give each clip an int label, or make num_classes a mapping for mapping labels."
        )
    ids = labels.to(logits.device, torch.int64)
    # On a GPU, cross_entropy() would end the process with an assert that names nothing.
    if len(wrong := ids[((ids < 0) | (ids >= classes)) & (ids != _NO_LABEL)]):
        raise ValueError(
            f"{name} holds class {int(wrong[0])}, but the model has classes 0 to {classes - 1}. "
            "Make the model with num_classes=clips.num_classes."
        )
    return ids


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
