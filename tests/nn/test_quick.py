"""The model's own backward pass is right, takes few operators, and compiles."""

import json

import pytest
import torch
from helpers.paths import STORED
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from gpuload.nn import RecurrentAttention


@pytest.mark.parametrize(
    ("name", "options"), [("as saved", {}), ("truncated", {"glimpses": 2, "truncate_frames": 2})]
)
def test_the_releases_checkpoint_gives_the_outputs_and_gradients_that_it_gave(name, options):
    saved = torch.load(STORED / "format-1.checkpoint.pt", weights_only=True)
    model = RecurrentAttention(**saved["model_options"] | options)
    model.load_state_dict(saved["model"])
    video = (torch.arange(3 * 5 * 3 * 12 * 14) ** 2 % 251).to(torch.uint8).view(3, 5, 3, 12, 14)
    mask = torch.arange(5) < torch.tensor([[2], [5], [3]])
    noise = torch.arange(30.0 * options.get("glimpses", 1)).sin().view(3, 5, -1, 2)
    output = model(video, mask, torch.tensor([[12, 14], [9, 14], [12, 7]]), noise=noise)
    loss = output.loss(torch.tensor([1, 0, 1]))
    loss.backward()
    found = {"logits": output.logits, "locations": output.locations, "loss": loss}
    found |= {key: weight.grad for key, weight in model.named_parameters()}
    released = json.loads((STORED / "released-model.json").read_text())[name]
    torch.testing.assert_close(
        {key: value.flatten() for key, value in found.items()},
        {key: torch.tensor(values) for key, values in released.items()},
        rtol=1e-4,
        atol=1e-7,
    )


def test_the_gradients_of_the_logits_match_finite_differences():
    torch.manual_seed(0)
    model = RecurrentAttention(2, glimpse_size=1, scales=2, hidden_size=4).double().eval()
    video, state = torch.rand(3, 3, 3, 2, 2, dtype=torch.float64), torch.rand(3, 6) - 0.5
    mask = torch.tensor([[1, 0, 1], [1, 1, 1], [0, 1, 0]]).bool()
    names = ("_encoder", "_where", "_core")
    weights = [weight for key, weight in model.named_parameters() if key.startswith(names)]

    def logits(*_):  # The check changes the tensors in place.
        return model(video, mask, state=state, per_frame=True).frame_logits

    assert torch.autograd.gradcheck(logits, [video.requires_grad_(), *weights], fast_mode=True)
    assert torch.autograd.gradgradcheck(logits, weights, fast_mode=True)


class Counting(TorchDispatchMode):
    operators = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators += 1
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_step_takes_under_120_operators_a_frame(device):
    """The first release took 277, views included. On meta it reads pixels as it does on a GPU."""
    model = RecurrentAttention(10, hidden_size=8).to(device)
    video = torch.zeros(2, 16, 3, 128, 128, dtype=torch.uint8, device=device)
    mask, labels = torch.ones(2, 16, dtype=torch.bool), torch.tensor([0, 1])
    with Counting() as counted:
        model(video, mask).loss(labels).backward()
    assert 20 < counted.operators / 16 < 120


@pytest.mark.slow
def test_a_step_on_chunks_is_one_graph_that_is_compiled_once():
    torch.manual_seed(0)
    model = RecurrentAttention({"a": 3, "b": 2}, glimpse_size=2, scales=2, hidden_size=4).double()
    nn.init.normal_(model._locator.weight, std=10)
    graphs, sizes = [], torch.tensor([[6, 6], [4, 5], [6, 3]])
    labels = {"a": torch.tensor([2, -100, 0]), "b": torch.eye(2)[[0, 1, 1]]}
    targets = {head: torch.stack([own, own], 1) for head, own in labels.items()}

    def step(video, mask, **carried):
        output = model(video, mask, sizes, per_frame=True, **carried)
        return output.loss(labels, 3) + output.frame_loss(targets), output.state, output.locations

    def keep(graph, _):
        graphs.append(graph)
        return graph

    compiled, state = torch.compile(step, fullgraph=True, backend=keep), model.initial_state(3)
    for lengths, first in [([2, 1, 2], [1, 1, 1]), ([1, 2, 0], [0, 1, 0]), ([0, 0, 0], [0, 0, 0])]:
        mask = torch.arange(2) < torch.tensor(lengths)[:, None]
        video, noise = torch.rand(3, 2, 3, 6, 6), torch.randn(3, 2, 1, 2)
        video[~mask] = noise[~mask] = torch.nan
        carried = {"state": state, "first": torch.tensor(first).bool(), "noise": noise}
        expected, found = (run(video, mask, **carried) for run in (step, compiled))
        torch.testing.assert_close(found, expected)
        weights = list(model.parameters())
        torch.testing.assert_close(*(torch.autograd.grad(x[0], weights) for x in (found, expected)))
        state = found[1]
    assert len(graphs) == 1
