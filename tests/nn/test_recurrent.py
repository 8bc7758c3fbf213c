"""The helpers of gpuload.nn, each against a Python loop over clips."""

from collections import namedtuple
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_packed_sequence
from torch.testing import assert_close

from gpuload.nn import (
    key_padding_mask,
    last_valid,
    map_frames,
    map_packed,
    masked_loss,
    masked_mean,
    pack,
    scan,
)

PADDED_AT_THE_END = {
    "unsorted": "##... ####. #.... ####. ###..",
    "one clip": "###",
    "one frame": "#",
    "a filler row": "##. ... ###",
    "only the filler": ".",
}
MASKS = PADDED_AT_THE_END | {"holes": "#.#.. .#.## ....#", "padding first": "..# ### .##"}
WIDTH = 4


def make_batch(picture):
    """Features with NaN in the padding, and their mask."""
    torch.manual_seed(0)
    mask = torch.tensor([[c == "#" for c in row] for row in picture.split()])
    x = torch.randn(*mask.shape, WIDTH, dtype=torch.float64)
    return x.masked_fill(~mask[..., None], torch.nan).requires_grad_(), mask


def by_clip(function, x, mask):
    """`function` of each clip's real frames, put back in their places."""
    rows = []
    for row, real in zip(x, mask, strict=True):
        padded = x.new_zeros(len(row), WIDTH)
        if real.any():
            padded[real] = function(row[real])
        rows.append(padded)
    return torch.stack(rows)


def or_zero(function, x, mask):
    clips = [row[real] for row, real in zip(x, mask, strict=True)]
    return torch.stack([function(clip) if len(clip) else x.new_zeros(WIDTH) for clip in clips])


def assert_same(function, loop, x, parameters=()):
    """In value and gradient. Every parameter must get one, even from no frames."""
    inputs = [x, *parameters]
    found, expected = function(x), loop(x)
    assert_close(found, expected)
    weights = torch.randn_like(found)
    wanted = [torch.zeros_like(tensor) for tensor in inputs]
    if expected.requires_grad:
        wanted = torch.autograd.grad(expected, inputs, weights)
    assert_close(torch.autograd.grad(found, inputs, weights), wanted)
    assert torch.autograd.gradcheck(function, x, fast_mode=True)


Memory = namedtuple("Memory", "output parts")


class NestedCell(nn.Module):
    """Its state has parts of different shapes and dtypes."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, state):
        outer, count = (0, 0) if state is None else state.parts
        outer = outer + x[:, :, None] * self.layer(x)[:, None]
        count = count + torch.ones(len(x), dtype=torch.int64)
        return Memory((outer.sum(1) / count[:, None]).tanh(), (outer, count))


@pytest.mark.parametrize("picture", MASKS.values(), ids=MASKS)
class TestAnyMask:
    def test_last_valid(self, picture):
        x, mask = make_batch(picture)
        assert_same(lambda x: last_valid(x, mask), lambda x: or_zero(lambda c: c[-1], x, mask), x)

    def test_masked_mean(self, picture):
        x, mask = make_batch(picture)
        assert_same(
            lambda x: masked_mean(x, mask), lambda x: or_zero(lambda c: c.mean(0), x, mask), x
        )

    def test_masked_loss(self, picture):
        x, mask = make_batch(picture)
        count = max(int(mask.sum()), 1) * WIDTH
        assert_same(
            lambda x: masked_loss(x, mask),
            lambda x: or_zero(lambda c: c.sum(0), x, mask).sum() / count,
            x,
        )

    def test_map_frames(self, picture):
        x, mask = make_batch(picture)
        layer = nn.Linear(WIDTH, WIDTH).double()
        assert_same(
            lambda x: map_frames(layer, x, mask),
            lambda x: by_clip(layer, x, mask),
            x,
            layer.parameters(),
        )

    @pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, NestedCell])
    def test_scan(self, picture, kind):
        x, mask = make_batch(picture)
        cell = (kind() if kind is NestedCell else kind(WIDTH, WIDTH)).double()

        def first(state):
            return state if kind is nn.GRUCell else state[0]

        def loop(clip):
            state, outputs = None, []
            for frame in clip:
                state = cell(frame[None], state)
                outputs.append(first(state)[0])
            return torch.stack(outputs)

        assert_same(
            lambda x: scan(cell, x, mask)[0], lambda x: by_clip(loop, x, mask), x, cell.parameters()
        )
        assert_same(
            lambda x: first(scan(cell, x, mask)[1]),
            lambda x: or_zero(lambda clip: loop(clip)[-1], x, mask),
            x,
            cell.parameters(),
        )

    def test_scan_carries_each_rows_own_state(self, picture):
        x, mask = make_batch(picture)
        cell = nn.LSTMCell(WIDTH, WIDTH).double()

        def loop(start):
            finals = []
            for row, real, state in zip(x, mask, start.unbind(1), strict=True):
                for frame in row[real]:
                    state = torch.stack(cell(frame, tuple(state)))
                finals.append(state)
            return torch.stack(finals, 1)

        start = torch.randn(2, len(x), WIDTH, dtype=torch.float64, requires_grad=True)
        assert_same(lambda s: torch.stack(scan(cell, x, mask, tuple(s))[1]), loop, start)

    def test_a_transformer_sees_only_real_frames(self, picture):
        x, mask = make_batch(picture)
        embed = nn.Linear(WIDTH, WIDTH).double()
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 8, 0.0, batch_first=True).double()

        def batched(x):
            padding = key_padding_mask(mask)
            return masked_mean(layer(map_frames(embed, x, mask), None, padding), mask)

        assert_same(
            batched,
            lambda x: or_zero(lambda clip: layer(embed(clip)).mean(0), x, mask),
            x,
            layer.parameters(),
        )
        assert not key_padding_mask(mask).all(1).any()


@pytest.mark.parametrize("picture", PADDED_AT_THE_END.values(), ids=PADDED_AT_THE_END)
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_packing_keeps_the_order_of_rows(picture, kind):
    x, mask = make_batch(picture)
    layer = nn.Linear(WIDTH, WIDTH).double()
    rnn = kind(WIDTH, WIDTH // 2, bidirectional=True).double()
    parameters = [*layer.parameters(), *rnn.parameters()]

    def outputs(x):
        packed, _ = rnn(map_packed(layer, pack(x, mask)))
        padded, _ = pad_packed_sequence(packed, batch_first=True, total_length=mask.shape[1])
        return padded * mask[..., None]

    def final(inputs):
        state = rnn(inputs)[1]
        return torch.cat(tuple(state if kind is nn.GRU else state[0]), -1)

    assert_same(outputs, lambda x: by_clip(lambda c: rnn(layer(c))[0], x, mask), x, parameters)
    assert_same(lambda x: final(pack(x, mask)) * mask[:, :1], lambda x: or_zero(final, x, mask), x)


def test_scan_spends_nothing_on_finished_clips():
    x, mask = make_batch(MASKS["unsorted"])
    cell, rows = nn.GRUCell(WIDTH, 3).double(), []
    cell.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    scan(cell, x, mask)
    assert rows == [5, 4, 3, 2]


def test_scan_keeps_the_kind_of_state():
    x, mask = make_batch(MASKS["a filler row"])
    _, state = scan(NestedCell().double(), x, mask)
    assert_close(state.parts[1], torch.tensor([2, 0, 3]))


def test_batch_norm_never_sees_padding():
    x, mask = make_batch(MASKS["unsorted"])
    norm = nn.BatchNorm1d(WIDTH).double()
    twin = deepcopy(norm)
    assert_close(map_frames(norm, x, mask)[mask], twin(x[mask]))
    assert_close(norm.state_dict(), twin.state_dict())


class OldStyleCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2))
        self.norm = nn.BatchNorm1d(8)

    def forward(self, x):
        return self.norm(self.body(x).view(len(x), -1))


@pytest.mark.parametrize("takes_empty_batches", [False, True])
def test_no_frames_give_zero_gradients_and_leave_batch_norm_alone(takes_empty_batches):
    module = OldStyleCNN().body if takes_empty_batches else OldStyleCNN()
    before = {name: x.clone() for name, x in module.named_buffers() if "running" in name}
    outputs = map_frames(module, torch.full((1, 1, 1, 2, 2), torch.nan), torch.tensor([[False]]))
    outputs.sum().backward()
    assert outputs.shape == ((1, 1, 2, 2, 2) if takes_empty_batches else (1, 1, 8))
    assert not outputs.any()
    assert not any(p.grad.any() for p in module.parameters())
    assert_close({name: module.get_buffer(name) for name in before}, before)
    assert all(layer.training for layer in module.modules())


def test_batch_norm_uses_running_statistics_only_where_one_frame_is_too_few():
    module, frame = OldStyleCNN(), torch.randn(1, 1, 2, 2)
    twin = deepcopy(module)
    twin.norm.eval()
    assert_close(map_frames(module, frame[None], torch.tensor([[True]]))[0], twin(frame))
    assert_close(module.state_dict(), twin.state_dict())
    assert module.norm.training
    assert not module.norm._forward_pre_hooks


def test_map_frames_takes_a_module_with_several_results():
    x, mask = make_batch(MASKS["holes"])
    found = map_frames(lambda x: {"top": x.max(1)[0], "pair": (x, -x)}, x, mask)
    clean = x.nan_to_num()
    assert_close(found, {"top": clean.amax(2), "pair": (clean, -clean)})


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.bfloat16])
def test_narrow_types_do_not_overflow(dtype):
    x, mask = torch.full((1, 1000), 200, dtype=dtype), torch.ones(1, 1000, dtype=torch.bool)
    assert masked_mean(x, mask).tolist() == [200]
    assert masked_loss(x, mask) == 200


def test_scan_runs_under_autocast_from_a_float32_state():
    x, mask = make_batch(MASKS["a filler row"])
    layer = nn.Linear(WIDTH, WIDTH)
    arguments = (lambda x, state: layer(x + state), x.float(), mask, torch.ones(3, WIDTH))
    with torch.autocast("cpu"):
        found = scan(*arguments)
    assert_close(found, scan(*arguments), atol=0.03, rtol=0, check_dtype=False)


X, MASK = torch.zeros(2, 3, WIDTH), torch.ones(2, 3, dtype=torch.bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: last_valid(X, MASK.long()), "torch.bool, True on real frames"),
        (lambda: last_valid(X, [3, 3]), "torch.bool, True on real frames"),
        (lambda: last_valid((X, X), MASK), "x must be a tensor"),
        (lambda: masked_mean(X.transpose(0, 1), MASK), r"x's shape must be \[2, 3, ...\]"),
        (lambda: masked_loss(X.mean(), MASK), 'reduction="none"'),
        (lambda: key_padding_mask(MASK[0]), r"\[B, T\]"),
        (lambda: pack(*make_batch("##. #.#")), "row 1 of mask has one after padding"),
        (lambda: map_packed(nn.Identity(), X), "a PackedSequence"),
        (lambda: map_frames(lambda x: x.mean(0), X, MASK), r"result must be a tensor \[6, ...\]"),
        (lambda: scan(lambda x, state: None, X, MASK), "result must be a tensor"),
        (lambda: scan(nn.GRUCell(4, 4), X, MASK, X[:1]), r"state must be a tensor \[2, ...\]"),
    ],
)
def test_wrong_inputs_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_scan_takes_a_cell_that_changes_its_state_in_place():
    x, mask = torch.arange(8.0).view(2, 4, 1), torch.arange(4) < torch.tensor([[2], [4]])
    start = torch.zeros(2, 1)
    outputs, final = scan(lambda frame, state: state.add_(frame), x, mask, start)
    assert outputs.equal(x.cumsum(1) * mask[:, :, None])
    assert (final.tolist(), start.tolist()) == ([[1], [22]], [[0], [0]])


def test_the_loss_of_no_steps_is_zero_with_a_gradient():
    x, mask = torch.ones(1, 1, 3, requires_grad=True), torch.tensor([[False]])
    loss = masked_loss(x[:, 1:] - x[:, :-1], mask[:, 1:])
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (0, [[[0, 0, 0]]])
