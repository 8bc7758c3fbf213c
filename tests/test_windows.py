import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuload.clips.windows import Windows

TAILS = ["keep", "drop", "align"]


def one_by_one(duration, length, step, tail):
    spans = [(start, start + length) for start in range(0, duration - length + 1, step)]
    if tail == "drop" or (spans and spans[-1][1] == duration):
        return spans
    start = len(spans) * step if tail == "keep" else max(duration - length, 0)
    return spans + [(start, duration)] * (start < duration)


@pytest.mark.parametrize("tail", TAILS)
@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 9), st.integers(1, 9))
def test_spans_equal_those_of_a_loop(tail, durations, length, step):
    found = Windows(length, step, tail).all_spans(durations)
    assert all(column.dtype == np.int64 for column in found)
    assert list(zip(*found, strict=True)) == [
        (clip, *span)
        for clip, duration in enumerate(durations)
        for span in one_by_one(duration, length, step, tail)
    ]
