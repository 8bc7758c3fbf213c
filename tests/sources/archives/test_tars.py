"""Tars in each of their forms, and broken ones."""

import bz2
import gzip
import lzma
import os
import tarfile

import pytest
from helpers.archives import read, tree, write_tar, write_zip

from gpuload import ClipError, ClipSet, VideoLoader
from gpuload._common.errors import BadVideoError
from gpuload.sources import folders
from gpuload.sources.files import version_of

THREE = {"a.mp4": b"a" * 700, "b.mp4": b"b" * 512, "c.mp4": b"c"}


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_foreign_names(form, tmp_path):
    names = [
        "f" * 120 + "/" + "n" * 99,
        "vidéo/動画.mp4",
        os.fsdecode(b"caf\xe9.mp4"),
        "BZh a\n.mp4",
    ]
    if form != tarfile.USTAR_FORMAT:
        names.append("/".join(["d" * 200] * 4))
    members = {name: os.fsencode(name) for name in reversed(names)}
    assert tree(write_tar(tmp_path / "a.tar", members, form)) == members


def test_names_that_sort_around_a_slash_on_many_pages(tmp_path):
    ends = ("/x", ".mp4", "-1/x", "0", "0.d/y/z")
    members = {f"./{n}a{end}": f"{n}{end}".encode() for n in range(150) for end in ends}
    tar = write_tar(tmp_path / "a.tar", {"./": {"type": tarfile.DIRTYPE}} | members)
    assert tree(tar) == {name[2:]: data for name, data in members.items()}
    assert not any(folders.exists(tar / name) for name in ("1a/y", "1", "zz", "!", "1a0/x"))


def test_an_empty_class_folder_keeps_its_id(tmp_path):
    tar = write_tar(tmp_path / "a.tar", {"hop": {"type": tarfile.DIRTYPE}, "spin/a.mp4": b"a"})
    assert ClipSet.from_folder(tar)[0].label == 1


def test_the_last_of_a_name_counts_and_a_hard_link_keeps_what_it_was_made_from(tmp_path):
    members = [("a", b"old"), ("hard", link("./a", tarfile.LNKTYPE)), ("./a", b"new")]
    members += [("b", link("a")), ("b", b"own")]
    assert tree(write_tar(tmp_path / "a.tar", members)) == {
        "a": b"new",
        "hard": b"old",
        "b": b"own",
    }


def test_links_are_followed_but_never_out_of_the_archive(tmp_path):
    (tmp_path / "outside.mp4").write_bytes(b"private")
    target = "all/" + "n" * 150 + ".mp4"
    members = {target: b"video", "hop/a.mp4": link(f"../{target}"), "spin": link("all")}
    members |= {"all/up": link(".."), "bad/out.mp4": link("../../outside.mp4")}
    members |= {"bad/root.mp4": link(str(tmp_path / "outside.mp4")), "bad/me.mp4": link("me.mp4")}
    members |= {"bad/hard.mp4": link("../outside.mp4", tarfile.LNKTYPE)}
    tar = write_tar(tmp_path / "a.tar", members)
    clips = ClipSet.from_folder(tar)
    good = [clip.path for clip in clips if clip.path.parent.name != "bad"]
    assert [read(path) for path in good] == [b"video"] * 3
    assert folders.is_same_file(*good[:2])
    assert len(clips) == 3 + 4
    for clip in clips.filter(lambda clip: clip.path not in good):
        with pytest.raises(FileNotFoundError):
            read(clip.path)


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"type": tarfile.GNUTYPE_SPARSE}, "without --sparse"),
        ({"pax_headers": {"GNU.sparse.major": "1", "GNU.sparse.name": "odd.mp4"}}, "--sparse"),
        ({"type": tarfile.FIFOTYPE}, "not a regular file"),
        ({"type": tarfile.DIRTYPE}, "is a directory"),
        ({}, "is empty"),
    ],
)
def test_an_odd_member_is_refused_alone(fields, saying, tmp_path):
    tar = write_tar(tmp_path / "a.tar", {"odd.mp4": fields, "b": b"b"}, tarfile.PAX_FORMAT)
    with pytest.raises(ClipError, match=f"odd.mp4.*{saying}"):
        len(VideoLoader([tar / "odd.mp4"]))
    assert read(tar / "b") == b"b"


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_of_over_8_gib(form, tmp_path):
    huge = tarfile.TarInfo("huge")
    huge.size = 9 << 30
    with (tmp_path / "a.tar").open("wb") as file:
        file.write(huge.tobuf(form))
        file.seek(huge.size, os.SEEK_CUR)
        file.write(write_tar(tmp_path / "b.tar", {"after": b"after"}).read_bytes())
    assert version_of(tmp_path / "a.tar/huge").size == huge.size
    assert read(tmp_path / "a.tar/after") == b"after"


def test_joined_tars_and_one_archive_in_another(tmp_path):
    parts = [
        write_tar(tmp_path / "a.tar", {name: data}).read_bytes() for name, data in THREE.items()
    ]
    outer = write_zip(tmp_path / "outer.zip", {"x/joined.tar": b"".join(parts)})
    assert tree(outer / "x/joined.tar") == THREE


@pytest.mark.parametrize("size", [100, 512, 1000, 1536, 1600, 2560, 3584])
def test_a_tar_that_is_cut_short_is_refused_whole(size, tmp_path):
    tar = write_tar(tmp_path / "a.tar", THREE)
    os.truncate(tar, size)
    with pytest.raises(ValueError, match=r"a\.tar is (cut short|neither)"):
        ClipSet.from_folder(tar)


@pytest.mark.parametrize("damage", [b"x", bytes(512), bytes(1100), bytes(3 << 20)], ids=len)
def test_a_damaged_header_is_not_taken_for_the_end(damage, tmp_path):
    tar = write_tar(tmp_path / "a.tar", THREE)
    with tar.open("r+b") as file:
        file.seek(1536)
        file.write(damage)
    with pytest.raises(ValueError, match=r"a\.tar is damaged at byte"):
        ClipSet.from_folder(tar)


@pytest.mark.parametrize(
    ("name", "compress", "saying"),
    [
        ("a.tar.gz", gzip.compress, "gzip -dc"),
        ("a.TGZ", gzip.compress, "gzip -dc"),
        ("a.tar", gzip.compress, "gzip -dc"),
        ("a.tar.bz2", bz2.compress, "bzip2 -dc"),
        ("a.tar.xz", lzma.compress, "xz -dc"),
        ("a.rar", lambda _: b"Rar!\x1a\x07\0", "Unpack it"),
        ("a.tar", lambda _: b"<html>Sign in</html>", "neither a tar nor a zip"),
        ("a.tar", lambda _: b"", "is empty"),
    ],
)
def test_what_cannot_be_read_at_random_is_refused_with_advice(name, compress, saying, tmp_path):
    path = tmp_path / name
    path.write_bytes(compress(write_tar(tmp_path / "plain.tar", THREE).read_bytes()))
    (tmp_path / "a.csv").write_text("path,label\na.mp4,hop\n")
    with pytest.raises(ValueError, match=f"{name} .*{saying}"):
        ClipSet.from_folder(path)
    with pytest.raises(ValueError, match=f"{name} .*{saying}"):
        ClipSet.from_file(tmp_path / "a.csv", root=path)
    with pytest.raises(ClipError, match=saying):
        len(VideoLoader([path / "a.mp4"]))
    with pytest.raises(BadVideoError, match=saying):
        read(path / "a.mp4")
