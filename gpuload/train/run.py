"""A run of ``gpuload train``: its epochs, its checkpoints, and stopping and resuming it."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpuload.batch import Batch
from gpuload.cli.drawing.glimpses import draw_glimpses
from gpuload.clips.errors import ClipError, without_traceback
from gpuload.labels.heads import head_name
from gpuload.loader import VideoLoader
from gpuload.loader.ranks import current_ranks
from gpuload.nn import RecurrentAttention
from gpuload.train import checkpoint, processes
from gpuload.train.scoring import Scores, evaluate
from gpuload.train.task import Task
from gpuload.train.trainer import Trainer

CHECKPOINT, PICTURE = "checkpoint.pt", "glimpses.png"


@dataclass(frozen=True, slots=True)
class Recipe:
    epochs: int
    learning_rate: float
    autocast: bool
    model_options: dict[str, Any]


class _StopError(Exception):
    """Raised on every rank, between the same two batches."""


class Run:
    def __init__(self, task: Task, recipe: Recipe, folder: Path) -> None:
        self._task, self._recipe, self._folder = task, recipe, folder
        self._device, self._steps_an_epoch = task.training.describe().device, len(task.training)
        self._model_options: dict[str, Any] = dict(
            recipe.model_options, num_classes=task.num_classes
        )
        seed, (rank, world_size) = task.options["seed"], current_ranks()
        torch.manual_seed(seed)  # The same weights on every rank, and then different exploration.
        self._model = RecurrentAttention(**self._model_options).to(self._device)
        torch.manual_seed(int(np.random.SeedSequence([seed, rank]).generate_state(1)[0]))
        self.steps = recipe.epochs * self._steps_an_epoch
        self.trainer = Trainer(
            self._model,
            task.training,
            self.steps,
            learning_rate=recipe.learning_rate,
            autocast=recipe.autocast,
        )
        own = {name: getattr(recipe, name) for name in ("epochs", "learning_rate", "autocast")}
        self._identity = {
            "options": task.options | recipe.model_options | own,
            "processes": world_size,
            "data": task.identity(),
        }
        self.history: list[dict[str, Any]] = []
        self._loss_sum = 0.0
        self._position = task.training.state_dict()
        """The loader's state after the last step. The loader itself may be a batch further."""
        self._signals: list[int] = []
        self._last_step = self._save_every_s = self._saved_at_s = float("inf")

    def restore(self, saved: dict[str, Any]) -> None:
        resume = saved["resume"]
        checkpoint.require_same_run(self._folder / CHECKPOINT, resume, self._identity)
        self._model.load_state_dict(saved["model"])
        self.trainer.optimizer.load_state_dict(resume["optimizer"])
        self.trainer.step, self.history = resume["step"], saved["history"]
        self._position, own = resume["loader"], resume["ranks"][current_ranks().rank]
        self._task.training.load_state_dict(self._position)
        self._loss_sum = own["loss_sum"]
        torch.set_rng_state(own["random"])
        if self._device.type == "cuda" and own["cuda_random"] is not None:
            torch.cuda.set_rng_state(own["cuda_random"], self._device)

    def go(self, *, most_steps: int | None, save_every_s: float) -> int | None:
        """Train until the end, ``most_steps`` or a signal. Return the signal, if there was one."""
        self._last_step = self.trainer.step + (most_steps or float("inf"))
        self._save_every_s, self._saved_at_s = save_every_s, time.monotonic()
        with processes.deferred_signals() as self._signals:
            try:
                while len(self.history) < self._recipe.epochs:
                    self._epoch()
            except _StopError:
                self._save()
            except ClipError as error:
                self._save()
                advice = "The run is saved. Mend the file or add --on-error skip, and --resume."
                raise ClipError(error.clip, f"{error.reason} {advice}") from error
            return max(processes.gather(max(self._signals, default=0))) or None

    def _epoch(self) -> None:
        training, validation = self._task.training, self._task.validation
        number = len(self.history) + 1
        title = f"Epoch {number}/{self._recipe.epochs}"
        left = number * self._steps_an_epoch - self.trainer.step
        for batch, loss in self.trainer.run(self._in_step(training), title, left):
            self._loss_sum += loss
            self._position = training.state_dict()
            if validation is None and self.trainer.step % self._steps_an_epoch == 0:
                self._draw(batch)
        scores = self._validate(validation) if validation else {}

        own = self._loss_sum, *self.trainer.pace()
        losses, rates, waits = zip(*processes.gather(own), strict=True)
        loss = sum(losses) / len(losses) / self._steps_an_epoch
        self.history.append({"epoch": number, "loss": loss, "validation": scores})
        self._loss_sum, self._position = 0.0, training.state_dict()
        self._save()
        speed = f"; {sum(rates):,.0f} frames/s, waiting for data {max(waits):.0%} of the time"
        processes.say(f"{title}: loss {loss:.3f}{_in_words(scores)}{speed if left else ''}")

    def _validate(self, loader: VideoLoader) -> Scores:
        def batches() -> Iterator[Batch]:
            for number, batch in enumerate(self._in_step(loader)):
                if number == 0:
                    self._draw(batch)
                yield batch

        loader.set_epoch(0)
        return evaluate(self._model, batches(), len(loader))

    def _in_step(self, loader: VideoLoader) -> Iterator[Batch]:
        """Before each batch, the ranks agree whether to go on, and whether to save."""
        with closing(loader):
            batches = iter(loader)
            while True:
                batch, failure = None, None
                try:
                    if (batch := next(batches, None)) is None:
                        return
                except ClipError as error:
                    failure = without_traceback(error)
                spent = loader is self._task.training and self.trainer.step >= self._last_step
                is_due = time.monotonic() - self._saved_at_s >= self._save_every_s
                failed, stop, save = processes.anywhere(
                    batch is None, spent or bool(self._signals), is_due
                )
                if failed:
                    raise next(filter(None, processes.gather(failure)))
                if stop or batch is None:
                    raise _StopError
                if save:
                    self._save()
                yield batch

    def _draw(self, batch: Batch) -> None:
        size = self._model_options["glimpse_size"]
        names, path = self._task.classes, self._folder / PICTURE
        processes.on_first(lambda: draw_glimpses(self._model, batch, names, size).save(path))

    def _save(self) -> None:
        on_gpu = self._device.type == "cuda"
        own = {
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self._device) if on_gpu else None,
            "loss_sum": self._loss_sum,
        }
        resume = self._identity | {
            "step": self.trainer.step,
            "optimizer": self.trainer.optimizer.state_dict(),
            "loader": self._position,
            "ranks": processes.gather(own),
        }
        parts = {
            "model_options": self._model_options,
            "model": self._model.state_dict(),
            "classes": self._task.classes,
            "loader_options": self._task.test_options,
            "history": self.history,
            "resume": resume,
        }
        processes.on_first(lambda: checkpoint.save(self._folder / CHECKPOINT, parts))
        self._saved_at_s = time.monotonic()


def _in_words(scores: Scores) -> str:
    parts = [
        f"{f'{head} ' * (head != head_name(None))}{name} {value:.1%} of {score['clips']:,}"
        for head, score in scores.items()
        for name, value in score.items()
        if name != "clips"
    ]
    return f"; validation {', '.join(parts)}" if parts else ""
