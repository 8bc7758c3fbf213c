"""Reading the clips that ``gpuload train`` trains on, and those that it validates on."""

from dataclasses import replace

from gpuload._common.messages import Message, Option, respelled
from gpuload.cli.flags import was_given
from gpuload.cli.source import Source
from gpuload.clips.errors import message_of
from gpuload.clipset import ClipSet
from gpuload.sources.locations import Location


def validation_source(
    source: Source, path: Location | None, root: Location | None, subset: str | None
) -> Source | None:
    """Return the validation set, if one is given, with those of SOURCE's flags that suit it."""
    if not path and not subset:
        if root:
            raise ValueError("--validation-root needs --validation or --validation-subset.")
        return None
    if was_given("validation_share"):
        raise ValueError("Give a validation set or --validation-share, not both.")
    validation = replace(source, path=path or source.path, subset=subset)
    if validation.is_annotation_file:
        return replace(validation, root=root or source.root, images=False)
    return replace(
        validation, root=root, format=None, columns=None, encoding=None, allow_urls=False
    )


def read_both(
    source: Source, validation: Source | None, share: float, seed: int
) -> tuple[ClipSet, ClipSet | None]:
    """Return the training clips and the validation clips."""
    clips = source.read()
    if validation is None:
        try:
            return clips.split(share, seed=seed) if share else (clips, None)
        except ValueError as error:
            raise ValueError(f"{error} Give --validation, or --validation-share 0.") from error
    try:
        return clips, validation.read(classes=clips.classes or None)
    except (OSError, ValueError) as error:
        reason = respelled(message_of(error), _for_validation)
        raise ValueError(Message("In the validation set: {reason}", reason=reason)) from error


def _for_validation(option: Option) -> Option | str:
    """A reader's options would be shown as the training set's flags, so name the right ones."""
    if option.name in ("root", "subset"):
        return Option(f"validation_{option.name}", option.value, f"validation_{option.text}")
    return "the training set" if option.name == "classes" else option
