"""Finding the proxies that an earlier gpuload made from a misreading of their sources."""

import warnings
from typing import NamedTuple

from gpuload._common.messages import Message
from gpuload._common.wording import counted, examples
from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, as_clip_error, message_of
from gpuload.index import storage
from gpuload.index.store import IndexStore
from gpuload.proxy.catalogue import Record
from gpuload.proxy.faults import is_the_files_fault
from gpuload.proxy.survey import Survey


class Review(NamedTuple):
    """Both hold records as they are to be, with today's index format."""

    right: list[Record]
    wrong: list[Record]


def review(found: Survey, store: IndexStore, threads: int, *, stacklevel: int) -> Review:
    """Index the sources of ``found.unreviewed``, and move the misread ones to ``found.needed``."""
    result, unread = Review([], []), []
    clips = {source: found.sources[source] for source in sorted(found.unreviewed)}
    found.unreviewed.clear()
    with store.get_many([video_of(clip) for clip in clips.values()], threads) as waits:
        for (source, clip), wait in zip(clips.items(), waits, strict=True):
            try:
                with as_clip_error(clip):
                    index = wait()
                is_wrong = index.misread_by_format_1 or index.damage is not None
            except ClipError as error:
                if not is_the_files_fault(error):  # It is as if the source were absent.
                    unread.append(message_of(error))
                    continue
                is_wrong = True
            record = found.ready.pop(source)._replace(index_format=storage.FORMAT_VERSION)
            if is_wrong:
                found.needed[source] = record._replace(proxy_bytes=None)
                result.wrong.append(found.needed[source])
            else:
                found.ready[source] = record
                result.right.append(record)
    if unread:
        start = (
            f"Using the proxies of {counted(len(unread), 'video')} unchecked, which an earlier "
            "gpuload made and may have got wrong:"
        )
        note = Message.joined(" ", [start, examples(unread, between=" ")])
        warnings.warn(note, stacklevel=stacklevel)
    return result
