"""Learning the summaries of many videos: from the packs' tables, or else by indexing them."""

from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.index import making
from gpuload.index.checking import versions_of
from gpuload.index.library import Library
from gpuload.index.making import Made
from gpuload.index.names import Name, absolute_name, key_of_name
from gpuload.index.sharing import Sharing, lots_of
from gpuload.index.summary import Summary
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.sources.locations import Location, Url, Video
from gpuload.sources.remote import requests_in_flight
from gpuload.sources.versions import Version


class Found(NamedTuple):
    file: VideoFile
    summary: Summary


Outcome = Found | Exception


class RollCall:
    """``remember`` takes each index that is built, and whether it has been stored."""

    def __init__(
        self,
        library: Library | None,
        videos: Sequence[Video],
        max_frame_pixels: int,
        remember: Callable[[VideoIndex, Summary, bool], None],
    ) -> None:
        self._library, self._videos = library, videos
        self._max_frame_pixels, self._remember = max_frame_pixels, remember
        self._missing: dict[int, Version] = {}
        is_relative = (isinstance(path, Path) and not path.is_absolute() for path, _ in videos)
        self._working_directory = Path.cwd() if any(is_relative) else None

    def outcomes(self, threads: int, timeout_s: float | None) -> Generator[tuple[int, Outcome]]:
        """Yield each video's number and outcome, in no set order."""
        library, videos = self._library, self._videos
        threads = threads_for((video.path for video in videos), threads)
        stored, unstored = array("q"), array("q")
        for number, video in enumerate(videos):
            (stored if library and making.may_be_stored(video) else unstored).append(number)
        with Workers(threads, Watch(timeout_s)) as workers:
            if library:
                yield from self._of_stored(library, stored, workers, timeout_s)
            waits = workers.run_ahead(self._build_unstored, unstored)
            yield from ((number, wait()) for number, wait in zip(unstored, waits, strict=True))

    def _of_stored(
        self, library: Library, numbers: Sequence[int], workers: Workers, timeout_s: float | None
    ) -> Iterator[tuple[int, Outcome]]:
        names = [self._name(number) for number in numbers]
        versions, missing = array("q"), []
        pictures = {
            name for n, name in zip(numbers, names, strict=True) if self._videos[n].frame_rate
        }
        answers = versions_of(names, timeout_s, pictures)
        for place, (number, name, answer) in enumerate(zip(numbers, names, answers, strict=False)):
            if isinstance(answer, Exception):
                versions.extend((0, 0, 0))
                yield number, answer
                continue
            versions.extend(answer)
            if found := self._look(library, number, name, answer):
                yield number, found
            else:
                self._missing[number] = answer
                missing.append(place)
        if library.shelf.used:
            workers.call(library.shelf.note_use)
        if not missing:
            return

        def mark(place: int) -> str:
            return f"{key_of_name(names[place], None)} {versions[3 * place : 3 * place + 3]}"

        sharing = Sharing[Made | Outcome](
            library,
            workers,
            look=lambda place: self._look(library, numbers[place], names[place], None),
            make=lambda place: self._make(library, numbers[place]),
            store=partial(self._store, library),
        )
        for place, result in sharing.results(lots_of(missing, versions[::3], mark)):
            number = numbers[place]
            yield number, self._found(number, result) if isinstance(result, Made) else result

    def _name(self, number: int) -> Name:
        return absolute_name(self._videos[number].path, self._working_directory)

    def _absolute(self, number: int) -> Video:
        path, frame_rate = self._videos[number]
        folder = self._working_directory
        return Video(folder / path if folder and isinstance(path, Path) else path, frame_rate)

    def _look(
        self, library: Library, number: int, name: Name, version: Version | None
    ) -> Found | None:
        (path, rate), version = self._videos[number], version or self._missing[number]
        if (entry := library.find_named(name, rate, version)) is None:
            return None
        summary, is_doubtful = entry.summary, library.is_doubtful(entry, version)
        rest = version.changed_ns, self._working_directory, is_doubtful
        return Found(VideoFile(path, version.fingerprint, summary.stream, rate, *rest), summary)

    def _make(self, library: Library, number: int) -> Made | Exception:
        video, version = self._absolute(number), self._missing[number]
        try:
            return making.make(library, video, version, self._max_frame_pixels)
        except Exception as error:
            return error

    def _store(self, library: Library, results: list[Made | Outcome]) -> bool:
        made = [result for result in results if isinstance(result, Made)]
        is_saved = making.save(library, made)
        for own in made:
            if own.index:
                self._remember(own.index, own.summary, is_saved)
        return is_saved

    def _build_unstored(self, number: int) -> Outcome:
        try:
            index, summary = making.build(self._absolute(number), self._max_frame_pixels)
        except Exception as error:
            return error
        self._remember(index, summary, False)
        return self._found(number, Made(index.fingerprint, summary, index))

    def _found(self, number: int, made: Made) -> Found:
        (path, frame_rate), version = self._absolute(number), self._missing.get(number)
        changed_ns = version.changed_ns if version else None
        file = VideoFile(path, made.fingerprint, made.summary.stream, frame_rate, changed_ns)
        return Found(file, made.summary)


def threads_for(places: Iterable[Location | None], threads: int) -> int:
    """A thread that reads from a URL mostly waits, so there must be many more."""
    is_remote = any(isinstance(place, Url) for place in places)
    return requests_in_flight(max(threads, 1)) if is_remote else max(threads, 1)
