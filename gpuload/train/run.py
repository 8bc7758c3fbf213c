"""A run of ``gpuload train``: its epochs, its checkpoints, and stopping and resuming it."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpuload._common.messages import Message
from gpuload.batch import Batch
from gpuload.clips.errors import ClipError, reason_of
from gpuload.loader import VideoLoader
from gpuload.loader.ranks import current_ranks
from gpuload.nn import RecurrentAttention
from gpuload.train import checkpoint, processes
from gpuload.train.scoring import describe_scores, evaluate
from gpuload.train.task import Task
from gpuload.train.trainer import Trainer


@dataclass(frozen=True, slots=True)
class TrainingOptions:
    model: dict[str, Any]
    epochs: int
    learning_rate: float
    autocast: bool
    save_every_s: float
    stop_after_steps: int | None


class _StopError(Exception):
    """Every rank raises this between the same two batches."""


class TrainingRun:
    """A run keeps its checkpoint at ``path``, and calls ``draw`` and ``say`` once an epoch."""

    def __init__(
        self,
        task: Task,
        options: TrainingOptions,
        path: Path,
        draw: Callable[[RecurrentAttention, Batch], None],
        say: Callable[[str], None],
    ) -> None:
        self._task, self._options, self._path = task, options, path
        self._draw, self._say = draw, say
        self._device = task.training.describe().device
        self._model_options = options.model | {"num_classes": task.num_classes}
        # The first release lacked this option, so a checkpoint names it only if it is used.
        if memory_frames := self._model_options.pop("memory_frames") or task.memory_frames():
            self._model_options["memory_frames"] = memory_frames
        seed, ranks = task.options["seed"], current_ranks()
        torch.manual_seed(seed)  # The ranks start with the same weights, but explore differently.
        self._model = RecurrentAttention(**self._model_options).to(self._device)
        torch.manual_seed(int(np.random.SeedSequence([seed, ranks.rank]).generate_state(1)[0]))
        total_steps = options.epochs * len(task.training)
        self.trainer = Trainer(
            *(self._model, task.training, total_steps),
            *(options.learning_rate, options.autocast, task.rows_a_step()),
        )
        fixed = {name: getattr(options, name) for name in ("epochs", "learning_rate", "autocast")}
        self._identity = {
            "options": task.options | options.model | fixed,
            "processes": ranks.world_size,
            "data": task.identity(),
        }
        self.history: list[dict[str, Any]] = []
        self._loss_sum = 0.0
        self._loader_state = task.training.state_dict()
        """This is taken after each step, as the loader itself may be a batch further on."""
        self._signals: list[int] = []
        self._steps_until_stop = options.stop_after_steps or math.inf
        self._saved_at_s = time.monotonic()

    def restore(self, saved: dict[str, Any]) -> None:
        resume = saved["resume"]
        checkpoint.require_same_run(self._path, resume, self._identity)
        self._model.load_state_dict(saved["model"])
        self.trainer.restore(resume["step"], resume["optimizer"])
        self.history, self._loader_state = saved["history"], resume["loader"]
        self._task.training.load_state_dict(self._loader_state)
        rank_state = resume["ranks"][current_ranks().rank]
        self._loss_sum = rank_state["loss_sum"]
        self.trainer.player.state = rank_state.get("state")
        torch.set_rng_state(rank_state["random"])
        if self._device.type == "cuda" and rank_state["cuda_random"] is not None:
            torch.cuda.set_rng_state(rank_state["cuda_random"], self._device)

    def train(self) -> int | None:
        """Train until the end, ``stop_after_steps`` or a signal. Return the signal, if any."""
        with processes.deferring_signals(self._signals):
            try:
                while len(self.history) < self._options.epochs:
                    self._train_epoch(len(self.history) + 1)
            except _StopError:
                self._save()
            except ClipError as error:
                self._save()
                advice = "The run is saved. Mend the file or add --on-error skip, and --resume."
                reason = Message.joined(" ", [reason_of(error), advice])
                raise ClipError(error.clip, reason) from error
            return max(chain(*processes.gather(self._signals)), default=None)

    def _train_epoch(self, number: int) -> None:
        training, validation = self._task.training, self._task.validation
        title = f"Epoch {number}/{self._options.epochs}"
        last_step = number * len(training)
        steps_left = last_step - self.trainer.steps_taken
        for batch, loss in self.trainer.train_on(self._batches(training), title, steps_left):
            self._loss_sum += loss
            self._steps_until_stop -= 1
            self._loader_state = training.state_dict()
            if validation is None and self.trainer.steps_taken == last_step:
                processes.on_first(self._draw, self._model, batch)
        scores = {}
        if validation is not None:
            validation.set_epoch(0)
            scores = evaluate(self._model, self._validation_batches(validation), len(validation))

        loss_sums = processes.gather(self._loss_sum)
        rates, waited_shares = zip(*processes.gather(self.trainer.pace()), strict=True)
        loss = sum(loss_sums) / len(loss_sums) / len(training)
        self.history.append({"epoch": number, "loss": loss, "validation": scores})
        self._loss_sum, self._loader_state = 0.0, training.state_dict()
        self._save()
        line = f"{title}: loss {loss:.3f}"
        if scores:
            line += f"; validation {describe_scores(scores)}"
        if steps_left:  # A run that was stopped during validation has no steps to time.
            line += f"; {sum(rates):,.0f} frames/s"
            line += f", waiting for data {max(waited_shares):.0%} of the time"
        self._say(line)

    def _validation_batches(self, loader: VideoLoader) -> Iterator[Batch]:
        for number, batch in enumerate(self._batches(loader)):
            if number == 0:
                processes.on_first(self._draw, self._model, batch)
            yield batch

    def _batches(self, loader: VideoLoader) -> Iterator[Batch]:
        """Yield an epoch's batches. Before each, the ranks agree whether to stop or to save."""
        with loader:
            for batch in processes.in_step(loader):
                out_of_steps = loader is self._task.training and self._steps_until_stop == 0
                save_is_due = time.monotonic() - self._saved_at_s >= self._options.save_every_s
                stop, save = processes.on_any_rank(out_of_steps or bool(self._signals), save_is_due)
                if stop:
                    raise _StopError
                if save:
                    self._save()
                yield batch

    def _save(self) -> None:
        on_gpu = self._device.type == "cuda"
        state = self.trainer.player.state
        rank_state = {
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self._device) if on_gpu else None,
            "loss_sum": self._loss_sum,
            "state": None if state is None else state.cpu(),
        }
        resume = self._identity | {
            "step": self.trainer.steps_taken,
            "optimizer": self.trainer.optimizer.state_dict(),
            "loader": self._loader_state,
            "ranks": processes.gather(rank_state),
        }
        parts = {
            "model_options": self._model_options,
            "model": self._model.state_dict(),
            "classes": self._task.classes,
            "multi_label": self._task.multi_label,
            "loader_options": self._task.validation_options,
            "history": self.history,
            "resume": resume,
        }
        processes.on_first(checkpoint.save, self._path, parts)
        self._saved_at_s = time.monotonic()
