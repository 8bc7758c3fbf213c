"""The ways to read a set of clips, from folders, annotation files and shards."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from gpuload.clips.arguments import place_to_read
from gpuload.clips.clip import Clip
from gpuload.clips.folder import read_folder
from gpuload.clips.readers import Missing, read_file
from gpuload.clips.shards import Shards
from gpuload.clips.webdataset import read_webdataset
from gpuload.labels.classes import Classes, GivenClasses, checked
from gpuload.sources.locations import AnyLocation


class Readers(ABC):
    """These are the constructors of ``ClipSet``."""

    @classmethod
    def from_folder(
        cls,
        root: AnyLocation,
        images: bool = False,
        *,
        classes: GivenClasses | None = None,
        frame_rate: float | None = None,
    ) -> Self:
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
    ) -> Self:
        """Read a dataset's annotation file, a table or list of your own, or what ``save`` wrote.

        Args:
            path: The annotation file.
            root: The folder that holds the videos. By default, the file's own. Either may be a URL,
                or lie in an archive.
            format: Overrides the guess: ``"manifest"``, ``"epic100"``, ``"epic55"``,
                ``"kinetics"``, ``"ucf101"``, ``"hmdb51"``, ``"ssv2"``, ``"charades"``,
                ``"charades_multilabel"``, ``"activitynet"``, ``"videofolder"``, ``"dali"``,
                ``"path_label"``, ``"table"``, ``"epic_rgb_frames"``, ``"rawframes"``,
                ``"rawframes_offset"`` or ``"rawframes_multilabel"``.
            subset: The part to read, such as ``"train"``. It is needed if the file mixes several.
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
    ) -> Self:
        """Read ``csv``, an annotation file of EPIC-Kitchens 100 or 55.

        ``root``, ``classes`` and ``missing`` are as in :meth:`from_file`.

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
    ) -> Self:
        """Read WebDataset shards, one whole-file clip for each sample. Nothing is unpacked.

        Args:
            shards: A pattern such as ``"train-{000..146}.tar"``, a folder, or a list of those.
            label: The field with the class, such as ``"cls"``, or a key in a JSON field, such as
                ``"json.action"``. The other fields that are small texts go into ``meta``.
            video: The field to load, such as ``"left.mp4"``, if a sample has several.
            classes: The training set's ``.classes``, or a list of names, for ids that agree.
        """
        return cls._of(*read_webdataset(shards, label, video, classes))

    @classmethod
    @abstractmethod
    def _of(cls, clips: Iterable[Clip], classes: Classes) -> Self:
        """Make a set without checks, of clips whose labels are known to be of one kind."""
