"""``gpuload train``: the attention model, on any labelled clips."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import click
from filelock import FileLock, Timeout

from gpuload._common import checks
from gpuload._common.wording import counted
from gpuload.cli.flags import ABOVE_ZERO, EXISTING, FOLDER, POSITIVE, Decorator, flag, was_given
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.clipset import ClipSet
from gpuload.nn import RecurrentAttention
from gpuload.train import checkpoint, processes
from gpuload.train.run import CHECKPOINT, PICTURE, Recipe, Run
from gpuload.train.task import Task
from gpuload.train.trainer import LEARNING_RATE

_EXAMPLES = """\b
Examples:
  gpuload train my_videos -o run
  gpuload train my_videos -o run --resume
  gpuload train train.csv --validation val.csv --root videos -o run
  torchrun --nproc-per-node 4 -m gpuload train my_videos -o run
"""
_SHARE = click.FloatRange(0, 1, max_open=True)


def _model_option(name: str, text: str, kind: click.ParamType[Any] = POSITIVE) -> Decorator:
    default = signature(RecurrentAttention).parameters[name].default
    return click.option(flag(name), type=kind, default=default, help=text)


@click.command("train", epilog=_EXAMPLES)
@source_options()
@click.option("--validation", type=EXISTING, help="The clips to test on after each epoch.")
@click.option("--validation-root", type=FOLDER, help="Their videos, if they are not in --root.")
@click.option("--validation-subset", metavar="NAME", help="Their part of that file, or of SOURCE.")
@click.option("--validation-share", type=_SHARE, default=0.1, help="Or how much to hold out.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="gpuload-run",
    help=f"The folder for {CHECKPOINT} and {PICTURE}.",
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint there, if there is one.")
@click.option("--save-every-s", type=ABOVE_ZERO, default=300, help="Besides after each epoch.")
@click.option("--stop-after-steps", type=POSITIVE, help="Save and stop after this many more.")
@click.option("--epochs", type=POSITIVE, default=10, help="Passes over the training clips.")
@click.option(
    "--learning-rate", type=ABOVE_ZERO, default=LEARNING_RATE, help="Adam's, at its peak."
)
@click.option("--autocast", is_flag=True, help="Train in bfloat16.")
@_model_option("glimpse_size", "Pixels across the sharpest patch.")
@_model_option("scales", "Patches in a glimpse, each twice as wide.", click.IntRange(1, 8))
@_model_option("glimpses", "Glimpses of each frame.")
@_model_option("hidden_size", "Of the recurrent state.")
@_model_option("location_std", "The exploration. The picture is 2 wide.", ABOVE_ZERO)
@_model_option("truncate_frames", "Backpropagate through only each clip's last frames.")
@loading_options(
    *("fps", "num_frames", "max_frames", "overlong", "temporal", "short_side", "size", "crop"),
    *("flip", "batch_size", "frame_budget", "seed", "backend", "device", "num_workers"),
    *("prefetch", "on_error", "max_error_share"),
    fps=4,
    max_frames=32,
    temporal="random",
    size=128,
    batch_size=32,
)
def command(
    source: Source,
    loading: dict[str, Any],
    output: Path,
    resume: bool,
    save_every_s: float,
    stop_after_steps: int | None,
    epochs: int,
    learning_rate: float,
    autocast: bool,
    **options: Any,
) -> None:
    """Train the recurrent attention model to classify clips.

    SOURCE is an annotation file, a manifest or a folder of class folders. Ctrl-C saves and stops,
    and the same command with --resume goes on exactly.
    """
    validation = {name: options.pop(name) for name in list(options) if "validation" in name}
    checks.require(checks.is_number(learning_rate), "--learning-rate", learning_rate, "finite")
    _require_outside(output, source.path, validation["validation"])
    with processes.joined(loading["device"]):
        task = Task(*_read(source, loading["seed"], **validation), loading)
        with _claimed(output, resume) as saved:
            run = Run(task, Recipe(epochs, learning_rate, autocast, options), output)
            if saved is not None:
                run.restore(saved)
            _announce(task, run, resume)
            signal = run.go(most_steps=stop_after_steps, save_every_s=save_every_s)
        if len(run.history) == epochs:
            processes.say(f"Done. See {output / CHECKPOINT} and {output / PICTURE}.")
            return
        processes.say(
            f"Stopped after step {run.trainer.step:,} of {run.steps:,}, and saved in "
            f"{output / CHECKPOINT}. The same command with --resume goes on."
        )
    if signal is not None:
        raise click.exceptions.Exit(128 + signal)


def _require_outside(output: Path, *sources: Path | None) -> None:
    """Among class folders, the run's would be one more, and the run could never be resumed."""
    for source in sources:
        if source and source.is_dir() and output.resolve().is_relative_to(source.resolve()):
            raise ValueError(
                f"{output} is inside {source.resolve()}, where it would be taken for a class. "
                "Give an --output outside it."
            )


def _read(
    source: Source,
    seed: int,
    *,
    validation: Path | None,
    validation_root: Path | None,
    validation_subset: str | None,
    validation_share: float,
) -> tuple[ClipSet, ClipSet | None]:
    is_given = bool(validation or validation_subset)
    if is_given and was_given("validation_share"):
        raise ValueError("Give a validation set or --validation-share, not both.")
    if validation_root and not is_given:
        raise ValueError("--validation-root needs --validation or --validation-subset.")
    clips = source.read()
    if not is_given:
        try:
            return clips.split(validation_share, seed=seed) if validation_share else (clips, None)
        except ValueError as error:
            raise ValueError(f"{error} Give --validation, or --validation-share 0.") from error
    other = replace(source, path=validation or source.path)
    if other.is_annotation_file:
        other = replace(other, images=False)
    else:
        other = replace(other, root=None, format=None, columns=None)
    other = replace(other, root=validation_root or other.root, subset=validation_subset)
    try:
        return clips, other.read(classes=clips.classes or None)
    except (OSError, ValueError) as error:  # The library's words fit the training set's flags.
        message = str(error).replace("classes=", "the training set")
        for name in ("root", "subset"):
            message = message.replace(f" {name}=", f" validation_{name}=")
        raise ValueError(f"In the validation set: {message}") from error


@contextmanager
def _claimed(folder: Path, resume: bool) -> Iterator[dict[str, Any] | None]:
    """Keep other runs out of the folder, and yield the checkpoint to go on from."""

    def claim() -> dict[str, Any] | None:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise ValueError(f"Another run is using {folder}. Give another --output.") from None
        if not (path := folder / CHECKPOINT).exists():
            return None
        if not resume:
            raise ValueError(f"{path} exists. Add --resume to go on, or give another --output.")
        return checkpoint.load(path)

    with ExitStack() as stack:
        yield processes.on_first(claim)


def _announce(task: Task, run: Run, resume: bool) -> None:
    described = task.training.describe()
    tested = "none" if task.validation is None else f"{task.validation.describe().clips:,}"
    processes.say(
        f"Training on {counted(described.clips, 'clip')} and validating on {tested}, with "
        f"num_classes={task.num_classes}: {counted(run.steps, 'step')} on {described.device}."
    )
    if step := run.trainer.step:
        processes.say(f"Resuming after step {step:,}.")
    elif resume:
        processes.say("There is nothing to resume yet, so this is the start.")
