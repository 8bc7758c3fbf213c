"""What the model returns, and its training loss."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gpuload._common.quoting import brief
from gpuload.labels.values import NO_LABEL
from gpuload.nn.masks import exact_dtype, masked_mean, send

_POLICY_WEIGHT = 8
"""The paper sums over about this many glimpses. A sum over a long clip would drown the labels."""


@dataclass(eq=False)
class AttentionOutput:
    """The loss is here, not on the model, so that it works through ``DistributedDataParallel``."""

    logits: Tensor | dict[str, Tensor]
    """``[B, classes]``, or one such tensor for each head."""
    locations: Tensor
    """``[B, T, G, 2]``: each glimpse's (x, y), from -1 to 1 in the real picture. 0 if padded."""
    state: Tensor
    """``[B, ...]``, detached: what each row remembers, to pass on with its next chunk."""
    _mask: Tensor
    """True on the real frames that are trained on, which truncation limits."""
    _log_probs: Tensor
    _baselines: Tensor

    def loss(
        self, labels: Tensor | Mapping[str, Tensor], normalizer: float | None = None
    ) -> Tensor:
        """Cross-entropy, plus REINFORCE for the locations, plus the baseline's squared error.

        A head's labels are class ids ``[B]``, or multi-hot floats ``[B, classes]``, which get
        binary cross-entropy summed over the classes.

        The result is the mean over clips, or their sum divided by ``normalizer``. Rows with no
        real frame count for nothing, and nor do labels of -100.
        """
        if normalizer is not None and not normalizer > 0:
            raise ValueError(f"normalizer must be above 0, or None, got {brief(normalizer)}.")
        scores = [_score(*head) for head in self._pair_with_logits(labels)]
        errors, rewards, labelled = (torch.stack(x) for x in zip(*scores, strict=True))
        labelled = labelled & self._mask.any(1)
        rewards = (rewards.detach() * labelled).sum(0) / labelled.sum(0).clamp(min=1)

        advantages = rewards[:, None, None] - self._baselines
        reinforce = -_POLICY_WEIGHT * advantages.detach() * self._log_probs
        by_frame = (reinforce + advantages.square()).mean(2)
        counted = labelled.any(0)
        by_clip = (errors * labelled).sum(0) + masked_mean(by_frame, self._mask & counted[:, None])
        return by_clip.sum() / (counted.sum().clamp(min=1) if normalizer is None else normalizer)

    def _pair_with_logits(
        self, labels: Tensor | Mapping[str, Tensor]
    ) -> list[tuple[Tensor, Tensor]]:
        if isinstance(self.logits, Tensor):
            return [(self.logits, _checked("labels", labels, self.logits))]
        if not isinstance(labels, Mapping) or not self.logits.keys() <= labels.keys():
            found = list(labels) if isinstance(labels, Mapping) else _describe(labels)
            raise ValueError(f"labels must be a mapping with {list(self.logits)}, got {found}.")
        return [
            (logits, _checked(f"labels[{brief(head)}]", labels[head], logits))
            for head, logits in self.logits.items()
        ]


def _score(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's error, its reward from 0 to 1, and whether it has a label."""
    logits = logits.to(exact_dtype(logits.dtype))
    if labels.ndim == 1:
        errors = functional.cross_entropy(logits, labels.long(), reduction="none")
        # The chance of drawing the right class is the paper's reward of 0 or 1, less its noise.
        return errors, (-errors).exp(), labels.long() != NO_LABEL
    labels, chances = labels.to(logits.dtype), logits.sigmoid()
    errors = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none").sum(1)
    # This is a soft F1 score, as the chance of every class being right is too small to learn from.
    rewards = 2 * (chances * labels).sum(1) / (chances + labels).sum(1).clamp(min=1e-6)
    return errors, rewards, torch.ones_like(errors, dtype=torch.bool)


def _checked(name: str, labels: object, logits: Tensor) -> Tensor:
    rows, classes = logits.shape
    if not isinstance(labels, Tensor) or labels.shape != (
        (rows, classes) if labels.is_floating_point() else (rows,)
    ):
        raise ValueError(
            f"{name} must be a tensor of {rows} integer class ids, or multi-hot floats "
            f"[{rows}, {classes}], got {_describe(labels)}. Give each clip an int label or a list "
            "of floats, or make num_classes a mapping for mapping labels."
        )
    # The check is worth a wait for a GPU, where a bad id ends the process and names nothing.
    values = labels.cpu()
    if values.is_floating_point():
        wrong = values[~((values >= 0) & (values <= 1))]
        if len(wrong):
            raise ValueError(f"{name} is multi-hot, so from 0 to 1, but holds {wrong[0].item()}.")
    else:
        ids = values.long()
        wrong = ids[((ids < 0) | (ids >= classes)) & (ids != NO_LABEL)]
        if len(wrong):
            raise ValueError(
                f"{name} holds class {int(wrong[0])}, but the model has classes 0 to "
                f"{classes - 1}. Make the model with num_classes=clips.num_classes."
            )
    return send(labels, logits.device)


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
