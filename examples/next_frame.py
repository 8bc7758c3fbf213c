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
    # In chunks, a video of any length takes the same memory, and none of it is left out.
    pixels = {"size": 64, "dtype": torch.float32, "mean": 0.45, "std": 0.25}
    videos = gpuload.VideoLoader(new, fps=8, chunk_frames=32, batch_size=4, **pixels)
    encoder.to(videos.describe().device)
    STORE.mkdir(exist_ok=True)
    for batch in videos:
        with torch.no_grad():
            encoded = gpuload.nn.map_frames(encoder, batch.video, batch.mask).half().cpu().numpy()
        for row, clip in enumerate(batch.clips):
            if clip is None:  # The row has no video left to play.
                continue
            # A row's chunks gather in a file, which becomes the video's array at the last of them.
            so_far = STORE / f"row-{row}.partial"
            with so_far.open("wb" if batch.first[row] else "ab") as file:
                encoded[row, : batch.lengths[row]].tofile(file)
            if batch.last[row]:
                whole = np.memmap(so_far, np.float16, "r").reshape(-1, encoded.shape[2])
                np.save(STORE / "partial.npy", whole)
                paths[clip.path].parent.mkdir(parents=True, exist_ok=True)
                (STORE / "partial.npy").replace(paths[clip.path])
                so_far.unlink()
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
