"""Run by test_distributed.py under torchrun: `ranks.py MODE VIDEO`. Saves `RANK.pt` here."""

import os
import sys

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from gpuload import Clip, VideoLoader
from gpuload.nn import RecurrentAttention

LENGTHS = [1, 9, 3, 12, 2, 7, 3]


def make_loader(video, lengths=LENGTHS):
    clips = [Clip(video, n / 10, (n + length) / 10, n % 3) for n, length in enumerate(lengths)]
    return VideoLoader(clips, size=32, frame_budget=12, shuffle=True, device="cpu")


def make_model():
    torch.manual_seed(0)
    return RecurrentAttention(3, glimpse_size=4, scales=2, hidden_size=8).double().eval()


def epoch_gradients(model, loader, backward=torch.Tensor.backward):
    """Of the mean of the steps' losses, which is the mean loss over all the clips."""
    model.zero_grad()
    indices = []
    for batch in loader:
        loss = model(batch.video, batch.mask).loss(batch.labels, loader.mean_batch_size)
        backward(loss / len(loader))
        indices.append(batch.indices.tolist())
    return {"indices": indices, "gradients": [p.grad.clone() for p in model.parameters()]}


def main(mode, video):
    loader, lone, too_early = make_loader(video), make_loader(video, [2]), make_loader(video)
    len(too_early)
    if mode == "accelerate":
        from accelerate import Accelerator

        accelerator = Accelerator(cpu=True)
        model, loader, lone = accelerator.prepare(make_model(), loader, lone)
        backward = accelerator.backward
    else:
        distributed.init_process_group("gloo")
        model, backward = DistributedDataParallel(make_model()), torch.Tensor.backward
    results = {
        "all": epoch_gradients(model, loader, backward),
        "lone": epoch_gradients(model, lone, backward),
    }
    try:
        iter(too_early)
    except RuntimeError as error:
        results["too early"] = str(error)
    torch.save(results, f"{os.environ['RANK']}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
