"""The recurrent attention model."""

import pytest
import torch
from torch.nn.functional import avg_pool2d, cross_entropy, pad

from gpuload.nn import RecurrentAttention
from gpuload.nn.glimpse import GlimpseSensor

LENGTHS, SIZES = [5, 1, 3], [[20, 30], [24, 12], [9, 17]]
LABELS = torch.tensor([2, 0, 1])


def make_model(num_classes=3):
    torch.manual_seed(0)
    model = RecurrentAttention(num_classes, glimpse_size=4, scales=2, hidden_size=16).double()
    torch.nn.init.normal_(model._locator.weight)  # So that where it looks depends on what it saw.
    return model


def make_batch(fill=float("nan")):
    """Clips of different lengths and sizes: video, mask, sizes and noise."""
    torch.manual_seed(1)
    video = torch.full((3, 5, 3, 24, 30), fill, dtype=torch.float64)
    for row, (length, (height, width)) in enumerate(zip(LENGTHS, SIZES, strict=True)):
        video[row, :length, :, :height, :width] = torch.rand(length, 3, height, width)
    mask = torch.arange(5) < torch.tensor(LENGTHS)[:, None]
    return video, mask, torch.tensor(SIZES), torch.randn(3, 5, 1, 2, dtype=torch.float64)


def gradients(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


@pytest.mark.parametrize("fill", [0.0, float("nan")])
def test_a_clip_has_the_same_logits_and_gradients_alone_as_in_a_padded_batch(fill):
    model = make_model()
    video, mask, sizes, noise = make_batch(fill)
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


def test_a_batch_with_no_real_frame_has_zero_loss_and_zero_gradients():
    model = make_model()
    output = model(torch.zeros(1, 1, 3, 8, 8), torch.tensor([[False]]))
    loss = output.loss(torch.tensor([-100]))
    assert loss == 0
    assert not gradients(model, loss).any()


def test_policy_and_baseline_gradients_are_those_of_reinforce():
    model = make_model()
    noise = torch.tensor([[[[9.0, -0.5]]]], dtype=torch.float64)  # The first is clamped.
    output = model(torch.rand(1, 1, 3, 16, 16), torch.tensor([[True]]), noise=noise)
    output.loss(torch.tensor([1])).backward()
    assert output.locations.flatten().tolist() == pytest.approx([1.0, -0.15])
    advantage = (output.logits.softmax(1)[0, 1] - model._baseline.bias).detach()
    torch.testing.assert_close(model._locator.bias.grad, -advantage * noise.flatten() / 0.3)
    torch.testing.assert_close(model._baseline.bias.grad, -2 * advantage)


def test_classification_sends_no_gradient_through_the_location():
    model = make_model()
    video, mask, sizes, _ = make_batch()
    cross_entropy(model(video, mask, sizes).logits, LABELS).backward()
    assert model._core.weight_ih.grad.any()
    assert model._locator.weight.grad is None


def test_only_training_explores():
    model = make_model()
    video, mask, sizes, _ = make_batch()
    assert not model(video, mask, sizes).locations.equal(model(video, mask, sizes).locations)
    model.eval()
    assert model(video, mask, sizes).locations.equal(model(video, mask, sizes).locations)


@pytest.mark.parametrize("shape", [(1, 1), (5, 90), (33, 32)])
def test_uint8_and_float_videos_of_any_size_agree(shape):
    model = make_model().eval()
    video, mask = torch.randint(256, (2, 3, 3, *shape), dtype=torch.uint8), torch.ones(2, 3) > 0
    torch.testing.assert_close(model(video, mask).logits, model(video.double() / 255, mask).logits)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_every_parameter_gets_a_finite_gradient(dtype, autocast):
    model = make_model({"verb": 3, "noun": 5}).float()
    video, mask, sizes, _ = make_batch(0.0)
    with torch.autocast("cpu", enabled=autocast):
        output = model((video * 255).to(dtype), mask, sizes)
        output.loss({"noun": LABELS + 2, "verb": LABELS}).backward()
    assert {k: v.shape for k, v in output.logits.items()} == {"verb": (3, 3), "noun": (3, 5)}
    assert output.locations.shape == (3, 5, 1, 2)
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_a_checkpoint_fits_heads_given_in_another_order():
    saved, loaded = (
        make_model({"verb": 3, "noun": 3}).eval(),
        make_model({"noun": 3, "verb": 3}).eval(),
    )
    loaded.load_state_dict(saved.state_dict())
    inputs = make_batch()[:3]
    torch.testing.assert_close(loaded(*inputs).logits, saved(*inputs).logits)


def test_the_sensor_sees_nested_patches_around_x_and_y():
    frames = torch.rand(3, 3, 20, 40)
    centres = [(10, 15), (40, 0), (21, 7)]
    locations = torch.tensor(centres) / torch.tensor([20, 10]) - 1
    glimpses = GlimpseSensor(4, 3)(
        frames[:, None],
        torch.arange(3),
        torch.zeros(3).long(),
        locations,
        torch.tensor([[20, 40]] * 3),
    )
    for glimpse, frame, (x, y) in zip(glimpses, pad(frames, [8] * 4), centres, strict=True):
        for patch, half in zip(glimpse.split(3), (2, 4, 8), strict=True):
            pixels = frame[:, y + 8 - half : y + 8 + half, x + 8 - half : x + 8 + half]
            torch.testing.assert_close(patch, avg_pool2d(pixels, half // 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"video": torch.zeros(3, 5, 24, 30, 3)}, r"\[B, T, 3, H, W\]"),
        ({"video": torch.zeros(3, 5, 3, 24, 30).long()}, "uint8 or a float"),
        ({"mask": torch.ones(3, 5)}, "torch.bool"),
        ({"mask": torch.ones(5, 3).bool()}, r"mask's shape must be \[3, 5\]"),
        ({"sizes": torch.tensor([[30, 24]] * 3)}, r"\(height, width\)"),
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
