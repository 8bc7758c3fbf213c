"""Train with Lightning, which shares out the clips and saves the loader's place by itself.

python examples/lightning_fit.py TRAINING_FOLDER VALIDATION_FOLDER
"""

import sys
from functools import partial

import lightning
import torch

import gpuload


class Classifier(lightning.LightningModule):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.model = gpuload.nn.RecurrentAttention(num_classes)

    def training_step(self, batch: gpuload.Batch) -> torch.Tensor:
        output = self.model(batch.video, batch.mask)
        return output.loss(batch.labels, self.trainer.train_dataloader.mean_batch_size)

    def validation_step(self, batch: gpuload.Batch) -> None:
        right = self.model(batch.video, batch.mask).logits.argmax(1) == batch.labels
        rows = int(batch.mask.any(1).sum())  # 0 for a filler row.
        self.log("accuracy", right.float().mean(), batch_size=rows, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


if __name__ == "__main__":
    training, validation = map(gpuload.ClipSet.from_folder, sys.argv[1:3])
    loader = partial(gpuload.VideoLoader, fps=8, size=112, frame_budget=256)
    trainer = lightning.Trainer(max_epochs=2, logger=False)
    trainer.fit(
        Classifier(training.num_classes), loader(training, shuffle=True), loader(validation)
    )
    print(f"accuracy {trainer.callback_metrics['accuracy']:.0%}")
