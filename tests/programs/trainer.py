"""Lightning runs that note every batch. As a program, `trainer.py VIDEO` uses two processes."""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from gpuload import Clip, VideoLoader
from gpuload.nn import RecurrentAttention


class Noting(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = RecurrentAttention(3, glimpse_size=4, scales=2, hidden_size=8)
        self.trained, self.validated = [], []

    def training_step(self, batch):
        video, mask, labels = batch
        self.trained.append([self.current_epoch, batch.indices.tolist(), int(video.sum())])
        return self.model(video, mask).loss(labels, self.trainer.train_dataloader.mean_batch_size)

    def validation_step(self, batch):
        self.validated += batch.indices.tolist()
        self.log("label", batch.labels.float().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def make_loader(video, **options):
    clips = [Clip(video, n / 10, (n + 1 + n % 4) / 10, n % 3) for n in range(11)]
    return VideoLoader(clips, size=32, frame_budget=8, **options)


def fit(video, folder, resume=None, **options):
    callbacks = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
    ]
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=callbacks,
        **options,
    )
    module = Noting()
    training = make_loader(video, shuffle=True, crop="random")
    trainer.fit(module, training, make_loader(video), ckpt_path=resume)
    return trainer, module


if __name__ == "__main__":
    ddp = {"devices": 2, "strategy": "ddp"}
    trainer, whole = fit(sys.argv[1], "whole", **ddp)
    whole.validated.clear()
    trainer.validate(whole, make_loader(sys.argv[1]), verbose=False)
    _, resumed = fit(sys.argv[1], "resumed", "whole/step=3.ckpt", **ddp)
    notes = {"whole": whole.trained, "resumed": resumed.trained, "validated": whole.validated}
    Path(f"{trainer.global_rank}.json").write_text(json.dumps(notes))
