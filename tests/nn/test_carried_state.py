"""The model on clips that come a chunk at a time."""

import pytest
import torch
from helpers.paths import STORED

from gpuload.nn import RecurrentAttention

CHECKPOINT = STORED / "format-1.checkpoint.pt"


def make_model(num_classes=3, **options):
    torch.manual_seed(0)
    model = RecurrentAttention(num_classes, glimpse_size=4, scales=2, hidden_size=16, **options)
    torch.nn.init.normal_(model._locator.weight, std=10)  # Its gaze then depends on what it saw.
    return model.double()


def make_clips(*lengths):
    torch.manual_seed(1)
    return [torch.rand(length, 3, 12, 14, dtype=torch.float64) for length in lengths]


def in_chunks(rows, frames):
    """Yield video, mask, first and each row's (clip, start), for rows that play lists of clips."""
    plays = [[(clip, at) for clip in row for at in range(0, len(clip), frames)] for row in rows]
    for step in range(max(map(len, plays))):
        video = torch.full((len(rows), frames, 3, 12, 14), torch.nan, dtype=torch.float64)
        mask, first = torch.zeros(len(rows), frames) > 0, torch.zeros(len(rows)) > 0
        playing = {row: play[step] for row, play in enumerate(plays) if step < len(play)}
        for row, (clip, at) in playing.items():
            chunk = clip[at : at + frames]
            video[row, : len(chunk)], mask[row, : len(chunk)], first[row] = chunk, True, at == 0
        yield video, mask, first, playing


@pytest.mark.parametrize("options", [{}, {"glimpses": 2, "truncate_frames": 2}])
def test_each_chunk_gives_the_logits_of_its_clip_so_far(options):
    model, state = make_model(**options).eval(), None
    a, b, c, d = make_clips(7, 2, 3, 4)
    for video, mask, first, playing in in_chunks([[a, b], [c, d], []], 3):
        output = model(video, mask, state=state, first=first)
        state = output.state
        assert not state.requires_grad
        for row, (clip, at) in playing.items():
            so_far = clip[None, : at + 3]
            whole = model(so_far, torch.ones(so_far.shape[:2]) > 0)
            torch.testing.assert_close(output.logits[row], whole.logits[0])
            torch.testing.assert_close(output.locations[row, mask[row]], whole.locations[0, at:])


def test_a_checkpoint_loads_for_evaluation_and_draws_nothing():
    random_state = torch.get_rng_state()
    model = RecurrentAttention.from_checkpoint(str(CHECKPOINT))
    assert torch.get_rng_state().equal(random_state)
    assert not model.training
    saved = torch.load(CHECKPOINT, weights_only=True)["model"]
    torch.testing.assert_close(dict(model.state_dict()), saved, rtol=0, atol=0)


def test_what_is_not_a_checkpoint_is_named(tmp_path):
    torch.save(make_model().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(ValueError, match=r"weights\.pt is damaged, or is not from gpuload train"):
        RecurrentAttention.from_checkpoint(tmp_path / "weights.pt")
    with pytest.raises(ValueError, match=r"is a folder. Give the checkpoint\.pt"):
        RecurrentAttention.from_checkpoint(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        RecurrentAttention.from_checkpoint(tmp_path / "absent.pt")
