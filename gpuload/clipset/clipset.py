"""An immutable sequence of clips whose labels are all of one kind.

It is outside ``clips``, which opens no video, because ``windows`` and ``cache`` do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, overload

from gpuload._common.messages import Message
from gpuload._common.quoting import brief
from gpuload._common.wording import counted
from gpuload.clips.arguments import place_to_read, place_to_write
from gpuload.clips.clip import Clip, require_one_kind
from gpuload.clips.errors import OnError
from gpuload.clips.folder import read_folder
from gpuload.clips.manifest import write_manifest
from gpuload.clips.readers import Missing, read_file
from gpuload.clips.shards import Shards
from gpuload.clips.splitting import hold_out
from gpuload.clips.webdataset import read_webdataset
from gpuload.clips.windows import Tail
from gpuload.clipset.windowing import cut_windows
from gpuload.labels.classes import Classes, GivenClasses, checked, count, merged, of_labels
from gpuload.labels.heads import by_head
from gpuload.labels.values import kind_of
from gpuload.proxy import Recipe, build_cache
from gpuload.sources.folders import AnyPath
from gpuload.sources.locations import AnyLocation, is_location


class ClipSet(Sequence[Clip]):
    """An immutable sequence of :class:`Clip`. A path stands for its whole file, unlabelled.

    Slices, :meth:`filter`, :meth:`split` and :meth:`windows` keep all the classes. ``a + b``
    joins two sets, and raises if their classes disagree.
    """

    def __init__(self, clips: Iterable[Clip | AnyLocation]) -> None:
        if isinstance(clips, bytes | Clip) or is_location(clips):
            raise TypeError(
                f"clips must be a sequence of clips or paths, got {brief(clips)}. Put one video "
                "in a list, or use ClipSet.from_folder() or ClipSet.from_file()."
            )
        self._clips = tuple(clip if isinstance(clip, Clip) else Clip(clip) for clip in clips)
        require_one_kind(self._clips)
        if isinstance(clips, ClipSet):
            self._classes = clips._classes

    @classmethod
    def from_folder(
        cls,
        root: AnyLocation,
        images: bool = False,
        *,
        classes: GivenClasses | None = None,
        frame_rate: float | None = None,
    ) -> ClipSet:
        """Read ``root/class name/video.mp4``, at any depth, one whole-file clip for each video.

        Ids follow the sorted folder names, unless all the names are numbers, which are then the
        ids, or ``classes`` gives them. Videos that lie directly in ``root`` give unlabelled clips.
        With ``images``, still pictures count too. With a ``frame_rate``, each folder of numbered
        pictures is a video, and nothing else is.
        """
        return cls._of(
            *read_folder(place_to_read("root", root), images, checked(classes), frame_rate)
        )

    @classmethod
    def from_file(
        cls,
        path: AnyLocation,
        *,
        root: AnyLocation | None = None,
        format: str | None = None,
        subset: str | None = None,
        columns: Mapping[str, str | Sequence[str] | None] | None = None,
        classes: GivenClasses | None = None,
        missing: Missing = "raise",
        encoding: str | None = None,
        allow_urls: bool = False,
        frame_rate: float | None = None,
    ) -> ClipSet:
        """Read a dataset's annotation file, a table or list of your own, or what ``save`` wrote.

        Args:
            root: The folder that holds the videos. By default, the file's own. Either may be a URL,
                or lie in an archive.
            format: Overrides the guess: ``"manifest"``, ``"epic100"``, ``"epic55"``,
                ``"kinetics"``, ``"ucf101"``, ``"hmdb51"``, ``"ssv2"``, ``"charades"``,
                ``"charades_multilabel"``, ``"activitynet"``, ``"videofolder"``, ``"dali"``,
                ``"path_label"``, ``"table"``, ``"epic_rgb_frames"``, ``"rawframes"``,
                ``"rawframes_offset"`` or ``"rawframes_multilabel"``.
            subset: Such as ``"train"``. Needed if the file mixes several.
            columns: Which of a table's columns are the ``"path"``, ``"start"``, ``"end"`` or
                ``"duration"``, ``"label"`` and ``"subset"``. ``None`` means that there is none,
                and a list of label columns gives one head for each.
            classes: The training set's ``.classes``, or a list of names, for ids that agree.
            missing: For videos that are not there: ``"raise"`` one ``FileNotFoundError``,
                ``"skip"`` their clips with one warning, or ``"keep"`` them.
            encoding: Overrides the guess, as in ``"cp1250"``. The guess is one of UTF-8, UTF-16,
                UTF-32, Windows-1252, Windows-1251, Shift-JIS and GBK.
            allow_urls: Take any URL that the file names. Otherwise a URL must lie under ``root``.
            frame_rate: Each video is a folder or archive of numbered pictures, at this rate.
        """
        options = (root, format, subset, columns, classes, missing, encoding)
        return cls._of(*read_file(path, *options, allow_urls=allow_urls, frame_rate=frame_rate))

    @classmethod
    def from_epic(
        cls,
        csv: AnyLocation,
        *,
        root: AnyLocation | None = None,
        classes: GivenClasses | None = None,
        missing: Missing = "raise",
        rgb_frames: bool = False,
    ) -> ClipSet:
        """Read EPIC-Kitchens 100 or 55, with these options as in :meth:`from_file`.

        Labels are ``{"verb": id, "noun": id}``, or ``None`` in a test file. The other columns are
        in each clip's ``meta``. With ``rgb_frames``, the clips are in the dataset's JPEG frames, as
        tars or unpacked, and not in its videos.
        """
        format = "epic_rgb_frames" if rgb_frames else "epic100"
        return cls._of(*read_file(csv, root, format, classes=classes, missing=missing))

    @classmethod
    def from_webdataset(
        cls,
        shards: Shards,
        label: str | None = None,
        *,
        video: str | None = None,
        classes: GivenClasses | None = None,
    ) -> ClipSet:
        """Read WebDataset shards, one whole-file clip for each sample. Nothing is unpacked.

        Args:
            shards: A pattern such as ``"train-{000..146}.tar"``, a folder, or a list of those.
            label: The field with the class, such as ``"cls"``, or a key in a JSON field, such as
                ``"json.action"``. The other fields that are small texts go into ``meta``.
            video: The field to load, such as ``"left.mp4"``. Needed if a sample has several.
            classes: As in :meth:`from_file`.
        """
        return cls._of(*read_webdataset(shards, label, video, classes))

    @classmethod
    def _of(cls, clips: Iterable[Clip], classes: Classes) -> ClipSet:
        """Make a set without checks, of clips whose labels are known to be of one kind."""
        clipset = cls(())
        clipset._clips, clipset._classes = tuple(clips), classes
        return clipset

    @property
    def classes(self) -> dict[Any, Any]:
        """Class id to name, for each head if labels are mappings. Empty if there are none."""
        return {k: dict(v) if isinstance(v, dict) else v for k, v in self._classes.items()}

    @property
    def num_classes(self) -> int | dict[str, int]:
        """The largest class id + 1, for each head if labels are mappings."""
        counts = {h: count(names) for h, names in by_head(self._classes).items() if h is not None}
        return counts or count(self._classes)

    @cached_property
    def _classes(self) -> Classes:
        return of_labels([clip.label for clip in self._clips])

    def filter(self, predicate: Callable[[Clip], object]) -> ClipSet:
        """Return the clips for which ``predicate(clip)`` is true."""
        return self._of((clip for clip in self if predicate(clip)), self._classes)

    def split(self, share: float, *, seed: int = 0) -> tuple[ClipSet, ClipSet]:
        """Return ``(rest, held_out)``, the second with about ``share`` of the clips.

        All the clips of a video are on one side, and each side has a video at least.
        """
        held = hold_out(self._clips, share, seed)
        rest = self._of(compress(self, (not flag for flag in held)), self._classes)
        return rest, self._of(compress(self, held), self._classes)

    def windows(
        self, *, length_s: float, step_s: float | None = None, tail: Tail = "keep"
    ) -> ClipSet:
        """Cut each clip into windows that start every ``step_s``, by default ``length_s``.

        What the last whole window leaves uncovered gets a shorter window at the next step
        (``tail="keep"``), a whole one that ends with the clip (``"align"``) or none (``"drop"``).
        A window has its clip's label and meta, and that clip's position as ``meta["window_of"]``.
        Videos are indexed for their lengths, and nothing is decoded or copied.
        """
        step_s = length_s if step_s is None else step_s
        return self._of(cut_windows(self._clips, length_s, step_s, tail), self._classes)

    def cache(
        self,
        directory: AnyPath,
        *,
        short_side: int = 256,
        fps: float = 8,
        manifest: str = "clips.json",
        num_workers: int | None = None,
        on_error: OnError = "raise",
    ) -> ClipSet:
        """Return the same clips in small proxies of their videos, which load many times faster.

        Only proxies that are absent or out of date are made, so every run and every rank can
        call this. Ranks that see the same folder share the work, and each gets all the clips.
        A proxy has its source's whole timeline, upright.

        Args:
            short_side: Of a proxy, in pixels. A smaller video keeps its size.
            fps: The frames kept for each second, and so the most that a loader can ask for.
            manifest: The file in ``directory`` that lists these clips, for :meth:`from_file`.
            num_workers: Decoding threads. ``None`` shares the cores among the ranks that call.
            on_error: For videos that cannot be read: ``"raise"`` one ``ClipError`` once the
                others are done, or ``"skip"`` their clips with one warning.
        """
        cached = build_cache(
            self._clips,
            self._classes,
            place_to_write("directory", directory),
            Recipe(short_side, fps),
            manifest=manifest,
            num_workers=num_workers,
            on_error=on_error,
        )
        return self._of(cached, self._classes)

    def save(self, path: AnyPath) -> None:
        """Write a JSON manifest for :meth:`from_file`, with paths relative to it."""
        write_manifest(place_to_write("path", path), self._clips, self._classes)

    def __add__(self, other: ClipSet) -> ClipSet:
        if not isinstance(other, ClipSet):
            return NotImplemented
        clips = self._clips + other._clips
        require_one_kind(clips)
        try:
            return self._of(clips, merged(self._classes, other._classes))
        except ValueError as error:
            template = "The two sets' classes disagree: {how}. Read both with the same {classes=}."
            raise ValueError(Message(template, how=error)) from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ClipSet):
            return NotImplemented
        return (self._clips, self._classes) == (other._clips, other._classes)

    def __hash__(self) -> int:
        return hash(self._clips)

    def __len__(self) -> int:
        return len(self._clips)

    def __iter__(self) -> Iterator[Clip]:
        return iter(self._clips)

    @overload
    def __getitem__(self, item: int) -> Clip: ...
    @overload
    def __getitem__(self, item: slice) -> ClipSet: ...
    def __getitem__(self, item: int | slice) -> Clip | ClipSet:
        if isinstance(item, slice):
            return self._of(self._clips[item], self._classes)
        return self._clips[item]

    def __repr__(self) -> str:
        parts = [counted(len(self), "clip"), counted(len({clip.path for clip in self}), "file")]
        if self and all(clip.end_s for clip in self):
            lengths_s = [(clip.end_s or 0) - clip.start_s for clip in self]
            extremes = dict.fromkeys(f"{round(x, 3):g}" for x in (min(lengths_s), max(lengths_s)))
            parts.append(f"{' to '.join(extremes)} s each")
        if self and (self[0].label is None or not self._classes):
            parts.append(
                "unlabelled" if self[0].label is None else f"labels of {kind_of(self[0].label)}"
            )
        if self._classes:
            parts.append(f"num_classes={self.num_classes}")
        return f"ClipSet({', '.join(parts)})"
