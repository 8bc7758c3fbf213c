"""map_frames and scan give back the kind of container that the user's module gave."""

from collections import OrderedDict, UserDict, namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch.testing import assert_close

from gpuload.nn import map_frames, scan

X = torch.arange(12.0).view(2, 2, 3)
MASK = torch.tensor([[True, True], [True, False]])
CLEAN = X * MASK[..., None]
Pair = namedtuple("Pair", ["first", "second"])


@dataclass(frozen=True, slots=True)
class Record:
    first: torch.Tensor
    second: object = None

    def __post_init__(self):
        assert self.first.ndim == 2


@pytest.mark.parametrize("kind", [Pair, Record, dict, OrderedDict, UserDict])
def test_map_frames_keeps_the_type_and_leaves_the_modules_own_result_alone(kind):
    made = []
    found = map_frames(lambda x: made.append(kind(first=x, second=[-x, None])) or made[0], X, MASK)
    get = getattr if kind in (Pair, Record) else kind.__getitem__
    assert type(found) is kind
    assert_close([get(found, "first"), get(found, "second")], [CLEAN, [-CLEAN, None]])
    assert_close(get(made[0], "first"), X[MASK])


def test_a_dataclass_may_be_the_state_of_a_scan():
    start = Record(torch.zeros(2, 3))
    sums, final = scan(lambda x, state: Record(state.first + x), X, MASK, start)
    assert_close(sums, CLEAN.cumsum(1) * MASK[..., None])
    assert_close(final.first, CLEAN.sum(1))
