"""What the loaders give for a spread of options, in a form that can be stored and compared.

`stored/released-batches.json` holds these records as the first release made them. A stored loader
state holds no plan, so the draws for a seed may never change. Add cases, but never record an old
one again: in tests/, `python -m helpers.recorded` adds only those that the file lacks.
"""

import hashlib
import json
import warnings

import av
import numpy as np
import torch

from gpuload import ArrayLoader, Clip, VideoLoader
from helpers.paths import CORPUS, STORED

RECORDS = STORED / "released-batches.json"

_FILES = (
    "h264_bpyramid.mp4",
    "h264_rotate90.mp4",
    "hevc_open_gop.mp4",
    "h264_vfr.mp4",
    "h264.ts",
    "xvid_bframes.avi",
    "vp9_no_duration.webm",
)
_SHUFFLED = {"shuffle": True, "seed": 7}
_WINDOWED = {"fps": 12, "max_frames": 5, "temporal": "random"}
VIDEO_CASES = {
    "every frame": {"batch_size": 4},
    "fps and a centre crop": {"fps": 8, "short_side": 64, "size": 48, "batch_size": 5},
    "random crops": {"fps": 6, "size": 40, "crop": "random", "flip": 0.5, "batch_size": 6},
    "resized crops": {"num_frames": 3, "size": (32, 48), "crop": "random_resized", "seed": 3},
    "random parts": {"num_frames": 4, "temporal": "random", "size": 32, "crop": "stretch"},
    "repeated frames": {"fps": 50, "size": 32, "batch_size": 3, "pad_to_multiple_of": 8},
    "random thinning": {**_WINDOWED, "size": 32, "batch_size": 4, **_SHUFFLED},
    "random windows": {**_WINDOWED, "overlong": "crop", "size": 32, "batch_size": 4},
    "a budget": {"fps": 8, "size": 32, "frame_budget": 30},
    "a shuffled budget": {"fps": 8, "size": 32, "frame_budget": 30, **_SHUFFLED},
    "a budget on ranks": {"size": 32, "frame_budget": 90, "rank": 1, "world_size": 3, **_SHUFFLED},
    "dropping the last": {"fps": 4, "batch_size": 5, "drop_last": True, **_SHUFFLED},
    "grouped by length": {"fps": 8, "batch_size": 4, "group_by_length": True, **_SHUFFLED},
    "grouped by aspect": {"fps": 4, "frame_budget": 20, "group_by_aspect": True, **_SHUFFLED},
    "a filler row": {"fps": 2, "size": 32, "rank": 4, "world_size": 5},
    "normalised": {"fps": 4, "size": 32, "dtype": torch.float32, "mean": 0.5, "std": 0.25},
    "skipping": {"fps": 4, "size": 32, "batch_size": 2, "on_error": "skip", **_SHUFFLED},
}
ARRAY_CASES = {
    "whole arrays": {"batch_size": 4},
    "windows": {"window": 8, "step": 3, "batch_size": 16, **_SHUFFLED},
    "aligned windows": {"window": 8, "tail": "align", "batch_size": 8, "drop_last": True},
    "arrays in a budget": {"frame_budget": 100, "pad_to_multiple_of": 4, **_SHUFFLED},
    "arrays on ranks": {"frame_budget": 64, "rank": 2, "world_size": 4, **_SHUFFLED},
    "an array filler": {"rank": 6, "world_size": 7},
}


def video_loader(case, backend):
    clips = []
    for number in range(23):
        start_s = number * 37 % 19 / 10
        end_s = start_s + (number * 11 % 10 + 1) / 10
        label = {"verb": number, "weights": [number / 2, 1.0]}
        clips.append(Clip(CORPUS / _FILES[number % len(_FILES)], start_s, end_s, label))
    if "on_error" in VIDEO_CASES[case]:
        clips[3:3] = [Clip(CORPUS / "broken_text.mp4", label=clips[0].label)] * 3
    return VideoLoader(clips, backend=backend, device="cpu", **VIDEO_CASES[case])


def array_loader(case):
    lengths = [number * 17 % 41 + 1 for number in range(30)]
    arrays = [np.arange(2 * length, dtype=np.float32).reshape(-1, 2) for length in lengths]
    targets = {"odd": [np.arange(length) % 2 for length in lengths]}
    return ArrayLoader(arrays, labels=range(30), targets=targets, device="cpu", **ARRAY_CASES[case])


def record(loader):
    """For two epochs: a digest of each field of the batches, and the state after one batch."""
    digests, states = {}, []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(2):
            for step, batch in enumerate(loader):
                if step == 0:
                    states.append(loader.state_dict())
                for name, value in _fields(batch).items():
                    digests.setdefault(name, hashlib.sha256()).update(_as_bytes(value))
    fields = {name: digest.hexdigest()[:12] for name, digest in digests.items()}
    return fields | {"state": hashlib.sha256(_as_bytes(states)).hexdigest()[:12]}


def _fields(batch):
    names = ["mask", "labels", "lengths", "indices"]
    if not hasattr(batch, "video"):
        return {name: getattr(batch, name) for name in [*names, "features", "targets", "starts"]}
    names += ["video", "sizes", "times_s", "boxes", "flipped"]
    errors = [[error.clip.path.name, error.clip.start_s] for error in batch.errors]
    shape = [str(batch.video.dtype), *batch.video.shape]
    return {name: getattr(batch, name) for name in names} | {"errors": errors, "shape": shape}


def _as_bytes(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{value.shape}".encode() + value.numpy().tobytes()
    if isinstance(value, dict):
        return b"".join(head.encode() + _as_bytes(own) for head, own in value.items())
    return json.dumps(value, sort_keys=True).encode()


def scaler_digest():
    """FFmpeg's scaler rounds differently by version and by CPU. This uses no code of ours."""
    with av.open(str(CORPUS / _FILES[0])) as container:
        frame = next(container.decode(video=0))
    sizes = ((128, 96), (85, 64), (43, 32))
    pictures = [frame.reformat(*size, "rgb24", threads=1).to_ndarray() for size in sizes]
    return hashlib.sha256(b"".join(picture.tobytes() for picture in pictures)).hexdigest()[:12]


def stored():
    return json.loads(RECORDS.read_text()) if RECORDS.exists() else {}


if __name__ == "__main__":
    records = {"scaler": scaler_digest()}
    for name in VIDEO_CASES:
        for backend in ("auto", "pyav"):
            records[f"{name}, {backend}"] = record(video_loader(name, backend))
    records |= {name: record(array_loader(name)) for name in ARRAY_CASES}
    records |= stored()
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in records.items()]
    RECORDS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
