"""Reading the README and the pages in docs/, and the sample files that their snippets name."""

import re
import shlex
import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
from markdown_it import MarkdownIt

from helpers.archives import write_tar, write_zip
from helpers.paths import ROOT
from helpers.pictures import pictures, write_folder
from helpers.videos import footage

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]

_EPIC = (
    "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,narration,"
    "verb,verb_class,noun,noun_class\n"
    "{0}_0,P01,{0},00:00:00.14,00:00:01.37,lift teapot,lift,0,teapot,4\n"
    "{0}_1,P01,{0},00:00:01.50,00:00:03.90,dry saucer,dry,2,saucer,1\n"
)
_KINETICS = "label,youtube_id,time_start,time_end,split\nhop,{0}0,0,10,{1}\nspin,{0}1,0,10,{1}\n"
_TABLES = {
    "EPIC_100_train.csv": _EPIC.format("P01_01"),
    "EPIC_100_validation.csv": _EPIC.format("P01_11"),
    "EPIC_100_test_timestamps.csv": "narration_id,participant_id,video_id,start_timestamp,"
    "stop_timestamp\nP01_11_2,P01,P01_11,00:00:02.00,00:00:03.00\n",
    "kinetics-400_train.csv": _KINETICS.format("aaaaaaaaaa", "train"),
    "kinetics-400_val.csv": _KINETICS.format("bbbbbbbbbb", "val"),
    "mine.csv": "path,start,end,label,camera\n"
    "day 1/a.mp4,0.5,00:02.5,hop,left\nday 1/b.mp4,,,spin,right\n",
    "train.csv": "path,start,end,label\nhop/0.mp4,0,1.5,hop\nspin/0.mp4,1,3.5,spin\n",
}
_VIDEOS = (
    "kitchen.mp4",
    "day 1/a.mp4",
    "day 1/b.mp4",
    "EPIC-KITCHENS/P01/videos/P01_01.MP4",
    "EPIC-KITCHENS/P01/videos/P01_11.MP4",
    *(f"kinetics/{letter * 10}{n}_000000_000010.mp4" for letter in "ab" for n in range(2)),
    *(f"videos/{name}/{n}.mp4" for name in ("hop", "spin") for n in range(2)),
)


def write_samples(folder):
    """A snippet that names another file needs it added here. Each video is 4 s of real footage."""
    for name, text in _TABLES.items():
        (folder / name).write_text(text)
    for name in _VIDEOS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(footage("carphone_pristine.mp4"), folder / name)
    _write_archives(folder, footage("carphone_pristine.mp4").read_bytes())
    _write_frames(folder)
    _write_salads(folder / "50salads")


def _write_salads(folder):
    for name in ("features", "groundTruth"):
        (folder / name).mkdir(parents=True)
    np.save(folder / "features/rgb-01-1.npy", np.ones((2048, 9), np.float32))
    (folder / "groundTruth/rgb-01-1.txt").write_text("cut_tomato\n" * 5 + "add_oil\n" * 6)


def _write_frames(folder):
    for name in ("hop/0", "spin/0"):
        write_folder(folder / "frames" / name, pictures(12, "img_{:05}.jpg"))
    (folder / "rawframes.txt").write_text("hop/0 12 0\nspin/0 12 1\n")
    (tars := folder / "EPIC-KITCHENS/P01/rgb_frames").mkdir()
    write_tar(tars / "P01_01.tar", pictures(12, "./frame_{:010}.jpg"))


def _write_archives(folder, video):
    names = [name.removeprefix("videos/") for name in _VIDEOS if name.startswith("videos/")]
    write_zip(folder / "videos.zip", dict.fromkeys(names, video))
    (folder / "shards").mkdir()
    for shard in range(2):
        fields = {"mp4": video, "cls": b"%d" % shard, "txt": b"A man talks in a car."}
        members = {f"{shard}00{n}.{field}": fields[field] for n in range(2) for field in fields}
        write_tar(folder / f"shards/train-00{shard}.tar", members)


def upload_samples(folder, client):
    """Put the videos and a table in `s3://my-bucket`."""
    client.create_bucket(Bucket="my-bucket")
    for path in [folder / "train.csv", *folder.glob("videos/*/*")]:
        key = path.relative_to(folder).as_posix()
        client.put_object(Bucket="my-bucket", Key=key, Body=path.read_bytes())


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Each fenced block's language, the number of lines above its code, and its code."""
    return [(t.info.strip(), t.map[0] + 1, t.content) for t in _tokens(page) if t.type == "fence"]


def gpuload_commands(script):
    """For each command that starts gpuload, the words before its name, and its arguments."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: word in ("&&", "||", ";", "|")):
            words = list(group)
            places = [n for n, word in enumerate(words) if Path(word).name == "gpuload"]
            if words[:2] == ["docker", "run"]:  # The first is the image.
                places = places[1:]
            else:
                places = [n for n in places if words[n - 1] == "-m" or _are_variables(words[:n])]
            for place in places[:1]:
                yield words[:place], words[place + 1 :]


def _are_variables(words):
    return all("=" in word for word in words)


def links(page):
    inline = [child for token in _tokens(page) for child in token.children or ()]
    return [
        t.attrs.get("href") or t.attrs["src"] for t in inline if t.type in ("link_open", "image")
    ]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens, found = _tokens(page), []
    for n in (n for n, token in enumerate(tokens) if token.type == "heading_open"):
        text = "".join(child.content for child in tokens[n + 1].children)
        found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {f"{a}-{n}" if (n := found[:at].count(a)) else a for at, a in enumerate(found)}
