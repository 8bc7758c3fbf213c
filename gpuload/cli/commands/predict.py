"""``gpuload predict``: a checkpoint's classes for any clips, and its scores if they have labels."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gpuload._common.messages import Message, Option, respelled
from gpuload._common.wording import counted
from gpuload.cli.flags import POSITIVE, Output, was_given
from gpuload.cli.loading import loading_options
from gpuload.cli.source import Source, source_options
from gpuload.cli.terminal import echo
from gpuload.clips.errors import ClipError, message_of, reason_of
from gpuload.clipset import ClipSet
from gpuload.nn import RecurrentAttention
from gpuload.nn.checkpoints import read_checkpoint
from gpuload.predict import files, labels
from gpuload.predict.heads import ClassHead, heads_of
from gpuload.predict.options import loader_options
from gpuload.predict.running import predict
from gpuload.predict.scores import TOPS, score, score_lines
from gpuload.train import processes
from gpuload.train.task import RUNTIME_OPTIONS

_EXAMPLES = """\b
Examples:
  gpuload predict run/checkpoint.pt new_videos -o predictions.csv
  gpuload predict run/checkpoint.pt test.csv --root videos --views 1x3 -o predictions.json
  torchrun --nproc-per-node 4 -m gpuload predict run/checkpoint.pt new_videos -o predictions.csv
"""
_AS_TRAINED = (
    *("fps", "num_frames", "stride", "fill", "max_frames", "overlong", "short_side", "size"),
    *("crop", "views", "batch_size", "frame_budget", "chunk_frames", "tolerance_s"),
)


@click.command("predict", epilog=_EXAMPLES)
@click.argument("checkpoint", type=click.Path(exists=True, path_type=Path))
@source_options()
@click.option(
    "-o", "--output", type=Output(dir_okay=False), required=True, help="A .csv or .json file."
)
@click.option("--top", type=POSITIVE, default=5, help="Classes to write for each clip and head.")
@click.option("--no-labels", is_flag=True, help="Ignore SOURCE's labels, and score nothing.")
@loading_options(*_AS_TRAINED, *RUNTIME_OPTIONS, **dict.fromkeys(_AS_TRAINED))
def command(
    checkpoint: Path,
    source: Source,
    output: Path,
    top: int,
    no_labels: bool,
    loading: dict[str, Any],
) -> None:
    """Write the classes that a trained model gives each of SOURCE's clips.

    CHECKPOINT is what gpuload train wrote. Clips are loaded as in its validation, unless flags say
    otherwise. If they have labels, it prints each head's top-1 and top-5 accuracy.
    """
    given = {name: value for name, value in loading.items() if was_given(name)}
    with processes.joined(loading["device"]):
        processes.on_first(_require_writable, output, [checkpoint, source.path])
        saved = read_checkpoint(checkpoint)
        clips, absent, heads = _read(source, saved, no_labels)
        model = RecurrentAttention.from_checkpoint(checkpoint)
        options = loader_options(saved["loader_options"], given)
        try:
            predictions = predict(model, heads, clips, absent, options, max(top, *TOPS))
        except ClipError as error:
            if loading["on_error"] == "skip":
                raise
            advice = "With --on-error skip, such clips are listed in the output, unpredicted."
            raise ClipError(error.clip, Message.joined(" ", [reason_of(error), advice])) from error
        except ValueError as error:
            inherited = options.keys() - given.keys()
            raise ValueError(_naming_the_checkpoint(message_of(error), inherited)) from error
        scores = score(predictions)
        processes.on_first(files.write, output, predictions, scores, top)
        if processes.is_first():
            done = f"{output} has the predictions for {counted(len(predictions.numbers), 'clip')}"
            if predictions.errors:
                done += f", and the errors of {len(predictions.errors):,} more"
            echo("\n".join([*score_lines(scores), f"{done}."]))


def _naming_the_checkpoint(problem: str, inherited: set[str]) -> Message:
    """A flag may clash with a value that the user never typed, so say where that came from."""
    parts = problem.parts if isinstance(problem, Message) else ()
    notes = {
        part.name: Message(f"{{@{part.name}}} is the checkpoint's, unless you give it.")
        for part in parts
        if isinstance(part, Option) and part.name in inherited and part.value is not None
    }
    return Message.joined(" ", [problem, *notes.values()])


def _require_writable(output: Path, inputs: list[Any]) -> None:
    """Say so before the work is done, and not after."""
    if output.suffix.lower() not in files.SUFFIXES:
        raise ValueError(f"--output must end in .csv or .json, got {output}.")
    local = [own for own in inputs if isinstance(own, Path) and own.exists()]
    if output.exists() and any(map(output.samefile, local)):
        raise ValueError(f"{output} is being read, and would be lost. Give another --output.")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise ValueError(f"{output.parent} cannot be written to. Give another --output.")


def _read(
    source: Source, saved: dict[str, Any], no_labels: bool
) -> tuple[ClipSet, set[int], list[ClassHead]]:
    """Return every clip with the checkpoint's ids, those whose video is absent, and the heads."""
    if no_labels:
        clips, absent = _with_absent(source, None)
        unlabelled = ClipSet(replace(clip, label=None) for clip in clips)
        return unlabelled, absent, heads_of(saved, None)
    as_written = None
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # It may need classes.
        as_written = _whole(source).read()
    try:
        clips, absent = _with_absent(source, saved["classes"] or None)
        heads = heads_of(saved, clips[0].label)
        if clips[0].label is not None:
            labels.require_scorable(clips, heads)
            if as_written is not None:
                labels.compare_names(clips, as_written, heads)
    except ValueError as error:
        reason = respelled(message_of(error), _for_checkpoint)
        advice = [] if as_written is None else ["To predict without scoring, add --no-labels."]
        raise ValueError(Message.joined(" ", [reason, *advice])) from error
    return clips, absent, heads


def _with_absent(source: Source, classes: dict[Any, Any] | None) -> tuple[ClipSet, set[int]]:
    """The clips that ``--missing skip`` leaves out must still be listed."""
    found = source.read(classes=classes)
    if source.missing != "skip":
        return found, set()
    with warnings.catch_warnings(action="ignore"):
        clips = _whole(source).read(classes=classes)
    paths = {clip.path for clip in found}
    return clips, {number for number, clip in enumerate(clips) if clip.path not in paths}


def _whole(source: Source) -> Source:
    return replace(source, missing="keep") if source.missing == "skip" else source


def _for_checkpoint(option: Option) -> Option | str:
    return "the checkpoint" if option.name == "classes" else option
