"""The DALI graph and its inputs."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BadVideoError
from gpuload.decode import mp4
from gpuload.decode.dali.color import Correction
from gpuload.decode.dali.workarounds import uncropped, uncropped_run
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.fetch.types import DecodeTask
from gpuload.index.settings import changes_settings

Inputs = dict[str, NDArray[Any]]


def build_pipeline(
    decoder: Literal["mixed", "cpu"], *, device_id: int | None, max_samples: int, threads: int
) -> Any:
    """Define the graph. It outputs padded ``FCHW`` clips, and each one's decoded shape and drift.

    The GPU's decoder numbers frames by counting them, and does not report one that it loses. So
    each cut ends with its first picture again, and the drift is how far the two come out apart.
    """
    from nvidia.dali import Pipeline, fn, math, types

    def source(name: str, dtype: Any, ndim: int) -> Any:
        return fn.external_source(name=name, dtype=dtype, ndim=ndim)

    pipeline = Pipeline(
        batch_size=max_samples,
        num_threads=threads,
        device_id=device_id,
        prefetch_queue_depth=1,  # Inputs are given to run().
        exec_dynamic=True,  # Outputs belong to whoever takes them, so torch needs no copy.
    )
    with pipeline:
        decoded = fn.decoders.video(
            source("encoded", types.UINT8, 1),
            frames=source("frames", types.INT32, 1),
            device=decoder,
            pad_mode="none",  # The default gives black frames for numbers past the end.
            affine=False,
        )
        # The resize reads around its region, and must not reach the padding that H.264 now shows.
        video = fn.slice(decoded, start=[0, 0], shape=source("shown", types.INT32, 1), axes=[1, 2])
        video = fn.resize(
            video,
            roi_start=source("roi_start", types.FLOAT, 1),
            roi_end=source("roi_end", types.FLOAT, 1),
            size=source("size", types.FLOAT, 1),
            interp_type=types.INTERP_LINEAR,
            antialias=True,
        )
        drift = fn.reductions.max(math.abs(fn.cast(video[0], dtype=types.INT32) - video[-1]))
        video = fn.coord_transform(video, MT=source("color", types.FLOAT, 2), dtype=types.UINT8)
        # Asking the decoder for a frame twice would make it start again.
        video = fn.sequence_rearrange(video, new_order=source("repeats", types.INT32, 1))
        video = fn.transpose(video, perm=[0, 3, 1, 2])
        pipeline.set_outputs(fn.pad(video, fill_value=0), decoded.shape(), drift.cpu())
    return pipeline


def release_unused_memory() -> None:
    """DALI's pool would otherwise keep the most that it has ever held."""
    from nvidia.dali import backend

    backend.ReleaseUnusedMemory()


def sample_inputs(task: DecodeTask, color: Correction) -> Inputs:
    """Return one task's value for each of the graph's sources."""
    (group,), stream = ScaledTogether.among(task.cut.parts), task.cut.file.stream
    part = group.whole
    runs = [run.whole() for run in task.runs]
    if any(changes_settings(stream, run.packets[n]) for run in runs for n in run.set_ups):
        # The GPU's decoder is set up once for a sample, and would give wrong pixels.
        raise BadVideoError("its size or settings change part way, which DALI cannot follow.")
    stated = replace(uncropped(stream), full_range=stream.full_range or color.claims_full_range)
    runs = [uncropped_run(stream, run) for run in runs]
    crop, movie = part.crop, mp4.wrap(stated, runs, bookend=True)
    frames = np.union1d(movie.wanted, [0, len(movie.packets) - 1])
    wanted = frames.searchsorted(movie.wanted)
    # A region that starts after it ends is flipped.
    y = crop.y.in_source(stream.height)[:: -1 if crop.flip_y else 1]
    x = crop.x.in_source(stream.width)[:: -1 if crop.flip_x else 1]
    return {
        "encoded": movie.data,
        "frames": frames.astype(np.int32),
        "shown": np.array([stream.height, stream.width], np.int32),
        "roi_start": np.array([y[0], x[0]], np.float32),
        "roi_end": np.array([y[1], x[1]], np.float32),
        "size": np.array([crop.y.length, crop.x.length], np.float32),
        "color": color.matrix,
        "repeats": wanted[part.frames.searchsorted(part.slots)].astype(np.int32),
    }
