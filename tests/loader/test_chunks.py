"""Clips in chunks, from videos."""

import pytest
import torch
from helpers.cli import run
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, ClipError, VideoLoader
from gpuload.loader.video.decoding import Decoding

SPANS = [(0, 6), (1, 1.3), (0.5, 3), (2, 2.8), (3, 4.7)]


def clips_of(video):
    return [Clip(video, start, end, label) for label, (start, end) in enumerate(SPANS)]


def played(batches):
    """For each clip, its chunks as (batch, row). It checks what holds for all chunks."""
    chunks, playing = {}, {}
    for batch in batches:
        assert batch.video.shape == batches[0].video.shape
        assert batch.video.is_contiguous()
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


def test_each_row_plays_a_clip_and_then_takes_the_next(barcodes):
    clips = [Clip(barcodes(), start, end) for start, end in [(0, 0.7), (1, 1.2), (2, 2.4)]]
    loader = VideoLoader(clips, chunk_frames=3, batch_size=2)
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
        {"short_side": 24, "fps": 13, "augment": lambda x: x // torch.randint(1, 9, ()).item()},
        {"size": 16, "max_frames": 11, "temporal": "random"},
        {"size": 16, "num_frames": 9, "temporal": "random"},
        {"size": 16, "fps": 3, "fps_jitter": True, "layout": "BCTHW"},
        {"short_side": (16, 24), "size": 16, "num_frames": 9, "stride": 2, "fill": "wrap"},
        {"size": 16, "num_frames": 7, "fps": 5, "temporal": "random", "layout": "BCTHW"},
        {"size": 16, "num_frames": 6, "choose_frames": lambda t, _, r: r.integers(len(t), size=6)},
    ],
)
@pytest.mark.filterwarnings("ignore:.*thinned evenly")
def test_chunks_joined_are_the_whole_clip(barcodes, options):
    clips = [*clips_of(barcodes()), Clip(barcodes(frames=9, height=96, width=64), label=5)]
    options = options | {"targets": lambda clip, times_s: (times_s * 10).round().astype(int)}
    whole, time = list(VideoLoader(clips, **options)), options.get("layout", "BT").index("T") - 1
    chunks = {}
    for rank in range(2):
        ranks = {"rank": rank, "world_size": 2}
        loader = VideoLoader(clips, chunk_frames=4, batch_size=2, shuffle=True, **ranks, **options)
        own = played(list(loader))
        assert not own.keys() & chunks.keys()
        chunks |= own
    for number, expected in enumerate(whole):
        pixels = torch.cat([batch.unpadded()[row] for batch, row in chunks[number]], time)
        times_s = torch.cat([batch.times_s[row][batch.mask[row]] for batch, row in chunks[number]])
        assert torch.equal(pixels, expected.unpadded()[0])
        targets = torch.cat([batch.targets[row] for batch, row in chunks[number]])
        assert torch.equal(times_s, expected.times_s[expected.mask])
        assert torch.equal(targets[targets != -100], expected.targets[expected.mask])
        for batch, row in chunks[number]:
            assert torch.equal(batch.boxes[row], expected.boxes[0])
            assert (batch.flipped[row], batch.labels[row]) == (expected.flipped[0], number)


def same(one, other):
    names = ("video", "mask", "labels", "indices", "first", "last")
    return all(torch.equal(getattr(one, name), getattr(other, name)) for name in names)


@pytest.fixture
def with_a_ruined_clip(barcodes, tmp_path):
    """The second clip fails in its fourth chunk of 5, and its last two could be decoded."""
    ruined = remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    return [Clip(barcodes(), 0, 4.5, 0), Clip(ruined, 0, 3.5, 1), Clip(barcodes(), 5, 6, 2)]


@pytest.mark.filterwarnings("ignore:Skipping")
def test_a_failed_clip_leaves_its_row_idle_until_its_end(case, tmp_path):
    good, ruined = case.video(), case.ruined(tmp_path / "ruined.mp4")
    clips = [Clip(ruined, 0, 3.5, 0), Clip(good, 0, 4.5, 1), Clip(good, 5, 6, 2)]
    loader = case.loader(clips, chunk_frames=5, batch_size=2, on_error="skip")
    batches = [batch.to("cpu") for batch in loader]
    chunks = played(batches)
    assert [batch.indices[0] for batch in batches] == [0, 0, 0, -1, -1, -1, -1, 2, 2]
    assert [n for batch, row in chunks[1] for n in numbers(batch)[row]] == list(range(45))
    assert [len(batch.errors) for batch in batches] == [0, 0, 0, 1, 0, 0, 0, 0, 0]
    assert not any(batch.last[row] for batch, row in chunks[0])
    assert (loader.stats().clips, loader.stats().skipped) == (2, 1)


def test_a_failure_is_raised_at_its_own_step(with_a_ruined_clip):
    batches = iter(VideoLoader(with_a_ruined_clip, chunk_frames=5, batch_size=2, size=16))
    assert [next(batches).indices.tolist() for _ in range(3)] == [[0, 1]] * 3
    with pytest.raises(ClipError, match=r"ruined\.mp4"):
        next(batches)


@pytest.mark.filterwarnings("ignore:Skipping")
def test_a_missing_file_is_one_error_in_a_row_that_keeps_its_place(barcodes, tmp_path):
    clips = [Clip(tmp_path / "gone.mp4", label=0), Clip(barcodes(), 0, 1, 1)]
    batches = list(VideoLoader(clips, chunk_frames=4, batch_size=2, on_error="skip"))
    assert list(played(batches)) == [1]
    assert [batch.indices.tolist() for batch in batches] == [[-1, 1]] * 3
    assert [len(batch.errors) for batch in batches] == [1, 0, 0]


@pytest.mark.filterwarnings("ignore:Skipping")
def test_it_resumes_from_every_step_and_a_failed_clip_stays_failed(with_a_ruined_clip):
    options = {"size": 16, "crop": "random_resized", "shuffle": True, "on_error": "skip"}

    def make(rank):
        ranks = {"rank": rank, "world_size": 2}
        return VideoLoader(with_a_ruined_clip, chunk_frames=5, **ranks, **options)

    loaders = make(0), make(1)
    steps = [(own, [x.state_dict() for x in loaders]) for own in zip(*loaders, strict=True)]
    assert sum(len(batch.errors) for own, _ in steps for batch in own) == 1
    for done, (_, states) in enumerate(steps, 1):
        assert states[0] == states[1]
        for rank in range(2):
            resumed = make(rank)
            resumed.load_state_dict(states[0])
            for batch, (expected, _) in zip(resumed, steps[done:], strict=True):
                assert same(batch, expected[rank])
                assert len(batch.errors) == len(expected[rank].errors)


def test_resuming_reads_nothing_of_the_earlier_chunks(barcodes, reads):
    loader = VideoLoader([barcodes()], chunk_frames=12, size=16, num_workers=0)
    sizes = []
    for _ in loader:
        sizes.append(sum(map(len, reads)))
        if len(sizes) == 4:
            state = loader.state_dict()
    loader.load_state_dict(state)
    reads.clear()
    assert [batch.first.item() for batch in loader] == [False]
    assert sum(map(len, reads)) == sizes[4] - sizes[3]


def test_a_clip_is_planned_once_and_its_next_chunks_are_decoded_together(barcodes, reads):
    calls = []

    def every_frame(times_s, view, rng):
        calls.append(len(times_s))
        return range(60)

    def bytes_read(**options):
        loader = VideoLoader([barcodes()], num_frames=60, choose_frames=every_frame, **options)
        len(loader)
        reads.clear()
        assert sum(batch.mask.sum() for batch in loader) == 60
        return sum(map(len, reads))

    apart = bytes_read(chunk_frames=2, prefetch=0)
    assert calls == [60]
    assert bytes_read(chunk_frames=2) < 1.2 * bytes_read() < apart / 2


def test_memory_does_not_depend_on_length_and_the_limit_names_chunks(barcodes):
    options = {"chunk_frames": 4, "batch_size": 2, "size": 32}
    # The second has 6 million frames, which would be refused as a mistake if it were loaded whole.
    short, long = (VideoLoader([barcodes()], fps=fps, **options).describe() for fps in (1, 1e6))
    assert short.largest_batch_bytes == 2 * 4 * 3 * 32 * 32
    assert short.peak_bytes == long.peak_bytes == 17 * short.largest_batch_bytes
    assert (short.frames, short.batches, short.padding_share) == (6, 2, 1 - 6 / 16)
    with pytest.raises(ValueError, match=r"\[2, 4, 3, 32, 32\].*batch_size or chunk_frames"):
        len(VideoLoader([barcodes()], max_batch_bytes=1000, **options))


def test_without_chunks_every_real_row_is_first_and_last(barcodes):
    clips = [Clip(barcodes(), 0, 0.2)]
    for rank, is_real in enumerate([True, False]):
        (batch,) = VideoLoader(clips, rank=rank, world_size=2)
        assert batch.first.tolist() == batch.last.tolist() == [is_real]


@pytest.mark.parametrize(
    "option",
    [
        {"views": 2},
        {"weights": [1]},
        {"epoch_size": 5},
        {"frame_budget": 64},
        {"drop_last": True},
        {"group_by_aspect": True},
        {"pad_to_multiple_of": 3},
    ],
)
def test_contradictions_raise(option):
    with pytest.raises(
        ValueError, match=f"{next(iter(option))} cannot be used with chunk_frames=8"
    ):
        VideoLoader(["a.mp4"], chunk_frames=8, batch_size=2, shuffle=True, **option)


def test_the_flag_drops_a_commands_max_frames(barcodes, tmp_path):
    flags = "--fps", "20", "--chunk-frames", "100", "--batch-size", "2", "--size", "16"
    result = run("preview", barcodes(), *flags, "-o", tmp_path / "sheet.png")
    assert "Drew 1 clip" in result.output
    assert "video [2, 100, 3, 16, 16], 50% of its frames padding" in result.output


def test_a_rank_with_no_clip_has_idle_batches_of_the_same_shape(barcodes):
    asked = []

    def targets(clip, times_s):
        asked.append(len(times_s))
        return times_s

    options = {"chunk_frames": 25, "batch_size": 2, "size": 16, "targets": targets}
    batches = list(VideoLoader([barcodes()], rank=1, world_size=2, **options))
    assert not played(batches)
    assert [(batch.video.shape, batch.targets.shape) for batch in batches] == [
        ((2, 25, 3, 16, 16), (2, 25))
    ] * 3
    assert asked == [25]


def test_every_backend_decodes_a_clips_chunks_together_and_exactly(case, monkeypatch):
    clips = [Clip(case.video(), 0.2, 1.1)]
    options = {"fps": 13, "short_side": 50, "size": 40, "crop": "random", "flip": 1}
    whole, cuts, run = case.batch(clips, **options), [], Decoding.run

    def noted(self, backend, fetches):
        cuts.extend(fetches)
        return run(self, backend, fetches)

    monkeypatch.setattr(Decoding, "run", noted)
    chunks = [batch.unpadded()[0] for batch in case.loader(clips, chunk_frames=5, **options)]
    assert (len(chunks), len(cuts)) == (3, 1)
    assert torch.equal(torch.cat(chunks).cpu(), whole.video[0])
