"""The digits benchmark is fair. Nothing is timed here, and no MNIST digit is needed."""

from importlib import import_module

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers.paths import ROOT
from torch.nn import functional


@pytest.fixture
def attention(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("attention")


def stand_ins():
    """Ten of each class, sorted by label. Picture n is all n."""
    return np.arange(20, dtype=np.uint8).repeat(28 * 28).reshape(20, 28, 28), np.arange(20) // 10


def test_each_digit_is_in_one_part_and_each_part_has_every_class(attention):
    parts = attention.digits.split(stand_ins())
    counts = {name: np.bincount(labels).tolist() for name, (_, labels) in parts.items()}
    assert counts == {"training": [7, 7], "validation": [1, 1], "test": [2, 2]}
    assert sorted(p[0, 0] for pictures, _ in parts.values() for p in pictures) == list(range(20))


@pytest.mark.parametrize("training", [True, False])
def test_the_controls_glimpses_are_uniform_and_independent(attention, training):
    model = attention.RandomGaze(attention.make_model(0)).train(training)
    video, mask = torch.rand(1, 1, 3, 8, 8).expand(500, 3, -1, -1, -1), torch.ones(500, 3) > 0
    places = model(video, mask, None).locations.flatten(1)
    torch.testing.assert_close(
        places.flatten().sort()[0], torch.linspace(-1, 1, 3000), atol=0.06, rtol=0
    )
    torch.testing.assert_close(places.T.corrcoef(), torch.eye(6), atol=0.15, rtol=0)


def test_the_digits_benchmark_reports_each_models_held_out_error(attention, monkeypatch):
    """The learned model is made to miss one of the four test digits, and the control two."""
    (held_out,) = attention.load(attention.digits.split(stand_ins())["test"], 1, seed=1)
    trained, train = [], attention.train

    def train_and_fix_the_answers(model, batches, epochs, seed):
        train(model, batches, epochs, seed)
        is_control = isinstance(model, attention.RandomGaze)
        trained.append((is_control, sum(len(batch.labels) for batch in batches)))

        def answer(_model, _inputs, output):
            guesses = held_out.labels.clone()
            guesses[: 2 if is_control else 1] = 9
            output.logits = functional.one_hot(guesses, 10).float()

        model.register_forward_hook(answer)

    monkeypatch.setattr(attention, "train", train_and_fix_the_answers)
    monkeypatch.setattr(attention.digits, "read", stand_ins)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    result = CliRunner().invoke(
        attention.main, "--seeds=1 --epochs=1 --videos=1", catch_exceptions=False
    )
    assert trained == [(False, 14), (True, 14)]
    assert result.stdout.splitlines()[-1] == "| 0 | 25.0% | 50.0% | 0.50 |"
