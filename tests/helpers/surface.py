"""The public surface as lines of text. In tests/, ``python -m helpers.surface`` lists new ones.

Whatever can be added without harm to a user has a line of its own, so that an addition never
changes a line. Annotations are left out, as each Python and torch prints them differently.
"""

import inspect
import sys

import click
import numpy as np
import torch

import gpuload
from gpuload.cli import main
from helpers.paths import CORPUS, STORED

LISTING = STORED / "public-surface.txt"
PROMISE = (
    "Released names, arguments, flags and defaults are kept for good: none may change or go, and "
    "no new argument may be required. Additions are welcome. In tests/, run "
    f"`python -m helpers.surface` to add them to {LISTING.name}, or make them private if "
    "users do not need them."
)
_PROTOCOLS = ("__add__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
_UNPROMISED_BASES = ("object", "ABC", "Generic", "SequentialSampler")
"""A loader is a ``SequentialSampler`` only to get past a check of Lightning's."""
_ONLY_RETURNED = (gpuload.Description, gpuload.Segment, gpuload.Stats, gpuload.nn.AttentionOutput)
"""Users do not make these, so only their members are promised, under what returns them."""


def stored():
    return set(LISTING.read_text(encoding="utf-8").splitlines()) if LISTING.exists() else set()


def current():
    return {*_python(), *_command("gpuload", main)}


def _python():
    examples, returned = _examples()
    for module in (gpuload, gpuload.nn):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            is_called = callable(value) and value not in _ONLY_RETURNED
            yield from _call(title, value) if is_called else [title]
            if is_called and inspect.isclass(value):
                yield from _bases(title, value)
                yield from _members(title, examples[value])
    for title, value in returned.items():
        yield from _members(title, value)


def _examples():
    """An object of each public class, and those that users are only handed.

    Objects show the attributes that a class does not declare. A new class needs one here.
    """
    clips = gpuload.ClipSet([gpuload.Clip(CORPUS / "h264_plain.mp4", 0, 0.1)])
    labelled = gpuload.ClipSet([gpuload.Clip(clips[0].path, label=0)])
    videos = gpuload.VideoLoader(clips, backend="pyav", device="cpu", index_dir=False)
    arrays = gpuload.ArrayLoader([np.zeros((2, 3))], device="cpu")
    model = gpuload.nn.RecurrentAttention(2)
    (batch,), (array_batch,) = videos, arrays
    error = gpuload.ClipError(clips[0], "a reason")
    reader = gpuload.VideoReader(clips[0].path, index_dir=False)
    objects = (clips, clips[0], videos, arrays, model, batch, array_batch, error, reader)
    return {type(value): value for value in objects}, {
        "gpuload.ArrayLoader.describe()": arrays.describe(),
        "gpuload.ArrayLoader.stats()": arrays.stats(),
        "gpuload.Clip.segments[0]": labelled.untrimmed()[0].segments[0],
        "gpuload.VideoLoader.describe()": videos.describe(),
        "gpuload.VideoLoader.stats()": videos.stats(),
        "gpuload.nn.RecurrentAttention.forward()": model(batch.video, batch.mask),
    }


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "gpuload"


def _bases(title, kind):
    for base in {base for own in filter(_is_ours, kind.__mro__) for base in own.__bases__}:
        if not _is_ours(base) and base.__name__ not in _UNPROMISED_BASES:
            yield f"{title} is a subclass of {base.__name__}"


def _members(title, value):
    names = set(getattr(value, "__dict__", ()))
    if isinstance(value, torch.nn.Module):
        names = set(dir(value)) - set(dir(torch.nn.Module()))
    names.update(*(vars(kind) for kind in type(value).__mro__ if _is_ours(kind)))
    for name in names:
        if name in _PROTOCOLS:
            yield f"{title}.{name}"
        elif not name.startswith("_"):
            member = getattr(value, name)
            own = f"{title}.{name}"
            yield from _call(own, member) if inspect.isroutine(member) else [own]


def _call(title, function):
    """One line for the positional and required arguments, and one for each other option."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    options = [p for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty]
    yield f"{title}{inspect.Signature([p for p in parameters if p not in options])}"
    yield from (f"{title}(..., {option})" for option in options)


def _command(title, command):
    """One line for the arguments and required flags, and one for each other flag and choice."""
    words = [title]
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            name = parameter.human_readable_name + "..." * (parameter.nargs == -1)
            words.append(name if parameter.required else f"[{name}]")
            continue
        words += parameter.opts[:1] * parameter.required
        default = parameter.to_info_dict()["default"]
        for flag in parameter.opts + parameter.secondary_opts:
            if parameter.is_flag:
                on = (default is True) == (flag in parameter.opts)
                yield f"{title} {flag}" + " (the default)" * on
            else:
                yield f"{title} {flag} VALUE" + f" (default: {default})" * (default is not None)
            for choice in getattr(parameter.type, "choices", ()):
                yield f"{title} {flag} {choice}"
    yield " ".join(words)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{title} {name}", subcommand)


if __name__ == "__main__":
    lines = current()
    if lost := sorted(stored() - lines):
        sys.exit("\n".join(["These have changed or gone:", *lost, PROMISE]))
    LISTING.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
