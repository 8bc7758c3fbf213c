"""Train a small 3D network on 16 frames that are 4 apart, and test it on 5 x 3 views.

python examples/network_3d.py TRAINING_FOLDER TEST_FOLDER [--size 224] [--epochs 10]
"""

import argparse

import torch
from torch import nn

import gpuload

WINDOWS, CROPS = 5, 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("training_folder")
parser.add_argument("test_folder")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()
size = arguments.size

recipe = {"num_frames": 16, "stride": 4, "fill": "wrap", "size": size, "layout": "BCTHW"}
recipe |= {"dtype": torch.float32, "mean": 0.45, "std": 0.225}
clips = gpuload.ClipSet.from_folder(arguments.training_folder)
training = gpuload.VideoLoader(
    clips,
    **recipe,
    temporal="random",
    short_side=(size * 256 // 224, size * 320 // 224),
    crop="random",
    flip=0.5,
    batch_size=8,
    shuffle=True,
)
test_clips = gpuload.ClipSet.from_folder(arguments.test_folder, classes=clips.classes)
testing = gpuload.VideoLoader(test_clips, **recipe, short_side=size, views=(WINDOWS, CROPS))


def stage(inputs, outputs):
    convolution = nn.Conv3d(inputs, outputs, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.ReLU())


model = nn.Sequential(
    *(stage(3, 16), stage(16, 32), stage(32, 64)),
    *(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(64, clips.num_classes)),
).to(training.describe().device)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

for epoch in range(arguments.epochs):
    total = 0
    for video, _, labels in training:
        loss = nn.functional.cross_entropy(model(video), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
    print(f"Epoch {epoch + 1}: loss {total / len(training):.3f}")

model.eval()
right = 0
with torch.no_grad():
    for video, _, labels in testing:
        # A clip's views are adjacent rows, so one reshape averages their scores.
        scores = model(video).softmax(1).unflatten(0, (-1, WINDOWS * CROPS)).mean(1)
        right += (scores.argmax(1) == labels[:: WINDOWS * CROPS]).sum()
print(f"{right} of {len(test_clips)} test clips are right, from {WINDOWS} x {CROPS} views of each.")
