"""Encode videos into per-frame features once, and train next-frame prediction on their windows.

python examples/next_frame.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import gpuload

EPOCHS = 20
STORE = Path("features")
"""Delete it when the videos or the encoder change."""

root = Path(sys.argv[1]).expanduser()
clips = gpuload.ClipSet.from_folder(root)
paths = {clip.path: STORE / f"{clip.path.relative_to(root)}.npy" for clip in clips}

# An 8 x 8 thumbnail stands in for your own frozen network, from [N, 3, H, W] to [N, features].
encoder = nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Flatten()).eval()
if new := [video for video, path in paths.items() if not path.exists()]:
    # No frame_budget, which would thin a long video.
    videos = gpuload.VideoLoader(new, fps=8, size=64, dtype=torch.float32, mean=0.45, std=0.25)
    encoder.to(videos.describe().device)
    for batch in videos:
        with torch.no_grad():
            encoded = gpuload.nn.map_frames(encoder, batch.video, batch.mask)
        for index, row, mask in zip(batch.indices, encoded, batch.mask, strict=True):
            path = paths[new[index]]
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(STORE / "partial.npy", row[mask].half().cpu().numpy())
            (STORE / "partial.npy").replace(path)
print(f"Encoded {len(new)} of {len(paths)} videos.")

loader = gpuload.ArrayLoader(
    list(paths.values()), window=16, step=4, dtype=torch.float32, batch_size=32, shuffle=True
)
print(loader.describe())

width = np.load(paths[clips[0].path], mmap_mode="r").shape[1]
cell, head = nn.GRUCell(width, 128), nn.Linear(128, width)
model = nn.ModuleList([cell, head]).to(loader.describe().device)
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
for epoch in range(EPOCHS):
    total, steps = 0.0, 0
    for features, mask, _ in loader:
        states, _ = gpuload.nn.scan(cell, features, mask)
        predicted = features + head(states)
        # Frame t predicts frame t + 1, so a step counts only if the next one is real.
        errors = (predicted[:, :-1] - features[:, 1:]).square().mean(2)
        loss = gpuload.nn.masked_loss(errors, mask[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        real = int(mask[:, 1:].sum())
        total, steps = total + loss.item() * real, steps + real
    print(f"Epoch {epoch}: mean squared error {total / max(steps, 1):.4f}")
