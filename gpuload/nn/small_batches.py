"""Calling a user's module on any number of frames, of which one and none need care."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor, nn

from gpuload._common import checks

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_LAZY_BATCH_NORMS = (nn.LazyBatchNorm1d, nn.LazyBatchNorm2d, nn.LazyBatchNorm3d)


def call_on_frames(module: Callable[..., Any], frames: Tensor, *others: Any) -> Any:
    """Return ``module(frames, *others)``, checked to have a row for each frame.

    The module runs even on no frames, as ranks hang unless every parameter gets a gradient.
    """
    if len(frames) > 1:
        return _require_rows(module(frames, *others), len(frames))
    if len(frames) == 1:
        with _running_statistics(module, lambda x: x.numel() == x.shape[1]):
            return _require_rows(module(frames, *others), 1)
    try:
        return _require_rows(module(frames, *others), 0)
    except (RuntimeError, ValueError):
        # Code such as x.view(len(x), -1) refuses an empty batch. A true error is raised again.
        blanks = map_tensors(lambda x: x.sum(0, keepdim=True, dtype=x.dtype), (frames, *others))
        with _running_statistics(module, lambda x: True):
            return map_tensors(lambda x: x[:0], _require_rows(module(*blanks), 1))


def map_tensors(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function across tensors, or across containers of like structure.

    A tuple, list, dict or dataclass keeps its own type, and any other mapping becomes a dict.
    """
    if isinstance(first, Mapping):
        # A subclass's constructor may take anything, as that of transformers' ModelOutput does.
        mapped = copy(first) if isinstance(first, dict | UserDict) else {}
        for key, value in first.items():
            mapped[key] = map_tensors(function, value, *(x[key] for x in others))
        return mapped
    if is_dataclass(first):
        record = copy(first)  # It may be frozen, or check its shapes when it is constructed.
        for field in fields(first):
            values = (getattr(x, field.name) for x in (first, *others))
            object.__setattr__(record, field.name, map_tensors(function, *values))
        return record
    if isinstance(first, tuple | list):
        items = [map_tensors(function, *group) for group in zip(first, *others, strict=True)]
        return getattr(first, "_make", type(first))(items)  # A named tuple stays one.
    return None if first is None else function(first, *others)


def check_rows(name: str, value: Any, rows: int) -> None:
    def check(x: object) -> None:
        found = list(x.shape) if isinstance(x, Tensor) else type(x)
        valid = isinstance(found, list) and found[:1] == [rows]
        checks.require(valid, name, found, f"a tensor [{rows}, ...], or a tuple of such tensors")

    map_tensors(check, value)


def _require_rows(result: Any, rows: int) -> Any:
    checks.require(result is not None, "the module's result", result, "a tensor")
    check_rows("the module's result", result, rows)
    return result


@contextmanager
def _running_statistics(module: object, needed: Callable[[Tensor], bool]) -> Iterator[None]:
    """BatchNorm cannot train on one value a channel, and must not learn from a blank frame."""

    def choose(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        layer.training = not needed(inputs[0])

    with ExitStack() as stack:
        for layer in learning_batch_norms(module):
            stack.enter_context(layer.register_forward_pre_hook(choose))
            stack.callback(layer.train)
        yield


def learning_batch_norms(module: object) -> list[nn.Module]:
    owner = getattr(module, "__self__", module)  # A module's method will do.
    layers = owner.modules() if isinstance(owner, nn.Module) else ()
    kinds = _BATCH_NORMS + _LAZY_BATCH_NORMS
    return [layer for layer in layers if isinstance(layer, kinds) and layer.training]
