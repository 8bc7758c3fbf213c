"""Holding the loader to a sequential decode."""

import av
import numpy as np

from gpuload import Clip, VideoLoader
from helpers.videos import decode_all


def load(*clips, **options):
    (batch,) = VideoLoader(clips, batch_size=len(clips), device="cpu", index_dir=False, **options)
    return batch


def assert_as_in_sequence(path, times_s=None, backends=("auto", "pyav"), every=3):
    """The whole file, and two frames from many places, have the same pixels bit for bit."""
    frames = decode_all(path)
    whole = load(path, backend="pyav")
    assert whole.video[0].equal(frames)
    if times_s is not None:
        np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    starts = range(len(frames) - 3, -1, -every)
    edges_s = whole.times_s[0].tolist()
    for backend in backends:
        clips = [Clip(path, edges_s[start], edges_s[start + 2]) for start in starts]
        # In one batch, they would share a decode.
        for start, batch in zip(starts, VideoLoader(clips, backend=backend), strict=True):
            assert batch.video[0].cpu().equal(frames[start : start + 2]), (backend, start)


def times_in_sequence(path):
    with av.open(str(path)) as container:
        times_s = np.array([frame.time for frame in container.decode(video=0)])
    return times_s - times_s[0]
