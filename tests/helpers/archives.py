"""Making archives out of names and bytes."""

import io
import tarfile
import zipfile

from gpuload.sources.archives import archive, finding, inflating
from gpuload.sources.files import open_source
from gpuload.sources.folders import is_folder, scan

KINDS = ("tar", "stored.zip", "deflated.zip")


def write_tar(path, members, form=tarfile.GNU_FORMAT):
    """`members` are pairs, or a mapping, of a name and its bytes or the fields of its header."""
    with tarfile.open(path, "w", format=form) as archive:
        for name, value in members.items() if isinstance(members, dict) else members:
            info, data = tarfile.TarInfo(name), value if isinstance(value, bytes) else b""
            info.size = len(data)
            for field, setting in value.items() if isinstance(value, dict) else ():
                setattr(info, field, setting)
            archive.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, data)
    return path


def write_archive(path, members):
    """The path ends with one of `KINDS`."""
    if path.name.endswith("tar"):
        return write_tar(path, members)
    is_deflated = path.name.endswith("deflated.zip")
    return write_zip(path, members, zipfile.ZIP_DEFLATED if is_deflated else zipfile.ZIP_STORED)


def forget_archives():
    """Leave only what is on disk, as for a new process."""
    of_members = (inflating._blocks, inflating._marks, inflating._checked)
    for memory in (archive.known, finding._answers, *of_members):
        memory.clear()


def read(path):
    with open_source(path) as file:
        return file.read()


def tree(folder):
    """The bytes of each file under a folder, by its path from there."""
    found = {}
    for entry in scan(folder):
        if is_folder(entry):
            inner = tree(folder / entry.name)
            found |= {f"{entry.name}/{name}": data for name, data in inner.items()}
        else:
            found[entry.name] = read(folder / entry.name)
    return found
