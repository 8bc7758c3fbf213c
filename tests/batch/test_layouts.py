"""`layout="BCTHW"` holds the same values, and everything that reads a batch knows it."""

from functools import partial

import pytest
import torch
from helpers.videos import remux, ruin

from gpuload import Clip, VideoLoader, nn
from gpuload.batch.buffer import BatchBuffer

FLOATS = {"dtype": torch.float16, "mean": (0.4, 0.5, 0.6), "std": 0.25}


def assert_swapped(batch, usual):
    assert (batch.layout, usual.layout) == ("BCTHW", "BTCHW")
    assert batch.video.is_contiguous()
    assert batch.video.equal(usual.video.transpose(1, 2))
    assert batch.mask.equal(usual.mask)
    assert batch.pixel_mask().equal(usual.pixel_mask())
    for row, usual_row in zip(batch.unpadded(), usual.unpadded(), strict=True):
        assert row.equal(usual_row.transpose(0, 1))


@pytest.mark.parametrize("options", [{"short_side": 48}, {"size": 32, "num_frames": 3}])
def test_every_backend_gives_the_same_values(case, options):
    clips = [Clip(case.video(), 0, 0.2), Clip(case.video(height=240, width=160), 0, 0.4)]
    batch = case.batch(clips, layout="BCTHW", flip=0.5, **options)
    assert_swapped(batch, case.batch(clips, flip=0.5, **options))


def test_the_decoders_write_the_batch_in_place(barcodes, monkeypatch):
    finish, written = BatchBuffer.finish, []
    monkeypatch.setattr(BatchBuffer, "finish", lambda *a: written.append(finish(*a)) or written[0])
    clips = [Clip(barcodes(), 0, 0.2), Clip(barcodes(), 0, 0.4)]
    (batch,) = VideoLoader(clips, batch_size=2, layout="BCTHW", device="cpu")
    assert batch.video.data_ptr() == written[0].data_ptr()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, FLOATS])
def test_skipped_rows_fillers_and_memory_that_is_used_again(barcodes, tmp_path, options):
    bad = Clip(remux(barcodes(), tmp_path / "bad.mp4", ruin), 1.2, 2.4)
    good = [Clip(barcodes(height=144 - n % 3 * 16), 0, 0.5 - n % 4 / 10) for n in range(12)]
    clips = [*good, good[0], bad, good[1], bad, bad, bad]
    options = options | {"on_error": "skip", "batch_size": 3, "short_side": 32, "device": "cpu"}
    usual = list(VideoLoader(clips, **options))
    assert [batch.indices.tolist() for batch in usual[-2:]] == [[12, 14], [-1]]
    loader = VideoLoader(clips, layout="BCTHW", prefetch=0, **options)
    for batch, expected in zip(loader, usual, strict=True):
        assert_swapped(batch, expected)
        batch.video.fill_(9)


@pytest.mark.parametrize(
    "options",
    [
        {"chunk_frames": 3},
        {"chunk_frames": 2} | FLOATS,
        {"num_frames": 4, "choose_frames": lambda times_s, view, rng: [1, 0, 1, 0], "views": 2},
    ],
)
def test_chunks_and_frames_in_any_order(barcodes, options):
    clips = [Clip(barcodes(height=144 - n % 3 * 16), 0, 0.5 - n / 10) for n in range(3)]
    options = options | {"batch_size": 2, "short_side": 32, "device": "cpu"}
    loaders = VideoLoader(clips, layout="BCTHW", **options), VideoLoader(clips, **options)
    for batch, usual in zip(*loaders, strict=True):
        assert_swapped(batch, usual)


def test_a_batch_keeps_and_shows_its_layout(barcodes):
    (batch,) = VideoLoader([barcodes()], num_frames=2, size=8, layout="BCTHW", device="cpu")
    assert batch.to("cpu").layout == "BCTHW"
    assert repr(batch).startswith("Batch(video=uint8[1, 3, 2, 8, 8] on cpu, layout=BCTHW, ")


def test_our_models_refuse_it(barcodes):
    (batch,) = VideoLoader([barcodes()], num_frames=2, size=8, layout="BCTHW", device="cpu")
    model = nn.RecurrentAttention(2, hidden_size=8)
    for function in (model, nn.masked_mean, partial(nn.map_frames, torch.nn.Identity())):
        with pytest.raises(ValueError, match=r"is \[1, 3, 2, 8, 8\].*layout='BCTHW'"):
            function(batch.video, batch.mask)


def test_an_unknown_layout_is_refused():
    with pytest.raises(ValueError, match="layout must be one of 'BTCHW', 'BCTHW', got 'BTHWC'"):
        VideoLoader(["a.mp4"], layout="BTHWC")
