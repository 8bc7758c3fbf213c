"""The training loop, for ``gpuload train`` and the demo."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat

import torch
from torch import nn

from gpuload.batch import Batch
from gpuload.labels.heads import head_name
from gpuload.loader import VideoLoader
from gpuload.train import processes
from gpuload.train.scoring import evaluate

LEARNING_RATE = 2e-3

_WARM_UP = 0.1


class Trainer:
    """Adam, with a learning rate that rises for a tenth of ``steps`` and then falls to 0."""

    def __init__(
        self,
        model: nn.Module,
        loader: VideoLoader,
        steps: int,
        *,
        learning_rate: float = LEARNING_RATE,
        autocast: bool = False,
    ) -> None:
        self._model, self._loader, self._steps = model, loader, steps
        self._learning_rate, self._autocast = learning_rate, autocast
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.Adam(self._parameters, learning_rate)
        self.step = 0
        """How many have been taken."""
        self._before = loader.stats()

    def run(
        self, batches: Iterable[Batch], title: str, total: int
    ) -> Iterator[tuple[Batch, float]]:
        """Take a step on each of the loader's ``batches``, and then yield it with its loss."""
        self._before = self._loader.stats()
        with processes.shown(batches, title, total) as bar:
            for batch in bar:
                loss = self._take_step(batch)
                waiting = f"{self.pace()[1]:.0%}"
                bar.set_postfix(loss=f"{loss:.2f}", waiting=waiting, refresh=False)
                yield batch, loss

    def pace(self) -> tuple[float, float]:
        """Frames a second, and the share of the time spent waiting for them, in the last run."""
        before, now = self._before, self._loader.stats()
        waited_s = now.waited_s - before.waited_s
        seconds = waited_s + now.working_s - before.working_s or 1
        return (now.frames - before.frames) / seconds, waited_s / seconds

    def _take_step(self, batch: Batch) -> float:
        self._model.train()
        with torch.autocast(batch.video.device.type, torch.bfloat16, enabled=self._autocast):
            output = self._model(batch.video, batch.mask, batch.sizes)
            loss = output.loss(batch.labels, self._loader.mean_batch_size)
        self.optimizer.zero_grad()
        loss.backward()
        processes.average_gradients(self._parameters)
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            raise ValueError(
                f"The gradients of step {self.step + 1:,} are not finite. Start again with a lower "
                "learning_rate."
            )
        share = min((self.step + 1) / (_WARM_UP * self._steps), 1 - self.step / self._steps)
        self.optimizer.param_groups[0]["lr"] = self._learning_rate * share
        self.optimizer.step()
        self.step += 1
        return float(loss.item())


def train(model: nn.Module, loader: VideoLoader, steps: int) -> None:
    """Take ``steps`` batches, over as many epochs as that needs."""
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    for _ in Trainer(model, loader, steps).run(batches, "Training", steps):
        pass


def accuracy(model: nn.Module, loader: Iterable[Batch]) -> float:
    """For int labels."""
    return float(evaluate(model, loader)[head_name(None)]["accuracy"])
