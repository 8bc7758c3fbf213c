"""Windows of `num_frames`, and frames in any order, on every backend."""

import numpy as np
import pytest
from helpers.videos import FPS, numbers

from gpuload import Clip


@pytest.mark.parametrize("step", [{"stride": 3}, {"fps": FPS / 3}], ids=["stride", "fps"])
@pytest.mark.parametrize(
    ("fill", "short"),
    [("mask", [10, 13, 16]), ("repeat_last", [10, 13, 16, 16, 16]), ("wrap", [10, 13, 16, 11, 14])],
)
def test_a_window_is_centred_and_a_short_one_is_filled(case, step, fill, short):
    clips = [Clip(case.video(), 1.0, 1.8), case.video()]
    batch = case.batch(clips, num_frames=5, fill=fill, **step)
    assert numbers(batch) == [short, [23, 26, 29, 32, 35]]
    assert batch.lengths.tolist() == [len(short), 5]
    np.testing.assert_allclose(batch.times_s[0, : len(short)], np.array(short) / FPS)
    assert not batch.video[~batch.mask].any()


@pytest.mark.parametrize("positions", [[49, 30, 11, 2, 0], [7, 40, 7, 0, 40], [3, 3, 3, 3, 3]])
def test_chosen_frames_come_in_their_own_order(case, positions):
    clips = [Clip(case.video(), 1.0), Clip(case.video(first=1000), 0.5)]
    batch = case.batch(clips, num_frames=5, choose_frames=lambda *_: positions)
    assert numbers(batch) == [[first + n for n in positions] for first in (10, 1005)]
    np.testing.assert_allclose(batch.times_s[0], 1 + np.array(positions) / FPS)
