"""The model on clips that come a chunk at a time."""

import pytest
import torch
from helpers.paths import STORED
from torch import nn

from gpuload.nn import RecurrentAttention, scan

CHECKPOINT = STORED / "format-1.checkpoint.pt"


def make_model(num_classes=3, **options):
    torch.manual_seed(0)
    model = RecurrentAttention(num_classes, glimpse_size=4, scales=2, hidden_size=16, **options)
    nn.init.normal_(model._locator.weight, std=10)  # Its gaze then depends on what it saw.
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


def gradients(module, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(module.parameters()))])


def test_an_idle_row_keeps_its_state_and_adds_nothing_to_the_loss():
    model, labels = make_model().eval(), torch.tensor([1, 2])
    state = torch.rand_like(model.initial_state(2))
    ((video, mask, _, _),) = in_chunks([make_clips(3), []], 3)
    both, alone = model(video, mask, state=state), model(video[:1], mask[:1], state=state[:1])
    assert both.state[1].equal(state[1])
    expected = gradients(model, alone.loss(labels[:1]))
    torch.testing.assert_close(gradients(model, both.loss(labels)), expected)


def test_a_first_row_forgets_even_a_state_that_is_not_finite():
    model = make_model().eval()
    ((video, mask, first, _),) = in_chunks([make_clips(3)], 3)
    found = model(video, mask, state=model.initial_state(1) * torch.nan, first=first)
    assert found.logits.equal(model(video, mask).logits)


@pytest.mark.parametrize("options", [{}, {"glimpses": 2, "truncate_frames": 2}])
def test_each_frames_logits_are_those_of_the_clip_that_ends_there(options):
    model = make_model({"verb": 3, "noun": 2}, **options).eval()
    ((video, mask, _, _),) = in_chunks([[clip] for clip in make_clips(4, 2)] + [[]], 4)
    mask[0, 1] = False
    by_frame = model(video, mask, per_frame=True).frame_logits
    for frame in range(4):
        for head, logits in model(video, mask & (torch.arange(4) <= frame)).logits.items():
            torch.testing.assert_close(by_frame[head][:, frame], logits * mask[:, frame, None])


@pytest.mark.parametrize("labels", [torch.tensor([2, 0, 1]), torch.eye(3)], ids=["ids", "tags"])
def test_a_target_at_one_frame_trains_as_a_label_of_the_clip_that_ends_there(labels):
    model, noise = make_model({"a": 3, "b": 3}), torch.randn(3, 4, 1, 2)
    ((video, mask, _, _),) = in_chunks([[clip] for clip in make_clips(4, 2)] + [[]], 4)
    targets = torch.stack([torch.full_like(labels, -100)] * 4, 1)
    targets[:, 1], targets[1:, 3] = labels, labels[1:]  # The second lot is on padding.
    output = model(video, mask, noise=noise, per_frame=True)
    found = output.frame_loss({"a": targets, "b": torch.full((3, 4), -100)})
    short = model(video[:, :2], mask[:, :2], noise=noise[:, :2])
    expected = short.loss({"a": labels, "b": torch.full((3,), -100)})
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(model, found), gradients(model, expected))


def test_every_frame_weighs_the_same_and_a_glimpse_earns_the_rewards_to_come():
    model = make_model().eval()
    nn.init.zeros_(model._baseline.weight)
    nn.init.zeros_(model._baseline.bias)
    ((video, mask, _, _),) = in_chunks([[clip] for clip in make_clips(2, 1)], 2)
    output, targets = model(video, mask, per_frame=True), torch.tensor([[0, 2], [1, -100]])
    a, b, c = output.frame_logits[mask].softmax(1)[range(3), targets[mask]]
    total = -(a * b * c).log() + ((a + b) / 2) ** 2 + b**2 + c**2
    torch.testing.assert_close(output.frame_loss(targets), total / 3)
    torch.testing.assert_close(output.frame_loss(targets, normalizer=8), total / 8)


def test_memory_frames_makes_a_new_model_remember_that_long():
    def left_after_40_frames(**options):
        model, (clip,) = make_model(**options).eval(), make_clips(40)
        nn.init.zeros_(model._locator.weight)
        starts = model.initial_state(2)
        starts[1, 2:] = 1
        ends = model(clip.expand(2, *clip.shape), torch.ones(2, 40) > 0, state=starts).state
        return (ends[1] - ends[0]).abs().max()

    assert left_after_40_frames() < 1e-4
    assert 0.2 < left_after_40_frames(memory_frames=40) < 0.7
    assert 0.2 < left_after_40_frames(memory_frames=40, glimpses=2) < 0.7


def test_wrong_targets_and_states_are_named():
    model = make_model()
    ((video, mask, first, _),) = in_chunks([make_clips(2)], 2)
    with pytest.raises(ValueError, match="called with per_frame=True"):
        model(video, mask).frame_loss(torch.tensor([[0, 1]]))
    for targets, message in [
        (None, r"targets must be a tensor of \[1, 2\] integer .* got None.*untrimmed"),
        (torch.tensor([0]), r"multi-hot floats \[1, 2, 3\], got torch.int64 \[1\]"),
        (torch.tensor([[0, 3]]), "targets holds class 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model(video, mask, per_frame=True).frame_loss(targets)
    for wrong, message in [
        ({"state": model.initial_state(2)}, r"state's shape must be \[1, 18\]"),
        ({"state": (model.initial_state(1),)}, "state must be a tensor"),
        ({"first": first.long()}, "first's dtype must be torch.bool"),
        ({"first": mask}, r"first's shape must be \[1\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            model(video, mask, **wrong)


class CellWithAStart(nn.Module):
    def __init__(self):
        super().__init__()
        self.start, self.cell = nn.Parameter(torch.rand(2, 5)), nn.LSTMCell(3, 5)

    def forward(self, frames, state):
        start = self.start[:, None].expand(2, len(frames), 5).unbind()
        return self.cell(frames.mean((2, 3)), state or start)


def test_scan_starts_first_rows_as_it_would_with_no_state():
    cell, state = CellWithAStart().double(), None
    a, b, c, d = make_clips(7, 2, 1, 5)
    for video, mask, first, playing in in_chunks([[c, d], [], [a, b]], 3):
        outputs, state = scan(cell, video, mask, state, first=first)
        assert gradients(cell, outputs.sum()).isfinite().all()  # Ranks need every one used.
        state = tuple(part.detach() for part in state)
        for row, (clip, at) in playing.items():
            whole, _ = scan(cell, clip[None], torch.ones(1, len(clip)) > 0)
            torch.testing.assert_close(outputs[row, mask[row]], whole[0, at : at + 3])
    _, (hidden, _) = scan(cell, video, mask & False, state, first=torch.tensor([True, True, False]))
    assert not hidden[0].any()
    assert hidden[2].equal(state[0][2])
