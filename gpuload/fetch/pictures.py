"""Reading the wanted pictures of a folder, each of which is one packet."""

import numpy as np

from gpuload.fetch.blocks import Block
from gpuload.index.pictures import naming_picture
from gpuload.index.types import PictureNames, VideoIndex
from gpuload.sources.files import open_source


class PictureReader:
    def __init__(self, index: VideoIndex, names: PictureNames) -> None:
        self._folder, self._names = index.path, names

    def read(self, first: int, stop: int) -> list[Block]:
        return [self._read(self._names.name(frame)) for frame in range(first, stop)]

    def _read(self, name: str) -> Block:
        with naming_picture(name), open_source(self._folder / name) as file:
            data = file.read()
        return Block(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)]))
