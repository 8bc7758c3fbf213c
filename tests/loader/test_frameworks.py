"""Hugging Face's Trainer, Accelerate, and what the loaders show them of a DataLoader."""

import gc
import weakref

import numpy as np
import pytest
import torch
from helpers.processes import on_ranks
from programs import hugging_face
from programs.hugging_face import make_loader

from gpuload import ArrayLoader
from gpuload.loader.video.pipeline import VideoPipeline
from gpuload.nn import map_frames

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("offline")]


@pytest.fixture(autouse=True)
def _forget_accelerates_state():
    """It is shared by the whole process."""
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def test_the_trainer_resumes_exactly_and_decodes_nothing_twice(barcodes, tmp_path, monkeypatch):
    steps = {"gradient_accumulation_steps": 2}
    batches, _, weights = hugging_face.train(barcodes(), tmp_path / "whole", **steps)
    epochs = [batches[start : start + 5] for start in (0, 5, 10)]
    assert [sorted(n for (n,), _, _ in epoch) for epoch in epochs] == [list(range(5))] * 3
    assert epochs[0] != epochs[1] != epochs[2]

    started, start = [], VideoPipeline._start
    monkeypatch.setattr(VideoPipeline, "_start", lambda *x: started.append(x[1]) or start(*x))
    for step, done in [(1, 2), (3, 5), (5, 9), (7, 12)]:  # An epoch has 5 batches in 3 steps.
        started.clear()
        saved = tmp_path / "whole" / f"checkpoint-{step}"
        resumed = hugging_face.train(barcodes(), tmp_path / "resumed", saved, **steps)
        assert resumed == (batches[done:], 15 - done, weights)
        assert len(started) == 15 - done


def test_the_trainer_on_two_ranks_resumes_and_counts_each_clip_once(barcodes, tmp_path):
    model = hugging_face.make_trainer(barcodes(), tmp_path).model.eval()
    batches = list(make_loader(barcodes(), views=(1, 3)))
    logits = torch.cat([model(batch.video).logits for batch in batches]).unflatten(0, (7, 3))
    right = logits.mean(1).argmax(1) == torch.arange(7) % 3
    assert 0 < right.sum() < 7
    alone = hugging_face.evaluate(barcodes(), tmp_path)

    # A plain fork saves importing transformers again, but cannot follow a use of CUDA.
    method = "forkserver" if torch.cuda.is_available() else "fork"
    ranks = on_ranks(hugging_face.on_one_of_two_ranks, barcodes(), tmp_path, start_method=method)
    assert [own for own in ranks if isinstance(own, Exception)] == []
    for results in [alone, *(own["evaluated"] for own in ranks)]:
        for count, (accuracy, rows) in zip((7, 1), results, strict=True):
            assert accuracy == pytest.approx(right[:count].float().mean())
            torch.testing.assert_close(torch.tensor(rows), logits[:count])
    for start in (0, 3, 6):
        taken = [n for own in ranks for (n,), _, _ in own["whole"][0][start : start + 3]]
        assert sorted(taken) == [-1, 0, 1, 2, 3, 4]
    for own in ranks:
        batches, _, weights = own["whole"]
        assert own["resumed"] == (batches[4:], 5, weights)
        assert weights == ranks[0]["whole"][2]
        assert np.isfinite(weights).all()


def test_accumulation_ends_with_the_epoch(barcodes):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    loader, other = make_loader(barcodes()), make_loader(barcodes(), 1)
    assert accelerator.prepare(loader) is loader
    next(iter(other))  # A loop that has been left, or has ended, has no more say.
    steps = []
    for batch in (batch for _ in range(2) for batch in loader):
        assert len(list(other)) == 1
        with accelerator.accumulate():
            steps.append(accelerator.sync_gradients)
        assert accelerator.gather_for_metrics(batch.indices).equal(batch.indices)
    assert steps == [False, False, True, True] * 2
    assert not accelerator.gradient_state.in_dataloader


def arrays(count):
    return ArrayLoader([np.zeros((1, 1))] * count, num_workers=0)


def takes_a_step(accelerator):
    with accelerator.accumulate():
        return accelerator.sync_gradients


@pytest.mark.parametrize("lengths", [(4, 4), (4, 6), (6, 4)])
def test_zipped_loops_accumulate_as_accelerates_own_do(lengths):
    from accelerate import Accelerator

    def steps(make_first, make_second):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
        loaders = accelerator.prepare(make_first(lengths[0]), make_second(lengths[1]))
        return [takes_a_step(accelerator) for _ in range(2) for _ in zip(*loaders, strict=False)]

    def plain(count):
        return torch.utils.data.DataLoader(range(count))

    expected = steps(plain, plain)
    assert expected[:4] == [False, False, True, lengths[1] == 4]
    assert steps(arrays, arrays) == steps(plain, arrays) == steps(arrays, plain) == expected


@pytest.mark.parametrize("ending", ["break", "close", "collect"])
@pytest.mark.parametrize("length", [1, 2])
def test_a_loop_left_inside_training_has_no_more_say(ending, length):
    from accelerate import Accelerator

    accelerator, steps = Accelerator(cpu=True, gradient_accumulation_steps=3), []
    validation, held = arrays(length), []
    for _ in arrays(4):
        held.append(iter(validation))
        next(held[-1])
        if ending == "break":
            held.clear()
        elif ending == "close":
            validation.close()
        else:
            held.append(held)
            held = []
            gc.collect()
        steps.append(takes_a_step(accelerator))
    assert steps == [False, False, True, True]
    assert not accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize("name", ["batch_sampler", "dataset", "collate_fn", "prefetch_factor"])
def test_a_program_may_set_what_it_could_in_the_first_release(name):
    loader = arrays(2)
    setattr(loader, name, None)
    assert getattr(loader, name) is None
    assert len(list(loader)) == 2


def test_looking_at_a_loader_as_a_dataloader_neither_misleads_nor_keeps_it():
    loader = arrays(2)
    assert (loader.batch_sampler or loader.sampler) is loader
    assert len(loader.dataset) == 2
    reference = weakref.ref(loader)
    del loader
    assert reference() is None


@pytest.mark.parametrize("options", [{}, {"chunk_frames": 1}, {"epoch_size": 8}])
@pytest.mark.parametrize("skipped", [0, 1, 4])
def test_accelerate_skips_the_first_batches_of_one_epoch(skipped, options):
    from accelerate import skip_first_batches

    def new_loader():
        loader = ArrayLoader([np.zeros((2, 1))] * 7, batch_size=2, shuffle=True, **options)
        loader.set_epoch(2)
        return loader

    whole, loader = new_loader(), new_loader()
    expected = [batch.indices.tolist() for batch in [*[*whole][skipped:], *whole]]
    rest = skip_first_batches(loader, skipped)
    assert [batch.indices.tolist() for batch in [*rest, *loader]] == expected
    assert loader.state_dict() == whole.state_dict()
    assert (loader.stats().batches, len(loader.dataset)) == (len(expected), 7)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_overfits_without_rebuilding_the_loader(barcodes):
    import lightning
    from programs import trainer

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    fitting = lightning.Trainer(accelerator="cpu", max_epochs=2, overfit_batches=1, **quiet)
    fitting.fit(module := trainer.Noting(), trainer.make_loader(barcodes()))
    first, second = module.trained
    assert first[1:] == second[1:]


def test_map_frames_keeps_a_model_output():
    from transformers import ResNetConfig, ResNetModel

    model = ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])).eval()
    video = torch.rand(2, 2, 3, 8, 8)
    for mask in (torch.tensor([[True, True], [True, False]]), torch.zeros(2, 2, dtype=torch.bool)):
        found = map_frames(lambda x: model(x, output_hidden_states=True), video, mask)
        direct = model(video.flatten(0, 1), output_hidden_states=True)
        assert type(found) is type(direct)
        assert found.pooler_output is found["pooler_output"] is found[1]
        expected = direct.hidden_states[1].unflatten(0, (2, 2)) * mask[..., None, None, None]
        torch.testing.assert_close(found.hidden_states[1], expected)
