"""Something-Something v2. The class is the template without its brackets."""

from gpuload._common.quoting import brief
from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Locator, Place
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import to_video_name, to_whole
from gpuload.labels.classes import Names

_CLASS_FILES = ("something-something-v2-labels.json", "labels.json")


def fits(document: Document) -> bool:
    columns = document.table.columns if document.json else []
    is_labelled = bool({"template", "placeholders"} & set(columns))
    has_paths = bool(roles.matching(columns, "path"))
    return "id" in columns and (len(columns) == 1 or is_labelled) and not has_paths


def read(document: Document) -> Contents:
    table = document.table
    labelled = any(name in table.columns for name in ("template", "placeholders", "label"))
    table.require("id", *(["template"] if labelled else []))
    names = _class_file(document)
    if labelled and not names and not document.classes:
        raise document.needs_class_file(_CLASS_FILES[0])
    return Contents(table.map(_annotation), names, search=True)


def _annotation(place: Place, cells: Cells) -> Annotation:
    label = str(cells.get("template") or "").replace("[", "").replace("]", "")
    name = to_video_name(cells.get("id"), "id")
    return Annotation(place, f"{name}.webm", label=label, meta=cells)


def _class_file(document: Document) -> Names:
    if not (file := document.class_file(*_CLASS_FILES)):
        return {}
    ids = file.json_object
    with Locator(file.path):
        names = {to_whole(value, f"the id of {brief(name)}"): name for name, value in ids.items()}
        if not 0 < len(names) == len(ids):
            raise ValueError("must be a JSON object that gives each class an id of its own.")
    return names
