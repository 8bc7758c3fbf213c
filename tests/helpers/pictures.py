"""Folders of numbered pictures, each of which shows its frame's number."""

import io
from functools import cache

from PIL import Image

from gpuload import VideoLoader
from helpers import barcode


@cache
def picture(frame, format="JPEG", size=(64, 96), mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(barcode.draw(frame, *size)).convert(mode).save(file, format, **options)
    return file.getvalue()


def pictures(count, name="{}.jpg", first=1, **options):
    """Names and bytes, in an order that is neither that of the numbers nor that of the names."""
    frames = sorted(range(count), key=lambda frame: frame * 7 % 11)
    return {name.format(first + frame): picture(frame, **options) for frame in frames}


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def shown(loader):
    """For each row of an epoch, the numbers that its frames show."""
    return [
        [barcode.read_index(frame.permute(1, 2, 0).cpu()) for frame in video[mask]]
        for batch in loader
        for video, mask in zip(batch.video, batch.mask, strict=True)
    ]


def load(clips, **options):
    with VideoLoader(clips, **options) as loader:
        return shown(loader)
