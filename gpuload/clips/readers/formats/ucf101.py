"""UCF101. Its ids start at 1, and the class is the folder, which a file's name may misspell."""

import re

from gpuload._common.messages import Message
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.values import to_whole
from gpuload.labels.classes import Names

_LIST_NAME = re.compile(r"(train|test)list\d+", re.IGNORECASE)
_VIDEO = re.compile(r"([^/\\]+)[/\\]+v_\w+_g\d+_c\d+\.\w+$")
_CLASS = re.compile(r"^\W*(\d{1,6})\W+(\w+)", re.MULTILINE)


def fits(document: Document) -> bool:
    if not (first := document.first_line) or not _VIDEO.search(first.path):
        return False
    if _LIST_NAME.search(document.path.name):
        return True
    # Other tools list the same videos with ids from 0, which must stay as they are.
    ids = {name: n for n, name in _class_file(document).items()}
    return _folder(first) in ids and first.fields in ([], [str(ids[_folder(first)] + 1)])


def read(document: Document) -> Contents:
    listed = _class_file(document)
    names = dict(listed)

    def annotation(line: Line) -> Annotation:
        name = _folder(line)
        if not name or len(line.fields) > 1:
            raise ValueError("must be like 'Archery/v_Archery_g08_c01.avi 3', or have no id.")
        if not line.fields:
            return Annotation(line.number, line.path, label=name)
        class_id = to_whole(line.fields[0], "the class id") - 1
        if class_id < 0 or (listed or names).setdefault(class_id, name) != name:
            template = (
                "{name} cannot be class {id}, by {where} and counting from 1. "
                "If the ids start at 0, give {format='path_label'}."
            )
            where = "classInd.txt" if listed else "the lines above"
            raise ValueError(Message(template, name=name, id=class_id + 1, where=where))
        return Annotation(line.number, line.path, label=class_id)

    annotations = document.map_lines(annotation)
    if annotations and not names and not document.classes:
        raise document.needs_class_file("classInd.txt")
    return Contents(annotations, names, search=True)


def _folder(line: Line) -> str:
    return ["", *re.split(r"[/\\]+", line.path)][-2]


def _class_file(document: Document) -> Names:
    file = document.class_file("classInd.txt")
    names = {int(n) - 1: name for n, name in _CLASS.findall(file.text)} if file else {}
    if file and -1 in names:
        raise file.error("has a class 0, but UCF101 counts from 1. Use the original file.")
    return names
