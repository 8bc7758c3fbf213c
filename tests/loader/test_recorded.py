"""The loaders give the very plans, batches and states that the first release gave."""

from functools import cache

import pytest
from helpers import recorded

RELEASED = recorded.stored()
BACKENDS = ["pyav", pytest.param("auto", marks=[pytest.mark.needs("decord"), pytest.mark.slow])]


@cache
def video_record(case, backend):
    return recorded.record(recorded.video_loader(case, backend))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", recorded.VIDEO_CASES)
def test_a_seed_draws_what_it_drew(case, backend):
    now, released = video_record(case, backend), RELEASED[f"{case}, {backend}"]
    assert now | {"video": None} == released | {"video": None}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", recorded.VIDEO_CASES)
def test_the_pixels_are_the_same_bit_for_bit(case, backend):
    if recorded.scaler_digest() != RELEASED["scaler"]:
        pytest.skip("this FFmpeg or CPU scales differently from the one that was recorded")
    assert video_record(case, backend)["video"] == RELEASED[f"{case}, {backend}"]["video"]


@pytest.mark.parametrize("case", recorded.ARRAY_CASES)
def test_array_batches_are_what_they_were(case):
    assert recorded.record(recorded.array_loader(case)) == RELEASED[case]
