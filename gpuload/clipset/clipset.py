"""An immutable sequence of clips whose labels are all of one kind.

It is outside ``clips``, which opens no video, because ``windows`` and ``cache`` do.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Self, overload

from gpuload._common.messages import Message
from gpuload._common.quoting import brief
from gpuload.clips.arguments import place_to_write
from gpuload.clips.clip import Clip, require_one_kind
from gpuload.clips.errors import OnError
from gpuload.clips.manifest import write_manifest
from gpuload.clips.splitting import hold_out
from gpuload.clips.untrimming import Background, untrim
from gpuload.clips.windows import Tail
from gpuload.clipset import editing
from gpuload.clipset.reading import Readers
from gpuload.clipset.summary import summary
from gpuload.clipset.windowing import cut_windows
from gpuload.decode.choices import BackendName
from gpuload.labels.classes import Classes, GivenClasses, checked, count, merged
from gpuload.labels.heads import by_head
from gpuload.labels.values import NO_LABEL
from gpuload.proxy import Recipe, build_cache
from gpuload.sources.folders import AnyPath
from gpuload.sources.locations import AnyLocation, is_location


class ClipSet(Readers, Sequence[Clip]):
    """An immutable sequence of :class:`Clip`, with the names of their classes.

    Most sets come from :meth:`from_folder` or :meth:`from_file`. Indexing a set, and each of its
    methods, keeps all its classes. A label that is a mapping, such as ``{"verb": 3, "noun": 7}``,
    has one head for each name, and each head has its own classes.

    Args:
        clips: The clips, or paths. A path stands for its whole file, with no label.
        classes: Another set's ``classes``, a mapping of ids to names, or a list of names. Every
            label must be among them. With ``None``, the classes are the ids that the labels use.
    """

    def __init__(
        self, clips: Iterable[Clip | AnyLocation], *, classes: GivenClasses | None = None
    ) -> None:
        if isinstance(clips, bytes | Clip) or is_location(clips):
            raise TypeError(
                f"clips must be a sequence of clips or paths, got {brief(clips)}. Put one video "
                "in a list, or use ClipSet.from_folder() or ClipSet.from_file()."
            )
        self._clips = tuple(clip if isinstance(clip, Clip) else Clip(clip) for clip in clips)
        require_one_kind(self._clips)
        if given := checked(classes):
            self._classes = editing.fitted(self._clips, given)
        elif classes is None and isinstance(clips, ClipSet):
            self._classes = clips._classes

    @classmethod
    def _of(cls, clips: Iterable[Clip], classes: Classes) -> Self:
        clipset = cls(())
        clipset._clips, clipset._classes = tuple(clips), classes
        return clipset

    @property
    def classes(self) -> dict[Any, Any]:
        """A dict from class id to name, or one such dict for each head. It may be empty."""
        return {k: dict(v) if isinstance(v, dict) else v for k, v in self._classes.items()}

    @property
    def num_classes(self) -> int | dict[str, int]:
        """The largest class id plus 1, or a dict with that number for each head."""
        counts = {h: count(names) for h, names in by_head(self._classes).items() if h is not None}
        return counts or count(self._classes)

    @cached_property
    def _classes(self) -> Classes:
        return editing.classes_of(self._clips)

    def filter(self, predicate: Callable[[Clip], object]) -> ClipSet:
        """Return the clips for which ``predicate(clip)`` is true."""
        return self._of((clip for clip in self if predicate(clip)), self._classes)

    def map(self, fn: Callable[[Clip], Clip], *, classes: GivenClasses | None = None) -> ClipSet:
        """Return ``fn(clip)`` for each clip, as in ``dataclasses.replace(clip, label=...)``.

        A label, or one head of it, keeps the classes of the one whose ids it has in every clip.
        For ids that have changed, give ``classes``, or else the old names are dropped.
        """
        changed = ClipSet(editing.mapped(self._clips, fn), classes=classes)
        if classes is None:
            changed._classes = editing.inherited(self._clips, self._classes, changed._clips)
        return changed

    def untrimmed(self, background: Background = NO_LABEL) -> ClipSet:
        """Return one clip for each video, whole, with that video's clips as its ``segments``.

        A loader then gives each frame's label as ``batch.targets``. Where segments overlap, the
        one that began last wins, or multi-hot labels are joined. A frame in no segment has
        ``background``, which is a number or one for each head, or else a multi-hot label of zeros.
        """
        return self._of(*untrim(self._clips, self._classes, background))

    def split(self, share: float, *, seed: int = 0) -> tuple[ClipSet, ClipSet]:
        """Return ``(rest, held_out)``, the second with about ``share`` of the clips.

        All the clips of a video are on one side, and each side has a video at least.

        Args:
            share: The share to hold out, between 0 and 1.
            seed: The same seed gives the same split.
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
        backend: BackendName | Sequence[BackendName] = "auto",
        num_workers: int | None = None,
        on_error: OnError = "raise",
    ) -> ClipSet:
        """Return the same clips in small proxies of their videos, which load many times faster.

        Only proxies that are absent or out of date are made, so every run and every rank can
        call this. Ranks that see the same folder share the work, and each gets all the clips.
        A proxy has its source's whole timeline, upright.

        Args:
            directory: The local folder that holds the proxies.
            short_side: The shorter side of a proxy, in pixels. A smaller video keeps its size.
            fps: The frames kept for each second, and so the most that a loader can ask for.
            manifest: The file in ``directory`` that lists these clips, for :meth:`from_file`.
            backend: What decodes the sources. ``"auto"`` is NVDEC where it can run, or else PyAV.
                A GPU passes damage that PyAV would refuse, and the wrong frames stay in the proxy,
                so give ``"pyav"`` for sources that you doubt.
            num_workers: The number of decoding threads. ``None`` shares the cores among the ranks
                that call.
            on_error: For videos that cannot be read: ``"raise"`` one ``ClipError`` once the
                others are done, or ``"skip"`` their clips with one warning.
        """
        cached = build_cache(
            self._clips,
            self._classes,
            place_to_write("directory", directory),
            Recipe(short_side, fps),
            manifest=manifest,
            backend=backend,
            num_workers=num_workers,
            on_error=on_error,
        )
        return self._of(cached, self._classes)

    def save(self, path: AnyPath) -> None:
        """Write the set to ``path`` as a JSON manifest, which :meth:`from_file` reads.

        The videos' paths are written relative to the manifest.
        """
        write_manifest(place_to_write("path", path), self._clips, self._classes)

    def __add__(self, other: ClipSet) -> ClipSet:
        """Return the clips of both sets, as ``a + b``. It raises if their classes disagree."""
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
        """Return the number of clips."""
        return len(self._clips)

    def __iter__(self) -> Iterator[Clip]:
        """Yield the clips in order."""
        return iter(self._clips)

    @overload
    def __getitem__(self, item: int) -> Clip: ...
    @overload
    def __getitem__(self, item: slice | Iterable[Any]) -> ClipSet: ...
    def __getitem__(self, item: Any) -> Clip | ClipSet:
        """Return one clip, or a new set for a slice, a list of positions or a mask of bools."""
        if isinstance(item, slice):
            return self._of(self._clips[item], self._classes)
        if type(item) is int or editing.is_one_position(item):
            return self._clips[operator.index(item)]
        positions = editing.positions_of(item, len(self))
        return self._of((self._clips[position] for position in positions), self._classes)

    def __repr__(self) -> str:
        return f"ClipSet({summary(self._clips, self.num_classes if self._classes else None)})"
