"""Hooks, wrappers and torch's other ways to differentiate work as on any module."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import prune
from torch.testing import assert_close

from gpuload.nn import RecurrentAttention

VIDEO = (torch.arange(3 * 4 * 3 * 6 * 6.0) ** 2).sin().view(3, 4, 3, 6, 6).double()
MASK = torch.tensor([[1, 0, 1, 0], [1, 1, 1, 1], [0, 0, 0, 0]]).bool()
NOISE = torch.arange(24.0).cos().view(3, 4, 1, 2)


def make_model(**options):
    torch.manual_seed(0)
    model = RecurrentAttention(3, glimpse_size=2, scales=2, hidden_size=6, **options)
    nn.init.normal_(model._locator.weight)
    return model.double()


def gradients(model, mask=MASK):
    loss = model(VIDEO, mask, noise=NOISE).loss(torch.tensor([0, 2, 1]))
    names, weights = zip(*model.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, weights), strict=True))


@pytest.mark.parametrize("mask", [MASK, torch.zeros_like(MASK)])
@pytest.mark.parametrize("options", [{}, {"truncate_frames": 2}])
def test_a_hook_that_only_watches_changes_no_gradient(mask, options):
    model = make_model(**options)
    expected = gradients(model, mask)
    model._core.register_forward_hook(lambda *_: None)
    assert_close(gradients(model, mask), expected)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("name", ["_encoder", "_encoder.layers.0", "_where", "_core"])
def test_hooks_see_each_step_and_its_gradient_once(name):
    for register in ("register_forward_hook", "register_full_backward_pre_hook"):
        model, seen = make_model(), []
        getattr(model.get_submodule(name), register)(lambda *x, seen=seen: seen.append(x[-1]))
        gradients(model)
        rows = [len(x if register == "register_forward_hook" else x[0]) for x in seen]
        assert sorted(rows) == [1, 1, 2, 2]


def test_a_pruned_cell_follows_its_weights_and_trains_only_those_that_are_left():
    model = make_model()
    plain = copy.deepcopy(model)
    prune.l1_unstructured(model._core, "weight_hh", 0.5)
    with torch.no_grad():
        model._core.weight_hh_orig *= 2
        plain._core.weight_hh *= 2 * model._core.weight_hh_mask
    expected = gradients(plain)["_core.weight_hh"] * model._core.weight_hh_mask
    assert_close(gradients(model)["_core.weight_hh_orig"], expected)


def test_an_adapter_round_a_layer_is_trained():
    class Adapted(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) + self.extra

    model = make_model()
    expected, layer = gradients(model)["_encoder.layers.0.bias"], model._encoder.layers[0]
    layer.__class__, layer.extra = Adapted, nn.Parameter(torch.zeros_like(layer.bias))
    assert_close(gradients(model)["_encoder.layers.0.extra"], expected)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # Forward mode itself calls it.
def test_every_way_to_differentiate_agrees():
    model = make_model()
    weight = model._core.weight_hh.detach()

    def logits(weight):
        weights = {"_core.weight_hh": weight}
        return torch.func.functional_call(model, weights, (VIDEO, MASK), {"noise": NOISE}).logits

    slopes = torch.autograd.functional.jacobian(logits, weight, vectorize=True)
    assert_close(torch.func.jacrev(logits)(weight), slopes)
    along_itself = (slopes * weight).sum((2, 3))
    assert_close(torch.func.jvp(logits, (weight,), (weight,))[1], along_itself)
    with forward_ad.dual_level():
        dual = logits(forward_ad.make_dual(weight, weight))
        assert_close(forward_ad.unpack_dual(dual).tangent, along_itself)
