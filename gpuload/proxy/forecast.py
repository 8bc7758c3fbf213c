"""Saying how much room the proxies will take, without indexing every source first."""

import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress

from gpuload._common.wording import counted, in_bytes
from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, as_clip_error
from gpuload.index.store import IndexStore
from gpuload.proxy.survey import Survey
from gpuload.sources.locations import Url

_SAMPLE = 16


class Forecast:
    """It rests on a sample of the indexes, or for URLs, on the first proxies that are made."""

    def __init__(self, found: Survey, say: Callable[[str], None]) -> None:
        self._found, self._say = found, say
        self.weights = {
            source: 1 if found.sources[source].frame_rate else max(record.stamp.size, 1)
            for source, record in found.needed.items()
        }
        """Each source's size, where that says how long it is."""
        self._sizes: dict[str, int] | None = None
        """Those of the first proxies, while the forecast waits for them."""

    def announce(self, store: IndexStore, threads: int) -> None:
        clips = self._found.sources
        videos = counted(len(self.weights), "video")
        if any(isinstance(clips[source].path, Url) for source in self.weights):
            self._say(f"Making proxies of {videos}.")  # To index a URL may be to download it.
            self._sizes = {}
            return
        sample = list(self.weights)[:: -(-len(self.weights) // _SAMPLE)]
        recipe, sizes = self._found.recipe, {}
        with store.get_many([video_of(clips[source]) for source in sample], threads) as waits:
            for source, wait in zip(sample, waits, strict=True):
                with suppress(ClipError), as_clip_error(clips[source]):
                    index = wait()
                    sizes[source] = recipe.expected_bytes(index, len(recipe.frames(index)))
        if sizes:
            self._tell(f"Making proxies of {videos}: about", sizes)

    def add(self, source: str, proxy_bytes: int) -> None:
        if self._sizes is not None:
            self._sizes[source] = proxy_bytes
            if len(self._sizes) == _SAMPLE:
                self._tell("The proxies will take about", self._sizes)
                self._sizes = None

    def _tell(self, start: str, sizes: dict[str, int]) -> None:
        share = sum(self.weights[source] for source in sizes) / sum(self.weights.values())
        expected, directory = round(sum(sizes.values()) / share), self._found.catalogue.directory
        self._say(f"{start} {in_bytes(expected)}.")
        if expected > (free := shutil.disk_usage(directory).free):
            warnings.warn(
                f"The proxies will take about {in_bytes(expected)}, and {directory} has "
                f"{in_bytes(free)} free.",
                stacklevel=7,
            )
