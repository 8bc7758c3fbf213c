"""What the model returns, and its training losses."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from gpuload._common.quoting import brief
from gpuload.nn.masks import masked_mean
from gpuload.nn.rewards import score_heads

_POLICY_WEIGHT = 8
"""The paper sums over about this many glimpses. A sum over a long clip would drown the labels."""


@dataclass(eq=False)
class AttentionOutput:
    """What :class:`RecurrentAttention` returns for a batch.

    The losses are here, and not on the model, so that they work through
    ``DistributedDataParallel``.
    """

    logits: Tensor | dict[str, Tensor]
    """Each clip's class scores, as ``[B, classes]``, or a dict with one such tensor for each head.
    """
    frame_logits: Tensor | dict[str, Tensor] | None
    """With ``per_frame=True``, the scores after each frame, as ``[B, T, classes]``. Padding is 0.
    """
    locations: Tensor
    """Where each glimpse looked, as ``[B, T, glimpses, 2]``. Padding is 0.

    A location is (x, y), where -1 and 1 are the edges of the real picture.
    """
    state: Tensor
    """What each row remembers, as a detached ``[B, ...]``. Pass it on with the row's next chunk."""
    _mask: Tensor
    """True on the real frames that are trained on, which truncation limits."""
    _log_probs: Tensor
    _baselines: Tensor

    def loss(
        self, labels: Tensor | Mapping[str, Tensor] | None, normalizer: float | None = None
    ) -> Tensor:
        """Return the training loss for ``labels``, which are usually ``batch.labels``.

        It is cross-entropy, plus REINFORCE for the locations, plus the baseline's squared error.
        A head's labels are class ids ``[B]``, or multi-hot floats ``[B, classes]``, which get
        binary cross-entropy summed over the classes. A chunk is scored as if its clip ended there.

        The result is the mean over clips, or their sum divided by ``normalizer``. Rows with no
        real frame count for nothing, and nor do labels of -100.
        """
        errors, rewards, counted = score_heads("labels", self.logits, labels, self._mask.any(1))
        gaze = self._gaze_loss(rewards[:, None], self._mask & counted[:, None])
        return _average(errors + gaze, counted, normalizer)

    def frame_loss(
        self, targets: Tensor | Mapping[str, Tensor] | None, normalizer: float | None = None
    ) -> Tensor:
        """Return the training loss for a label at each frame, as :meth:`loss` does for each clip.

        ``targets`` are class ids ``[B, T]``, or multi-hot floats ``[B, T, classes]``.
        A glimpse earns the mean reward of its frame and the later ones in its row. The result is
        the mean over frames, or their sum divided by ``normalizer``. Padding counts for nothing,
        and nor do targets of -100.
        """
        if self.frame_logits is None:
            raise ValueError("frame_loss() needs the model to be called with per_frame=True.")
        errors, rewards, counted = score_heads("targets", self.frame_logits, targets, self._mask)
        to_come, frames_to_come = (x.flip(1).cumsum(1).flip(1) for x in (rewards, counted))
        earned = to_come / frames_to_come.clamp(min=1)
        gaze = self._gaze_loss(earned, self._mask & (frames_to_come > 0))
        return _average(errors.sum(1) + gaze * counted.sum(1), counted, normalizer)

    def _gaze_loss(self, rewards: Tensor, mask: Tensor) -> Tensor:
        """Return each row's mean over the glimpses of the frames in ``mask``."""
        advantages = rewards[..., None] - self._baselines
        reinforce = -_POLICY_WEIGHT * advantages.detach() * self._log_probs
        return masked_mean((reinforce + advantages.square()).mean(2), mask)


def _average(by_row: Tensor, counted: Tensor, normalizer: float | None) -> Tensor:
    if normalizer is not None and not normalizer > 0:
        raise ValueError(f"normalizer must be above 0, or None, got {brief(normalizer)}.")
    return by_row.sum() / (torch.clamp(counted.sum(), min=1) if normalizer is None else normalizer)
