"""Train on class folders within a frame budget. Stop it at any time, and it goes on from there.

python examples/plain_loop.py FOLDER
"""

import sys
from pathlib import Path

import torch

import gpuload

EPOCHS = 2
CHECKPOINT = Path("checkpoint.pt")

clips = gpuload.ClipSet.from_folder(sys.argv[1])
loader = gpuload.VideoLoader(clips, fps=8, size=112, crop="random", frame_budget=256, shuffle=True)
print(loader.describe())

model = gpuload.nn.RecurrentAttention(clips.num_classes).to(loader.describe().device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
parts = {"loader": loader, "model": model, "optimizer": optimizer}
if CHECKPOINT.exists():
    for name, state in torch.load(CHECKPOINT).items():
        parts[name].load_state_dict(state)

for epoch in range(loader.state_dict()["epoch"], EPOCHS):
    loader.set_epoch(epoch)
    for video, mask, labels in loader:
        optimizer.zero_grad()
        model(video, mask).loss(labels, normalizer=loader.mean_batch_size).backward()
        optimizer.step()
        # A real run would do this every few hundred steps.
        torch.save({name: part.state_dict() for name, part in parts.items()}, "partial.pt")
        Path("partial.pt").replace(CHECKPOINT)
print(loader.stats())
