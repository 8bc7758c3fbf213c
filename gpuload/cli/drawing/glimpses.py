"""A picture of where a model looks."""

import torch
from PIL.Image import Image
from torch import Tensor, nn

from gpuload.batch import Batch
from gpuload.cli.drawing import sheet
from gpuload.labels.classes import Classes
from gpuload.labels.heads import Head, by_head, from_heads
from gpuload.labels.words import in_words

_ROWS = 4


@torch.no_grad()
def draw_glimpses(model: nn.Module, batch: Batch, classes: Classes, glimpse_size: int) -> Image:
    model.eval()
    output = model(batch.video[:_ROWS], batch.mask[:_ROWS], batch.sizes[:_ROWS])
    truths, logits = by_head(batch.labels), by_head(output.logits)

    def words(values: dict[Head, Tensor], row: int) -> str:
        label = from_heads({head: values[head][row].tolist() for head in truths})
        return in_words(label, classes)

    guesses = {
        head: logits[head].argmax(1) if truth.ndim == 1 else (logits[head] > 0).float()
        for head, truth in truths.items()
    }
    captions = [
        (words(truths, row), f"The model says {words(guesses, row)}")
        for row in range(len(output.locations))
    ]
    gaze = sheet.Gaze(output.locations, glimpse_size)
    return sheet.draw_sheet(batch, "Where the model looks", captions, gaze)
