"""``gpuload train``: the attention model, on any labelled clips."""

from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Any

import click
from filelock import FileLock, Timeout

from gpuload._common import checks
from gpuload._common.partials import clear_partials_of
from gpuload._common.wording import counted
from gpuload.batch import Batch
from gpuload.cli.drawing.glimpses import draw_glimpses
from gpuload.cli.flags import ABOVE_ZERO, EXISTING, FOLDER, POSITIVE, Decorator, Output, flag
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.cli.validation import read_both, validation_source
from gpuload.loader import VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.sources import folders
from gpuload.sources.locations import Location
from gpuload.train import checkpoint, processes
from gpuload.train.run import TrainingOptions, TrainingRun
from gpuload.train.task import Task
from gpuload.train.trainer import LEARNING_RATE

_EXAMPLES = """\b
Examples:
  gpuload train my_videos -o run
  gpuload train my_videos -o run --resume
  gpuload train long_videos --chunk-frames 16 -o run
  gpuload train train.csv --validation val.csv --root videos -o run
  torchrun --nproc-per-node 4 -m gpuload train my_videos -o run
"""
_CHECKPOINT, _PICTURE = "checkpoint.pt", "glimpses.png"
_SHARE = click.FloatRange(0, 1, max_open=True)
_MODEL_PARAMETERS = signature(RecurrentAttention).parameters


def _model_option(name: str, text: str, kind: click.ParamType[Any] = POSITIVE) -> Decorator:
    return click.option(flag(name), type=kind, default=_MODEL_PARAMETERS[name].default, help=text)


@click.command("train", epilog=_EXAMPLES)
@source_options()
@click.option("--validation", type=EXISTING, help="The clips to test on after each epoch.")
@click.option("--validation-root", type=FOLDER, help="Their videos, if they are not in --root.")
@click.option("--validation-subset", metavar="NAME", help="Their part of that file, or of SOURCE.")
@click.option("--validation-share", type=_SHARE, default=0.1, help="Or how much to hold out.")
@click.option(
    "-o",
    "--output",
    type=Output(file_okay=False),
    default="gpuload-run",
    help=f"The folder for {_CHECKPOINT} and {_PICTURE}.",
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
@_model_option("memory_frames", "How long it remembers at first. In chunks, the mean clip.")
@loading_options(
    *("fps", "num_frames", "stride", "fill", "fps_jitter", "tolerance_s"),
    *("max_frames", "overlong", "temporal", "short_side", "size", "crop"),
    *("flip", "batch_size", "frame_budget", "chunk_frames", "views", "weights", "epoch_size"),
    *("seed", "backend", "device", "num_workers", "prefetch", "timeout_s"),
    *("on_error", "max_error_share"),
    fps=4,
    max_frames=32,
    temporal="random",
    size=128,
    batch_size=32,
)
def command(
    source: Source,
    loading: dict[str, Any],
    validation: Location | None,
    validation_root: Location | None,
    validation_subset: str | None,
    validation_share: float,
    output: Path,
    resume: bool,
    **flags: Any,
) -> None:
    """Train the recurrent attention model to classify clips.

    SOURCE is an annotation file, a manifest or a folder of class folders. Ctrl-C saves and stops,
    and the same command with --resume goes on exactly.
    """
    model_options = {name: flags.pop(name) for name in _MODEL_PARAMETERS if name in flags}
    options = TrainingOptions(model_options, **flags)
    rate = options.learning_rate
    checks.require(checks.is_number(rate), "learning_rate", rate, "finite")
    for folder in (source.path, validation):
        # A run among the class folders would be one more class, and could never be resumed.
        if folder is not None and folders.is_folder(folder) and folders.is_inside(output, folder):
            raise ValueError(
                f"{output} is inside {folders.real_path(folder)}, where it would be taken for a "
                "class. Give an --output outside it."
            )
    with processes.joined(loading["device"]):
        other = validation_source(source, validation, validation_root, validation_subset)
        clips, held_out = read_both(source, other, validation_share, loading["seed"])
        _train(Task(clips, held_out, loading), options, output, resume)


def _train(task: Task, options: TrainingOptions, output: Path, resume: bool) -> None:
    path, picture = output / _CHECKPOINT, output / _PICTURE

    def draw(model: RecurrentAttention, batch: Batch) -> None:
        draw_glimpses(model, batch, task.classes, options.model["glimpse_size"]).save(picture)

    with ExitStack() as stack:
        saved = processes.on_first(_claim, output, resume, stack)
        run = TrainingRun(task, options, path, draw, _say)
        if saved is not None:
            run.restore(saved)
        trainer, described = run.trainer, task.training.describe()
        tested = "none" if task.validation is None else f"{_readable(task.validation):,}"
        _say(
            f"Training on {counted(_readable(task.training), 'clip')} and validating on "
            f"{tested}, with num_classes={task.num_classes}: "
            f"{counted(trainer.total_steps, 'step')} on {described.device}."
        )
        if trainer.steps_taken:
            _say(f"Resuming after step {trainer.steps_taken:,}.")
        elif resume:
            _say("There is nothing to resume yet, so this is the start.")
        signal = run.train()
    if len(run.history) == options.epochs:
        _say(f"Done. See {path} and {picture}.")
        return
    _say(
        f"Stopped after step {trainer.steps_taken:,} of {trainer.total_steps:,}, and saved in "
        f"{path}. The same command with --resume goes on."
    )
    if signal is not None:
        raise click.exceptions.Exit(128 + signal)


def _readable(loader: VideoLoader) -> int:
    """Count the clips, but for those that ``--on-error skip`` is known to leave out."""
    described = loader.describe()
    return described.clips - described.unreadable


def _claim(folder: Path, resume: bool, stack: ExitStack) -> dict[str, Any] | None:
    """Keep other runs out of the folder until ``stack`` closes, and return its checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        raise ValueError(f"Another run is using {folder}. Give another --output.") from None
    path = folder / _CHECKPOINT
    clear_partials_of(path)
    if not path.exists():
        return None
    if not resume:
        raise ValueError(f"{path} exists. Add --resume to go on, or give another --output.")
    return checkpoint.load(path)


def _say(line: str) -> None:
    if processes.is_first():
        echo(line)
