"""Hugging Face's Trainer and Accelerate, with the glue that the manual shows."""

import os
from functools import cache

import torch
from helpers import manual

from gpuload import Clip, VideoLoader

VIEWS = 3


@cache
def glue():
    """The names that the manual's own snippet defines."""
    page = manual.ROOT / "docs/how-to/training.md"
    (code,) = (code for _, _, code in manual.blocks(page) if "class VideoTrainer" in code)
    exec(code, names := {})
    return names


def make_loader(video, count=7, **options):
    clips = [Clip(video, n / 5, n / 5 + 1, n % 3) for n in range(count)]
    options = {"stride": 2, "batch_size": 2, "num_workers": 0} | options
    return VideoLoader(clips, num_frames=4, size=16, dtype=torch.float32, device="cpu", **options)


def make_trainer(video, folder, seen=None, **arguments):
    """Each training batch is noted in `seen`."""
    import transformers

    def as_inputs(batch):
        seen.append((batch.indices.tolist(), batch.boxes.tolist(), batch.video.sum().item()))
        return glue()["as_inputs"](batch)

    config = transformers.VideoMAEConfig(
        **{"image_size": 16, "patch_size": 8, "num_frames": 4, "num_labels": 3},
        **{"hidden_size": 8, "intermediate_size": 8, "hidden_dropout_prob": 0.2},
        **{"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 1.0},
        qkv_bias=False,  # The Trainer saves these under older names, and then cannot load them.
    )
    torch.manual_seed(0)
    random = {"shuffle": True, "crop": "random", "temporal": "random", "transform": as_inputs}
    return glue()["VideoTrainer"](
        transformers.VideoMAEForVideoClassification(config),
        transformers.TrainingArguments(
            folder, use_cpu=True, disable_tqdm=True, num_train_epochs=3, save_steps=1, **arguments
        ),
        train_dataset=make_loader(video, 5, batch_size=1, **random),
        eval_dataset=make_loader(video, views=(1, VIEWS)),
        compute_metrics=glue()["compute_metrics"],
    )


def train(video, folder, resume=None, **arguments):
    """Return the batches that were loaded, their number by the loader's count, and the weights."""
    trainer = make_trainer(video, folder, seen := [], **arguments)
    trainer.train(resume_from_checkpoint=resume and str(resume))
    weights = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
    return seen, trainer.train_dataset.stats().batches, weights.tolist()


def evaluate(video, folder, **arguments):
    """For a set with uneven batches and one with fillers: the accuracy, and each row's logits."""
    trainer, results = make_trainer(video, folder, **arguments), []
    for loader in (trainer.eval_dataset, make_loader(video, 1, views=(1, VIEWS))):
        logits, (_, indices), _ = trainer.predict(loader)
        rows = [logits[indices == n].tolist() for n in range(len(loader.dataset))]
        results.append((trainer.evaluate(loader)["eval_accuracy"], rows))
    return results


def on_one_of_two_ranks(rank, video, folder):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    os.environ |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    ddp = {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}
    return {
        "whole": train(video, folder / "whole", **ddp),
        "resumed": train(video, folder / "resumed", folder / "whole/checkpoint-4", **ddp),
        "evaluated": evaluate(video, folder, **ddp),
    }
