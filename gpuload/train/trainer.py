"""The training loop, for ``gpuload train`` and the demo."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from gpuload._common.messages import Message
from gpuload.batch import Batch
from gpuload.loader import VideoLoader
from gpuload.train import processes
from gpuload.train.playing import Player

LEARNING_RATE = 2e-3
_WARM_UP_SHARE = 0.1


class Trainer:
    """It uses Adam, whose rate rises for a tenth of ``total_steps`` and then falls to 0.

    Each step's loss is summed over its rows and divided by ``normalizer``, which by default is the
    loader's ``mean_batch_size``.
    """

    def __init__(
        self,
        model: nn.Module,
        loader: VideoLoader,
        total_steps: int,
        learning_rate: float = LEARNING_RATE,
        autocast: bool = False,
        normalizer: float | None = None,
    ) -> None:
        self._model, self._loader = model, loader
        self.player = Player(model)
        self._normalizer = normalizer or loader.mean_batch_size
        self._peak_rate, self._autocast = learning_rate, autocast
        self.steps_taken, self.total_steps = 0, total_steps
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.Adam(self._parameters, learning_rate)
        self._scheduler = LambdaLR(self.optimizer, self._share_of_peak_rate)

    def restore(self, steps_taken: int, optimizer_state: dict[str, Any]) -> None:
        self.steps_taken = steps_taken
        self.optimizer.load_state_dict(optimizer_state)
        # The scheduler reads the peak from here, and a checkpoint need not hold it.
        self.optimizer.param_groups[0]["initial_lr"] = self._peak_rate
        self._scheduler = LambdaLR(self.optimizer, self._share_of_peak_rate, steps_taken - 1)

    def train_on(
        self, batches: Iterable[Batch], title: str, total: int
    ) -> Iterator[tuple[Batch, float]]:
        """Take a step on each of the loader's ``batches``, and then yield it with its loss."""
        self._stats_at_start = self._loader.stats()
        with processes.progress_bar(batches, title, total) as bar:
            for batch in bar:
                loss = self._take_step(batch)
                _, waited_share = self.pace()
                bar.set_postfix(loss=f"{loss:.2f}", waiting=f"{waited_share:.0%}", refresh=False)
                yield batch, loss

    def pace(self) -> tuple[float, float]:
        """Return frames a second, and the share of the time spent waiting, in this ``train_on``."""
        before, now = self._stats_at_start, self._loader.stats()
        waited_s = now.waited_s - before.waited_s
        total_s = (waited_s + now.working_s - before.working_s) or 1
        return (now.frames - before.frames) / total_s, waited_s / total_s

    def _share_of_peak_rate(self, step: int) -> float:
        return min((step + 1) / (_WARM_UP_SHARE * self.total_steps), 1 - step / self.total_steps)

    def _take_step(self, batch: Batch) -> float:
        self._model.train()
        with torch.autocast(batch.video.device.type, torch.bfloat16, enabled=self._autocast):
            loss = self.player(batch).loss(batch.labels, self._normalizer)
        self.optimizer.zero_grad()
        loss.backward()
        processes.average_gradients(self._parameters)
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            problem = f"The gradients of step {self.steps_taken + 1:,} are not finite."
            raise ValueError(Message(problem + " Start again with a lower {@learning_rate}."))
        self.optimizer.step()
        self._scheduler.step()
        self.steps_taken += 1
        return float(loss.item())
