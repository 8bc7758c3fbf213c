"""Running the model on a loader's batches, whether they hold whole clips or chunks."""

from torch import Tensor, nn

from gpuload.batch import Batch
from gpuload.nn.output import AttentionOutput


class Player:
    """Give it an epoch's batches in order, and it carries each row's state to the next."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self.state: Tensor | None = None
        """It is ``None`` while no row is in the middle of a clip."""

    def __call__(self, batch: Batch) -> AttentionOutput:
        carried = {} if self.state is None else {"state": self.state, "first": batch.first}
        output: AttentionOutput = self._model(batch.video, batch.mask, batch.sizes, **carried)
        self.state = output.state if (batch.mask.any(1) & ~batch.last).any() else None
        return output
