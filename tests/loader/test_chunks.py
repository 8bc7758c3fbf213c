"""Clips in chunks, from videos."""

import pytest
import torch
from helpers.videos import numbers

from gpuload import Clip, VideoLoader

SPANS = [(0, 6), (1, 1.3), (0.5, 3), (2, 2.8), (3, 4.7)]


def clips_of(video):
    return [Clip(video, start, end, label) for label, (start, end) in enumerate(SPANS)]


def played(batches):
    """For each clip, its chunks as (batch, row). It checks what holds for all chunks."""
    chunks, playing = {}, {}
    for batch in batches:
        assert batch.video.shape == batches[0].video.shape
        for row, number in enumerate(batch.indices.tolist()):
            if number == -1:
                assert not any([*batch.mask[row], batch.first[row], batch.last[row]])
                assert batch.labels is None or batch.labels[row] == -100
                assert not batch.video[row].any()
                playing.pop(row, None)
                continue
            assert batch.first[row] == (number not in chunks)
            assert playing.pop(row, None) == (None if batch.first[row] else number)
            if not batch.last[row]:
                assert batch.mask[row].all()
                playing[row] = number
            chunks.setdefault(number, []).append((batch, row))
    return chunks


def test_each_row_plays_a_clip_and_then_takes_the_next(case):
    clips = [Clip(case.video(), start, end) for start, end in [(0, 0.7), (1, 1.2), (2, 2.4)]]
    loader = case.loader(clips, chunk_frames=3, batch_size=2)
    batches = [batch.to("cpu") for batch in loader]
    assert [numbers(batch) for batch in batches] == [
        [[0, 1, 2], [10, 11]],
        [[3, 4, 5], [20, 21, 22]],
        [[6], [23]],
    ]
    assert [batch.first.tolist() for batch in batches] == [[1, 1], [0, 1], [0, 0]]
    assert [batch.last.tolist() for batch in batches] == [[0, 1], [0, 0], [1, 1]]
    assert {batch.video.shape[:2] for batch in batches} == {(2, 3)}
    assert (loader.stats().clips, loader.stats().frames, loader.mean_batch_size) == (3, 13, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 32, "crop": "random_resized", "flip": 0.5, "dtype": torch.float32, "mean": 0.5},
        {"short_side": 24, "fps": 13},
        {"size": 16, "max_frames": 11, "temporal": "random"},
        {"size": 16, "num_frames": 9, "temporal": "random"},
    ],
)
@pytest.mark.filterwarnings("ignore:.*thinned evenly")
def test_chunks_joined_are_the_whole_clip(barcodes, options):
    clips = [*clips_of(barcodes()), Clip(barcodes(frames=9, height=96, width=64), label=5)]
    whole = list(VideoLoader(clips, **options))
    chunks = {}
    for rank in range(2):
        ranks = {"rank": rank, "world_size": 2}
        loader = VideoLoader(clips, chunk_frames=4, batch_size=2, shuffle=True, **ranks, **options)
        own = played(list(loader))
        assert not own.keys() & chunks.keys()
        chunks |= own
    for number, expected in enumerate(whole):
        pixels = torch.cat([batch.unpadded()[row] for batch, row in chunks[number]], dim=0)
        times_s = torch.cat([batch.times_s[row][batch.mask[row]] for batch, row in chunks[number]])
        assert torch.equal(pixels, expected.video[0])
        assert torch.equal(times_s, expected.times_s[0])
        for batch, row in chunks[number]:
            assert torch.equal(batch.boxes[row], expected.boxes[0])
            assert (batch.flipped[row], batch.labels[row]) == (expected.flipped[0], number)
