"""Train on several GPUs, or CPU processes, and count every clip exactly once in the evaluation.

torchrun --standalone --nproc-per-node 2 examples/torchrun_ddp.py FOLDER
"""

import os
import sys

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

import gpuload

if torch.cuda.is_available():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")

clips = gpuload.ClipSet.from_folder(sys.argv[1])
loader = gpuload.VideoLoader(clips, fps=8, size=112, frame_budget=256, shuffle=True)
device = loader.describe().device
model = DistributedDataParallel(gpuload.nn.RecurrentAttention(clips.num_classes).to(device))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

for epoch in range(2):
    loader.set_epoch(epoch)
    for video, mask, labels in loader:
        optimizer.zero_grad()
        model(video, mask).loss(labels, normalizer=loader.mean_batch_size).backward()
        optimizer.step()

model.eval()
counts = torch.zeros(2, dtype=torch.int64, device=device)
with torch.no_grad():
    for video, mask, labels in gpuload.VideoLoader(clips, fps=8, size=112, frame_budget=256):
        right = model(video, mask).logits.argmax(1) == labels
        counts += torch.stack([right.sum(), mask.any(1).sum()])  # A filler row has no real frame.
distributed.all_reduce(counts)
if distributed.get_rank() == 0:
    print(f"{counts[0]} of {counts[1]} training clips are classified rightly")
distributed.destroy_process_group()
