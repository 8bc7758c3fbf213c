"""Under ``torchrun``: each rank loads its share with NVDEC, and NCCL adds up what they got."""

import os

import torch
from card_setting import footage
from torch import distributed

from gpuload import Clip, VideoLoader


def main() -> None:
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    clips = [Clip(footage("bikes.mp4"), n / 4, n / 4 + 0.2, n) for n in range(32)]
    loader = VideoLoader(clips, size=64, batch_size=2, shuffle=True, backend="nvdec")
    seen = torch.zeros(len(clips), dtype=torch.int64, device=loader.describe().device)
    for _, mask, labels in loader:
        step = torch.bincount(labels[mask[:, 0]], minlength=len(clips))
        distributed.all_reduce(step)  # It runs while the next batches are decoded.
        seen += step
    if seen.tolist() != [1] * len(clips):
        raise SystemExit(f"The ranks did not get each clip once: {seen.tolist()}")
    if distributed.get_rank() == 0:
        backend, ranks = distributed.get_backend(), distributed.get_world_size()
        print(f"With {backend} and a world size of {ranks}, each clip came once.")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
