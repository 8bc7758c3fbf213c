"""A picture of where a model looks."""

import torch
from PIL.Image import Image
from torch import Tensor, nn

from gpuload.batch import Batch
from gpuload.cli import labels
from gpuload.cli.drawing import sheet

_ROWS = 4


@torch.no_grad()
def draw_glimpses(
    model: nn.Module, batch: Batch, names: dict[str, dict[int, str]], glimpse_size: int
) -> Image:
    model.eval()
    output = model(batch.video[:_ROWS], batch.mask[:_ROWS], batch.sizes[:_ROWS])
    truths, logits = labels.by_head(batch.labels), labels.by_head(output.logits)

    def words(values: dict[str, Tensor], row: int) -> str:
        label = {head: values[head][row].tolist() for head in truths}
        is_mapping = isinstance(batch.labels, dict)
        return labels.in_words(label if is_mapping else label[labels.ONLY_HEAD], names)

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
