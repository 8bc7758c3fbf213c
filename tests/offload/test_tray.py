"""Whatever a backend yields, and however small the tray, the same frames come off it."""

import mmap

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpuload.decode.base import HostFrames, HostPlanes
from gpuload.fetch.types import RowPart
from gpuload.offload.tray import Tray

KINDS = [
    (HostFrames, [(3, 2, 4)], ()),
    (HostFrames, [(1, 2, 4)] * 3, ()),
    (HostPlanes, [(1, 2, 4), (1, 1, 2), (1, 1, 2)], (None, None, 1, False)),
    (HostPlanes, [(1, 2, 4), (1, 1, 2), (1, 1, 2)], (None, None, 1, True)),
]
yields = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 6), st.sampled_from(KINDS)))


def frame_by_frame(frames):
    if isinstance(frames, HostFrames):
        frames = frames._replace(bands=[np.concatenate(frames.bands, axis=1)])
    return [
        (frames.part.row, frames.first + n, type(frames), frames[3:], [b.tolist() for b in bands])
        for n, bands in enumerate(zip(*frames.bands, strict=True))
    ]


def by_part(frames):
    return sorted(frames, key=lambda frame: frame[0])


@given(yields, st.integers(24, 800))
def test_each_part_gets_its_frames_in_order(yields, tray_bytes):
    counts = [sum(count for own, count, _ in yields if own == row) for row in range(4)]
    parts = [RowPart(row, 0, np.arange(count), None) for row, count in enumerate(counts)]
    memory, rng = mmap.mmap(-1, tray_bytes), np.random.default_rng(0)
    tray, done, given, taken = Tray(memory, parts), [0] * 4, [], []

    def take_off(stacks):
        for stack in stacks:
            taken.extend(frame_by_frame(stack.read(memory, parts)))

    for row, count, (form, shapes, rest) in yields:
        bands = [rng.integers(256, size=(count, *shape), dtype=np.uint8) for shape in shapes]
        frames = form(parts[row], done[row], bands, *rest)
        done[row] += count
        given += frame_by_frame(frames)
        for stacks in tray.put(frames):
            take_off(stacks)
    take_off(tray.take())
    assert by_part(taken) == by_part(given)


def test_single_frames_are_joined():
    part = RowPart(0, 0, np.arange(10), None)
    tray = Tray(mmap.mmap(-1, 240), [part])
    for first in range(10):
        assert not list(tray.put(HostFrames(part, first, [np.zeros((1, 3, 2, 4), np.uint8)])))
    assert [stack.length for stack in tray.take()] == [10]
