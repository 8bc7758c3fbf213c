"""Something-Something v2. The class is the template without its brackets."""

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, At, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import name_of, whole
from gpuload.labels.classes import Names

_CLASS_FILES = ("something-something-v2-labels.json", "labels.json")


def fits(document: Document) -> bool:
    columns = document.table.columns if document.json else []
    is_labelled = bool({"template", "placeholders"} & set(columns))
    return "id" in columns and (len(columns) == 1 or is_labelled) and not _has_paths(columns)


def read(document: Document) -> Annotations:
    table = document.table
    labelled = any(name in table.columns for name in ("template", "placeholders", "label"))
    table.require("id", *(["template"] if labelled else []))
    names = _class_file(document)
    if labelled and not names and not document.classes:
        raise document.error(f"needs {_CLASS_FILES[0]} beside it, or classes=, for its class ids.")
    return Annotations(table.map(_row), names, search=True)


def _has_paths(columns: list[str]) -> bool:
    return bool(roles.matching(columns, "path"))


def _row(place: Place, cells: Cells) -> Row:
    label = str(cells.get("template") or "").replace("[", "").replace("]", "")
    return Row(place, f"{name_of(cells.get('id'), 'id')}.webm", label=label, meta=cells)


def _class_file(document: Document) -> Names:
    if not (file := document.beside(*_CLASS_FILES)):
        return {}
    ids = file.json_object
    with At(file.path):
        names = {whole(value, f"the id of {name!r}"): name for name, value in ids.items()}
        if not 0 < len(names) == len(ids):
            raise ValueError("must be a JSON object that gives each class an id of its own.")
    return names
