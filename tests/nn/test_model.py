"""The recurrent attention model, and the faults that implementations of it often have."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import avg_pool2d, cross_entropy, pad
from torch.profiler import ProfilerActivity, profile

from gpuload.nn import RecurrentAttention, sensor
from gpuload.nn.patches import PixelReader

LENGTHS, SIZES = [5, 1, 3], [[20, 30], [24, 12], [9, 17]]
LABELS = torch.tensor([2, 0, 1])
OPTIONS = {
    "plain": dict,
    "glimpses": lambda: {"glimpses": 3},
    "truncated": lambda: {"glimpses": 2, "truncate_frames": 2},
    "encoder": lambda: {"encoder": nn.Sequential(nn.Conv2d(6, 16, 4), nn.Flatten())},
}


@pytest.fixture(params=OPTIONS.values(), ids=OPTIONS)
def options(request):
    torch.manual_seed(2)
    return request.param()


class Spy(nn.Module):
    """An encoder that keeps what it is shown."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, patches):
        self.seen.append(patches)
        return patches.view(len(patches), -1)[:, :16]


def make_model(num_classes=3, **options):
    torch.manual_seed(0)
    model = RecurrentAttention(
        num_classes, **{"glimpse_size": 4, "scales": 2, "hidden_size": 16} | options
    ).double()
    nn.init.normal_(model._locator.weight, std=10)  # So that its gaze depends on what it saw.
    return model


def make_batch(fill=float("nan"), glimpses=1, **_):
    """Clips of different lengths and sizes: video, mask, sizes and noise."""
    torch.manual_seed(1)
    video = torch.full((3, 5, 3, 24, 30), fill, dtype=torch.float64)
    for row, (length, (height, width)) in enumerate(zip(LENGTHS, SIZES, strict=True)):
        video[row, :length, :, :height, :width] = torch.rand(length, 3, height, width)
    mask = torch.arange(5) < torch.tensor(LENGTHS)[:, None]
    noise = torch.randn(3, 5, glimpses, 2, dtype=torch.float64)
    return video, mask, torch.tensor(SIZES), noise.where(mask[..., None, None], fill)


def gradients(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


@pytest.mark.parametrize("fill", [0.0, float("nan")])
def test_a_clip_has_the_same_logits_and_gradients_alone_as_in_a_padded_batch(fill, options):
    model = make_model(**options)
    video, mask, sizes, noise = make_batch(fill, **options)
    for row, (length, (height, width)) in enumerate(zip(LENGTHS, SIZES, strict=True)):
        own = (slice(row, row + 1), slice(length))
        alone = model(video[own][..., :height, :width], mask[own], noise=noise[own])
        together = model(video, mask, sizes, noise=noise)
        torch.testing.assert_close(together.logits[row], alone.logits[0])
        torch.testing.assert_close(together.locations[own], alone.locations)
        assert not together.locations[row, length:].any()

        only_this_label = LABELS.where(torch.arange(3) == row, -100)
        expected = gradients(model, alone.loss(LABELS[row : row + 1]))
        assert expected.any()
        torch.testing.assert_close(gradients(model, together.loss(only_this_label)), expected)


def test_the_loss_is_a_mean_over_real_rows_or_a_sum_over_the_normalizer():
    model = make_model()
    video, mask, sizes, noise = make_batch()
    output = model(video, mask, sizes, noise=noise)
    each = [output.loss(LABELS.where(torch.arange(3) == row, -100)) for row in range(3)]
    torch.testing.assert_close(output.loss(LABELS), sum(each) / 3)
    torch.testing.assert_close(output.loss(LABELS, normalizer=7), sum(each) / 7)
    mask[1] = False
    torch.testing.assert_close(
        model(video, mask, sizes, noise=noise).loss(LABELS), (each[0] + each[2]) / 2
    )


@pytest.mark.parametrize("labels", [torch.tensor([-100]), torch.zeros(1, 3)])
def test_a_filler_batch_has_zero_loss_and_a_zero_gradient_for_every_parameter(labels, options):
    model = make_model(**options)
    loss = model(torch.zeros(1, 1, 3, 8, 8), torch.tensor([[False]])).loss(labels)
    assert loss == 0
    assert not gradients(model, loss).any()


def test_an_encoder_with_batch_norm_takes_a_lone_clip_and_a_filler_batch():
    norm = nn.BatchNorm1d(16)
    model = make_model(encoder=nn.Sequential(Spy(), norm))
    video, mask, sizes, _ = make_batch()
    assert gradients(model, model(video, mask, sizes).loss(LABELS)).isfinite().all()
    assert norm.num_batches_tracked == 3  # The last two steps have one clip.
    before = norm.running_mean.clone()
    assert not gradients(model, model(video * torch.nan, mask & False).loss(LABELS)).any()
    assert norm.running_mean.equal(before)


def test_holes_in_the_mask_are_skipped(options):
    model = make_model(**options)
    video, mask, sizes, noise = make_batch(**options)
    spread = [1, 2, 4, 5, 7]
    holed = [
        x.new_full((3, 9, *x.shape[2:]), 0 if x is mask else torch.nan)
        for x in (video, mask, noise)
    ]
    for wide, narrow in zip(holed, (video, mask, noise), strict=True):
        wide[:, spread] = narrow
    found = model(holed[0], holed[1], sizes, noise=holed[2])
    expected = model(video, mask, sizes, noise=noise)
    torch.testing.assert_close(found.locations[:, spread], expected.locations)
    torch.testing.assert_close(*(gradients(model, x.loss(LABELS)) for x in (found, expected)))


def test_two_glimpses_of_a_frame_are_one_glimpse_of_it_shown_twice():
    video, mask, sizes, noise = make_batch(glimpses=2)
    one, two = make_model(), make_model(glimpses=2)
    found = two(video, mask, sizes, noise=noise)
    twice = (video.repeat_interleave(2, 1), mask.repeat_interleave(2, 1), sizes)
    expected = one(*twice, noise=noise.view(3, 10, 1, 2))
    torch.testing.assert_close(found.locations, expected.locations.view(3, 5, 2, 2))
    torch.testing.assert_close(
        gradients(two, found.loss(LABELS)), gradients(one, expected.loss(LABELS))
    )


def test_a_batch_of_one_frame_and_one_class_keeps_every_dimension():
    output = make_model(1)(torch.rand(1, 1, 3, 1, 1), torch.tensor([[True]]))
    assert output.logits.shape == (1, 1)
    assert output.locations.shape == (1, 1, 1, 2)
    assert output.loss(torch.tensor([0])).shape == ()


def test_multi_hot_labels_get_binary_cross_entropy_and_a_soft_f1_reward():
    model = make_model()
    nn.init.zeros_(model._heads[0].weight)
    nn.init.zeros_(model._baseline.weight)
    nn.init.zeros_(model._baseline.bias)
    model._heads[0].bias.data = torch.tensor([0.9, 0.2, 0.5], dtype=torch.float64).logit()
    output = model.eval()(*make_batch()[:3])
    expected = -math.log(0.9 * 0.8 * 0.5) + (2 * (0.9 + 0.5) / (1.6 + 2)) ** 2
    assert output.loss(torch.tensor([[1.0, 0.0, 1.0]] * 3)).item() == pytest.approx(expected)


def test_truncation_changes_no_result_and_trains_on_each_clips_own_last_frames():
    video, mask, sizes, noise = make_batch()
    video.requires_grad_()
    whole, cut = (make_model(truncate_frames=n)(video, mask, sizes, noise=noise) for n in (None, 2))
    torch.testing.assert_close((cut.logits, cut.locations), (whole.logits, whole.locations))
    full, found = (torch.autograd.grad(x.logits.sum(), video)[0] for x in (whole, cut))
    kept = torch.tensor([[0, 0, 0, 1, 1], [1, 0, 0, 0, 0], [0, 1, 1, 0, 0]]).bool()
    assert full.flatten(2).any(2).equal(mask)
    torch.testing.assert_close(found, full * kept[..., None, None, None])


def test_truncation_bounds_what_is_kept_for_the_backward_pass():
    def kept_bytes(frames, truncate_frames):
        model, sizes = make_model(truncate_frames=truncate_frames), []
        video, mask = torch.rand(2, frames, 3, 8, 8), torch.ones(2, frames, dtype=torch.bool)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.nbytes), lambda x: x
        ):
            model(video, mask)
        return sum(sizes)

    assert kept_bytes(80, 4) == kept_bytes(5, 4) < kept_bytes(80, None) / 8


def test_policy_and_baseline_gradients_are_those_of_reinforce():
    model = make_model()
    noise = torch.tensor([[[[9.0, -0.5]]]], dtype=torch.float64)  # The first is clamped.
    output = model(torch.rand(1, 1, 3, 16, 16), torch.tensor([[True]]), noise=noise)
    output.loss(torch.tensor([1])).backward()
    assert output.locations.flatten().tolist() == pytest.approx([1.0, -0.15])
    advantage = (output.logits.softmax(1)[0, 1] - model._baseline.bias).detach()
    weight, scale = 8, 0.1
    expected = -weight * scale * advantage * noise.flatten() / 0.3
    torch.testing.assert_close(model._locator.bias.grad, expected)
    torch.testing.assert_close(model._baseline.bias.grad, -2 * advantage)


def test_classification_sends_no_gradient_through_the_location():
    model = make_model()
    video, mask, sizes, _ = make_batch()
    cross_entropy(model(video, mask, sizes).logits, LABELS).backward()
    assert model._core.weight_ih.grad.any()
    assert model._locator.weight.grad is None


def test_only_training_explores(options):
    model = make_model(**options)
    video, mask, sizes, _ = make_batch()
    assert not model(video, mask, sizes).locations.equal(model(video, mask, sizes).locations)
    model.eval()
    random_state = torch.get_rng_state()
    assert model(video, mask, sizes).logits.equal(model(video, mask, sizes).logits)
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize("shape", [(1, 1), (5, 90), (33, 32)])
def test_uint8_and_float_videos_of_any_size_agree(shape):
    model = make_model().eval()
    video, mask = torch.randint(256, (2, 3, 3, *shape), dtype=torch.uint8), torch.ones(2, 3) > 0
    torch.testing.assert_close(model(video, mask).logits, model(video.double() / 255, mask).logits)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_every_parameter_gets_a_finite_gradient(dtype, autocast, options):
    model = make_model({"verb": 3, "noun": 5}, **options).float()
    video, mask, sizes, _ = make_batch(0.0)
    with torch.autocast("cpu", enabled=autocast):
        output = model((video * 255).to(dtype), mask, sizes)
        loss = output.loss({"noun": torch.eye(5)[LABELS], "verb": LABELS})
    loss.backward()
    assert {k: v.shape for k, v in output.logits.items()} == {"verb": (3, 3), "noun": (3, 5)}
    assert output.locations.shape == (3, 5, options.get("glimpses", 1), 2)
    assert output.locations.dtype == torch.float32
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.needs("cuda"))])
def test_the_state_stays_float32_under_autocast(device):
    model = make_model().float().to(device)
    video, mask, sizes, _ = make_batch(0.0)
    with torch.autocast(device, torch.bfloat16):
        state = model(video.float().to(device), mask.to(device), sizes).state
    assert state.dtype == torch.float32
    assert (state != state.bfloat16()).float().mean() > 0.8


def test_a_checkpoint_fits_heads_given_in_another_order():
    saved, loaded = (
        make_model({"verb": 3, "noun": 3}).eval(),
        make_model({"noun": 3, "verb": 3}).eval(),
    )
    loaded.load_state_dict(saved.state_dict())
    inputs = make_batch()[:3]
    torch.testing.assert_close(loaded(*inputs).logits, saved(*inputs).logits)


def test_checkpoints_keep_their_keys_and_shapes():
    shapes = {
        "_encoder.layers.0": (16, 100),
        "_encoder.layers.2": (16, 16),
        "_where": (16, 2),
        "_baseline": (1, 16),
        "_heads.0": (5, 16),
        "_heads.1": (3, 16),
        "_locator": (2, 16),
    }
    expected = {f"{layer}.weight": shape for layer, shape in shapes.items()}
    expected |= {"_core.weight_ih": (48, 16), "_core.weight_hh": (48, 16)}
    expected |= {key.replace("weight", "bias"): shape[:1] for key, shape in expected.items()}
    state = make_model({"verb": 3, "noun": 5}).state_dict()
    assert {key: value.shape for key, value in state.items()} == expected


LAYOUTS = {
    "uint8": lambda video: video,
    "float": lambda video: video.double() / 255,
    "with a gradient": lambda video: (video.double() / 255).requires_grad_(),
    "channels last": lambda video: video.movedim(2, -1).contiguous().movedim(-1, 2),
    "a view": lambda video: pad(video, [3, 1, 2, 2], value=99)[..., 2:-2, 3:-1],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("height", "width"), [(20, 40), (40, 6), (1, 1)])
@pytest.mark.parametrize("padding", [0, 2])
def test_glimpses_are_nested_patches_around_x_and_y_of_the_real_picture(
    layout, height, width, padding
):
    centres = torch.tensor([(0, 0), (width // 2, height // 4), (width, 0), (width, height)])
    video = torch.randint(1, 256, (4, 1, 3, height + padding, width + padding), dtype=torch.uint8)
    spy = Spy()
    noise = (2 * centres / torch.tensor([width, height]) - 1).view(4, 1, 1, 2) / 0.3
    sizes = torch.tensor([[height, width]] * 4)
    make_model(scales=3, encoder=spy)(layout(video), torch.ones(4, 1) > 0, sizes, noise=noise)
    frames = pad(video[:, 0, :, :height, :width].double() / 255, [8] * 4)
    for seen, frame, (x, y) in zip(spy.seen[0], frames, centres, strict=True):
        for patch, half in zip(seen.split(3), (2, 4, 8), strict=True):
            pixels = frame[:, y + 8 - half : y + 8 + half, x + 8 - half : x + 8 + half]
            torch.testing.assert_close(patch, avg_pool2d(pixels, half // 2))


def test_the_way_a_gpu_reads_pixels_gives_the_same_result(monkeypatch):
    model, (_, mask, sizes, noise) = make_model(), make_batch()
    inputs = (torch.randint(256, (3, 5, 3, 24, 30), dtype=torch.uint8), mask, sizes)
    expected = model(*inputs, noise=noise).logits
    monkeypatch.setattr(sensor, "reader_of", lambda video, _: PixelReader(video))
    assert model(*inputs, noise=noise).logits.equal(expected)


def test_the_widest_patches_do_not_overflow():
    spy, white = Spy(), torch.full((1, 1, 3, 256, 256), 255, dtype=torch.uint8)
    make_model(glimpse_size=1, scales=9, encoder=spy).eval()(white, torch.tensor([[True]]))
    assert spy.seen[0].flatten().tolist() == [1] * 27


def test_finished_clips_are_not_looked_at():
    spy = Spy()
    make_model(encoder=spy)(*make_batch()[:3])
    assert [len(patches) for patches in spy.seen] == [3, 2, 2, 1, 1]


def events_of_a_step(video):
    model, mask = make_model().float(), torch.ones(video.shape[:2], dtype=torch.bool)
    labels = torch.zeros(len(video), dtype=torch.int64)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run:
        model(video, mask).loss(labels).backward()
    return run.events()


def test_there_is_no_loop_over_samples():
    def calls(rows):
        events = events_of_a_step(torch.zeros(rows, 2, 3, 8, 8))
        return sum(event.cpu_parent is None and event.name != "[memory]" for event in events)

    assert calls(2) == calls(16) > 0


@pytest.mark.parametrize("layout", ["uint8", "float", "channels last", "a view"])
def test_no_frame_is_copied_or_converted(layout):
    video = LAYOUTS[layout](torch.zeros(2, 2, 3, 300, 300, dtype=torch.uint8))
    largest = max(event.self_cpu_memory_usage for event in events_of_a_step(video))
    assert 0 < largest < 300 * 300 / 4


def test_only_the_mask_sizes_and_labels_are_ever_read_by_the_host(options):
    """A meta tensor has no values, so anything that would wait for a GPU raises."""
    video, mask, sizes, _ = make_batch()
    model = make_model(**options).to("meta")
    loss = model(video.to("meta"), mask, sizes).loss(LABELS)
    assert gradients(model, loss).is_meta


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"video": torch.zeros(3, 5, 24, 30, 3)}, r"\[B, T, 3, H, W\]"),
        ({"video": torch.zeros(3, 5, 3, 24, 30).long()}, "uint8 or a float"),
        ({"mask": torch.ones(3, 5)}, "torch.bool"),
        ({"mask": torch.ones(5, 3).bool()}, r"mask's shape must be \[3, 5\]"),
        ({"sizes": torch.tensor([[30, 24]] * 3)}, r"\(height, width\)"),
        ({"sizes": torch.tensor([[-1, 24]] * 3)}, r"\(height, width\)"),
        ({"noise": torch.zeros(3, 5, 2)}, r"noise's shape must be \[3, 5, 1, 2\]"),
    ],
)
def test_wrong_inputs_are_named(change, message):
    inputs = dict(zip(("video", "mask", "sizes", "noise"), make_batch(), strict=True))
    with pytest.raises(ValueError, match=message):
        make_model()(**inputs | change)


@pytest.mark.parametrize(
    ("num_classes", "labels", "message"),
    [
        (3, None, "integer class ids, .* got None"),
        (3, LABELS.float(), "integer class ids"),
        (3, torch.eye(3).long(), r"multi-hot floats \[3, 3\]"),
        (4, torch.eye(3), r"multi-hot floats \[3, 4\]"),
        (3, torch.eye(3) * 2, "from 0 to 1, but holds 2.0"),
        (3, torch.eye(3) * torch.nan, "from 0 to 1, but holds nan"),
        (3, {"verb": LABELS}, "make num_classes a mapping"),
        (2, LABELS, "holds class 2, but the model has classes 0 to 1"),
        ({"verb": 3, "noun": 3}, {"verb": LABELS}, r"mapping with \['noun', 'verb'\]"),
    ],
)
def test_wrong_labels_are_named(num_classes, labels, message):
    with pytest.raises(ValueError, match=message):
        make_model(num_classes)(*make_batch()[:3]).loss(labels)


@pytest.mark.parametrize("num_classes", [0, {}, {"verb": 0}, 2.0])
def test_wrong_numbers_of_classes_are_refused(num_classes):
    with pytest.raises(ValueError, match="num_classes"):
        RecurrentAttention(num_classes=num_classes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"glimpses": 0}, "glimpses must be"),
        ({"truncate_frames": 0}, "truncate_frames must be"),
        ({"encoder": torch.flatten}, "encoder must be an nn.Module"),
        ({"encoder": nn.Flatten()}, r"encoder's result must be .* \[3, 16\], got \[3, 96\]"),
    ],
)
def test_wrong_options_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        make_model(**change)(*make_batch()[:3])
