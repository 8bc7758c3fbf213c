"""A batch's memory is used again only when nothing can see it, and its padding is zero again."""

import weakref

import numpy as np
import torch

from gpuload import Clip, VideoLoader
from gpuload.batch.recycling import Recycler

SHAPE, FULL = (2, 4, 3, 6, 8), [(4, 6, 8)] * 2


def test_memory_comes_back_only_after_its_last_view():
    recycler = Recycler()
    video = torch.from_numpy(recycler.padded(SHAPE, FULL))
    address, view = video.data_ptr(), video[1, 2:].numpy()[::2]
    del video
    held = recycler.padded(SHAPE, FULL)
    assert held.ctypes.data != address
    del view
    assert recycler.padded(SHAPE, FULL).ctypes.data == address


def test_only_the_real_frames_keep_what_was_there():
    recycler = Recycler()
    recycler.padded((3, *SHAPE[1:]), FULL).fill(7)
    expected = np.zeros(SHAPE, np.uint8)
    expected[0, :, :, :2, :] = expected[1, :3, :, :, :5] = 7
    assert np.array_equal(recycler.padded(SHAPE, [(4, 2, 8), (3, 6, 5)]), expected)


def test_nothing_is_kept_after_a_release():
    recycler = Recycler()
    video = recycler.padded(SHAPE, FULL)
    memory = weakref.ref(video.base._memory)
    recycler.release()
    del video
    assert memory() is None


def test_batches_are_the_same_when_the_loop_writes_over_them_or_keeps_parts(barcodes):
    videos = [barcodes(), barcodes(height=128, width=160)]
    clips = [Clip(videos[n % 3 % 2], 0, 1 - n / 40 - n % 2 / 5) for n in range(24)]
    loader = VideoLoader(clips, batch_size=2, device="cpu", prefetch=1)
    expected, kept, addresses = [batch.video for batch in loader], {}, set()
    for number, batch in enumerate(loader):
        assert batch.video.equal(expected[number])
        addresses.add(batch.video.data_ptr())
        if number % 5:
            batch.video.fill_(255)
        else:
            kept[number] = batch.video[1]
    assert all(row.equal(expected[number][1]) for number, row in kept.items())
    assert len(addresses) < len(expected)
