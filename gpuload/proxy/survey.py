"""Finding out which of a set's sources have a good proxy, and which need one."""

from collections.abc import Iterable, Mapping

from gpuload._common.messages import Message
from gpuload._common.workers import call_watched
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, OnError
from gpuload.index import storage
from gpuload.proxy.catalogue import Catalogue, Record
from gpuload.proxy.looking import look_at
from gpuload.proxy.names import may_exist
from gpuload.proxy.stamps import Stamp
from gpuload.proxy.transcode import Recipe


class Survey:
    """Each source, by its name, is in one of ``ready``, ``needed`` and ``errors``.

    The sources are looked at once. They are judged again as other processes add to the catalogue.
    """

    def __init__(
        self, sources: Mapping[str, Clip], catalogue: Catalogue, recipe: Recipe, on_error: OnError
    ) -> None:
        self.sources, self.catalogue, self.recipe = sources, catalogue, recipe
        self.ready: dict[str, Record] = {}
        self.needed: dict[str, Record] = {}
        """What the records will be, but for the proxies' sizes and, where they are new, names."""
        self.errors: dict[str, ClipError] = {}
        self.unreached: set[str] = set()
        """Those of ``errors`` that could not be looked at, as they might be by another rank."""
        self.moved: dict[str, Record] = {}
        """The new records of the sources that the catalogue has under their former paths."""
        self.unreviewed: set[str] = set()
        """Those of ``ready`` that an older index format gave, and whose sources are there."""
        self._settings = int(recipe.short_side), float(recipe.fps)
        self._on_error = on_error
        self._looks = look_at(sources, catalogue, self._has_proxy)
        self._first_records = catalogue.by_source.copy()
        call_watched(lambda: self.judge(sources))

    @property
    def unsettled(self) -> list[str]:
        some = {*self.needed, *self.moved, *self.unreviewed, *self.unreached}
        return [source for source in self.sources if source in some] if some else []

    @property
    def unmeasured(self) -> list[str]:
        """Those of ``ready`` whose sources are there, and have no size in the catalogue."""
        early = (source for source, record in self.ready.items() if record.source_size is None)
        return [
            source
            for source in early
            if isinstance(self._looks[source], Stamp)
            and (record := self.catalogue.by_source.get(source))
            and record.source_size is None
            and record.proxy_bytes == self.ready[source].proxy_bytes
        ]

    def judge(self, sources: Iterable[str]) -> None:
        """Sort these sources by the catalogue as it is now, without asking their storage again."""
        taken: set[str] = set()
        for source in sources:
            self._forget(source)
            if isinstance(look := self._looks[source], Stamp):
                self._judge_present(source, look, taken)
            else:
                self._judge_absent(source, look)

    def settle(self, source: str, outcome: Record | ClipError) -> None:
        self._forget(source)
        if isinstance(outcome, Record):
            self.ready[source] = outcome
        else:
            self.errors[source] = outcome

    def _forget(self, source: str) -> None:
        for group in (self.ready, self.needed, self.errors, self.moved):
            group.pop(source, None)
        self.unreviewed.discard(source)
        self.unreached.discard(source)

    def _has_proxy(self, source: str) -> bool:
        return self._is_usable(self.catalogue.by_source.get(source))

    def _is_usable(self, record: Record | None) -> bool:
        return bool(
            record and record.settings == self._settings and self.catalogue.is_whole(record)
        )

    def _judge_absent(self, source: str, error: ClipError | None) -> None:
        record = self.catalogue.by_source.get(source)
        # A source that is there, and unreadable, may have changed since its proxy was made.
        is_trusted = error is None or record != self._first_records.get(source)
        if record and is_trusted and self._has_proxy(source):
            self.ready[source] = record
            return
        self.unreached.add(source)
        self.errors[source] = error or ClipError(self.sources[source], self._why_needed(record))

    def _judge_present(self, source: str, stamp: Stamp, taken: set[str]) -> None:
        """A source that is known to fail is needed again only if its failure would end the run."""
        record = self.catalogue.by_source.get(source) or self._former(source, stamp, taken)
        if record and record.source != source:
            record = self.moved[source] = record._replace(source=source, stamp=stamp)
        name = record.proxy if record else ""
        wanted = Record(name, source, stamp, *self._settings, None, storage.FORMAT_VERSION)
        failure = self.catalogue.failures.get(source)
        # If it was only glanced at, then any proxy of it has been made since.
        is_same = record and (record.stamp.content == stamp.content or not stamp.ends)
        if record and is_same and self._is_usable(record):
            self.ready[source] = record._replace(stamp=stamp) if stamp.ends else record
            if record.index_format < storage.FORMAT_VERSION:
                self.unreviewed.add(source)
        elif self._on_error == "skip" and failure and failure.holds_for(wanted):
            self.errors[source] = ClipError(self.sources[source], failure.reason)
        else:
            self.needed[source] = wanted

    def _former(self, source: str, stamp: Stamp, taken: set[str]) -> Record | None:
        """A copy whose original is in use, or could be again, gets a proxy of its own."""
        former = self.catalogue.moved(source, stamp)
        if not former or former.source in taken or former.source in self.sources:
            return None
        taken.add(former.source)
        return None if may_exist(former.source) else former

    def _why_needed(self, record: Record | None) -> str:
        if record is None:
            return "no such file, and its proxy has gone to a copy of it. Bring the source back."
        if record.settings == self._settings:
            return f"no such file, and its proxy {record.proxy} is missing or cut short."
        template = (
            "no such file, and its proxy was {made_with}. Give those, or bring the source back."
        )
        return Message(template, made_with=record.made_with)
