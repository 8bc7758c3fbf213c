"""Annotation files, roots and videos behind URLs and in archives."""

import shutil
import traceback
from urllib.parse import unquote

import pytest
from helpers.annotations import CASES, EXPECTED, SAMPLES
from helpers.archives import write_tar, write_zip
from helpers.files import touch
from helpers.servers import WebServer
from upath import UPath

from gpuload import ClipSet
from gpuload.clips.readers import remote_videos

SECRET = "s3cr3t-s3cr3t"
KINETICS = "label,youtube_id,time_start,time_end\nhop,abc,0,10\nspin,def,5,15\n"
UCF = "Archery/v_Archery_g08_c01.avi"


def paths(clips):
    return [str(clip.path) for clip in clips]


def unlisted(status=404):
    """A fault for a server that has no pages of links."""
    return lambda seen: None if "." in seen.path else status


@pytest.fixture(params=["web", "s3"])
def server(request):
    return request.getfixturevalue(request.param)


def test_a_remote_file_names_videos_from_its_own_folder(server):
    videos = [server.put(name, b"x") for name in ("data/day 1/a.MP4", "data/b#%.mkv")]
    table = server.put("data/train.csv", b"path,label\nday 1/a.mp4,hop\n./b#%,spin\n")
    for given in (table, UPath(table)):
        clips = ClipSet.from_file(given)
        assert (paths(clips), clips.classes) == (videos, {0: "hop", 1: "spin"})


def test_a_remote_file_may_have_a_local_root(web, tmp_path):
    (tmp_path / "a.mp4").touch()
    web.fault = "ignore range"
    table = web.put("train.csv", b"path\n" + b"a.mp4\n" * 20_000)
    assert {clip.path for clip in ClipSet.from_file(table, root=tmp_path)} == {tmp_path / "a.mp4"}


def test_videos_are_found_from_listings(server, read):
    for number in range(6):
        server.put(f"v/{number % 2}/{number}.mp4", b"x")
    text = "path\n" + "".join(f"{number % 2}/{number}.mp4\n" for number in range(2000))
    server.reset()
    with pytest.warns(UserWarning, match="1,994 of 2,000 videos.*: 0/6.mp4, 1/7.mp4"):
        assert len(read(text, root=server.url("v"), missing="skip")) == 6
    assert len(server.requests) <= 4
    with pytest.raises(FileNotFoundError, match="1,994 of 2,000 videos"):
        read(text, root=server.url("v"), missing="raise")


@pytest.mark.parametrize("status", [403, 404])
def test_without_a_listing_videos_are_taken_as_named(web, read, status):
    web.fault = unlisted(status)
    text = "path\n" + "".join(f"{number}/a.mp4\n" for number in range(500))
    clips = read(text, root=web.url("v"), missing="raise")
    assert paths(clips) == [web.url(f"v/{number}/a.mp4") for number in range(500)]
    assert len(web.requests) == 1
    with pytest.warns(UserWarning, match="could not look for 500 videos.*on_error"):
        assert read(text, root=web.url("v"), missing="skip") == clips
    usual = [web.url("v/hop/abc_000000_000010.mp4"), web.url("v/spin/def_000005_000015.mp4")]
    assert paths(read(KINETICS, root=web.url("v"), missing="raise")) == usual


def test_a_folder_for_each_video_is_listed_only_to_skip(s3, read, monkeypatch):
    monkeypatch.setattr(remote_videos, "_MOST_FOLDERS", 2)
    s3.put("0/a.mp4", b"x")
    text = "path\n0/a.mp4\n1/a.mp4\n2/a.mp4\n"
    s3.reset()
    assert len(read(text, root=s3.url(), missing="raise")) == 3
    assert len(s3.requests) == 1
    with pytest.warns(UserWarning, match="2 of 3 videos"):
        assert paths(read(text, root=s3.url(), missing="skip")) == [s3.url("0/a.mp4")]


def test_a_named_dataset_is_searched_for(server, read):
    videos = [
        server.put("k/train/part 1/abc_000000_000010.mkv", b"x"),
        server.put("k/def_000005_000015.mp4", b"x"),
    ]
    assert paths(read(KINETICS, root=server.url("k/"), missing="raise")) == videos


@pytest.mark.usefixtures("quick_retries")
@pytest.mark.parametrize("text", ["path\na.mp4\nb.mp4\n", KINETICS], ids=["table", "search"])
def test_a_failing_server_is_no_missing_video(web, read, text):
    web.fault = 500
    with pytest.raises(OSError, match="500") as raised:
        read(text, root=web.url("v"), missing="skip")
    assert not isinstance(raised.value, FileNotFoundError)


def test_a_refused_listing_is_no_missing_video(s3, web, read, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url().rstrip("/"))
    web.fault = 403
    for options in ({"root": s3.url("v")}, {"allow_urls": True}):
        with pytest.raises(OSError, match="access was refused") as raised:
            read(f"path\n{s3.url('v/a.mp4')}\n", missing="skip", **options)
        assert not isinstance(raised.value, FileNotFoundError)
    web.fault = unlisted(403)
    web.put(f"{s3.name}/v/a.mp4", b"x")
    assert paths(read("path\na.mp4\n", root=s3.url("v"), missing="raise")) == [s3.url("v/a.mp4")]


def test_class_files_are_read_beside_a_remote_file(web):
    web.fault = unlisted()
    web.put("lists/classInd.txt", b"1 Apply\n2 Archery\n")
    lines = web.put("lists/testlist01.txt", UCF.encode())
    clips = ClipSet.from_file(f"{lines}?token={SECRET}", root=web.url("v"))
    assert (clips[0].label, clips.classes) == (1, {0: "Apply", 1: "Archery"})
    assert paths(clips) == [web.url(f"v/{UCF}")]
    web.fault = lambda seen: None if "testlist" in seen.path else 403
    with pytest.warns(UserWarning, match="refused"), pytest.raises(ValueError, match="classInd"):
        ClipSet.from_file(lines)


@pytest.mark.parametrize("name", dict(CASES))
@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_sample_reads_as_it_does_on_disk(name, web):
    sample, home = EXPECTED[name], name.partition("/")[0]
    shutil.copytree(SAMPLES / home, web.root / "data" / home)
    touch(web.root / "data" / home, *(clip["video"] for clip in sample["clips"]))
    files = [path for path in (web.root / "data").rglob("*") if path.is_file()]
    members = {str(path.relative_to(web.root / "data")): path.read_bytes() for path in files}
    write_tar(web.root / "data.tar", members)
    options = {"subset": dict(CASES)[name], "format": sample["format"] if "multi" in name else None}

    def read(top):
        clips = ClipSet.from_file(f"{top}/{name}", root=f"{top}/{home}", **options)
        names = [unquote(path).removeprefix(str(top)) for path in paths(clips)]
        return names, [(c.start_s, c.end_s, c.label, c.meta) for c in clips], clips.classes

    expected = read(web.root / "data")
    for top in (web.url("data"), web.url("data.tar"), write_zip(web.root / "data.zip", members)):
        assert read(top) == expected


OUTSIDE = [
    "http://HOST/other/a.mp4",
    "http://HOST/v2/a.mp4",
    "http://HOST/v/../a.mp4",
    "http://HOST/v/%2e%2e/a.mp4",
    "http://HOST/v/%252E%252E%252Fa.mp4",
    "http://HOST/v/..;/a.mp4",
    "http://HOST/v/..\\a.mp4",
    "http://name@HOST/v/a.mp4",
    "http://HOST@OTHER/v/a.mp4",
    "http://OTHER/v/a.mp4",
    "http://OTHER/#@HOST/v/a.mp4",
    "https://HOST/v/a.mp4",
    "file:///v/a.mp4",
    "../a.mp4",
    "b/../../a.mp4",
    "%2e%2e/a.mp4",
    "..\\a.mp4",
    "simplecache::http://HOST/v/a.mp4",
    "zip://a.mp4::http://OTHER/v/a.zip",
    "http://HOST/v/a.mp4::http://OTHER/a.mp4",
    "a.mp4::http://OTHER/a.mp4",
]


def test_a_url_outside_the_root_is_refused_unasked(web, read, tmp_path):
    with WebServer(tmp_path) as other:
        for name in OUTSIDE:
            name = name.replace("HOST", f"127.0.0.1:{web.server_port}")
            name = name.replace("OTHER", f"127.0.0.1:{other.server_port}")
            with pytest.raises(ValueError, match=r"line 3: .*(allow_urls=True|never opened)"):
                read(f"path\ngood.mp4\n{name}\n", root=web.url("v"), missing="skip")
        assert web.requests == other.requests == []


def test_only_the_users_own_root_or_word_lets_a_url_in(web, read):
    text = f"path\n{web.put('v/a b.mp4', b'x')}\n"
    for file in (lambda: read(text), lambda: ClipSet.from_file(web.put("v/t.csv", text.encode()))):
        with pytest.raises(ValueError, match="allow_urls=True"):
            file()
    web.reset()
    assert paths(read(text, allow_urls=True, missing="raise")) == [web.url("v/a b.mp4")]
    assert not web.requests
    assert paths(read(text, root=web.url("v"), missing="raise")) == [web.url("v/a b.mp4")]
    up = web.put("v/lists/up.csv", b"path\n../a b.mp4\n")
    with pytest.raises(ValueError, match="allow_urls=True"):
        ClipSet.from_file(up)
    assert paths(ClipSet.from_file(up, allow_urls=True)) == [web.url("v/a b.mp4")]


def test_the_roots_credentials_go_only_to_what_lies_under_it(web, read):
    names = [
        "a.mp4",
        web.url("v/get") + "?id=1",
        web.url("v/b.mp4") + "?token=own",
        web.url("c.mp4"),
    ]
    root = UPath(f"{web.url('v')}?token={SECRET}", headers={"X-Key": SECRET})
    clips = read("\n".join(["path", *names]), root=root, allow_urls=True)
    signed = [f"{web.url('v/a.mp4')}?token={SECRET}", f"{names[1]}&token={SECRET}"]
    assert paths(clips) == [*signed, *names[2:]]
    assert [bool(clip.path.storage_options) for clip in clips] == [True, True, True, False]


@pytest.mark.parametrize(
    "line",
    ["{url} {label}", "{url},{label}", '"{url}" {label}', '"{url} {label}"', "{url}\t{label}"],
)
@pytest.mark.parametrize("name", ["a.mp4?sig=1%2B&se=2", "get?acl=a,b&id=7"])
def test_a_list_keeps_each_query_whole(web, read, line, name):
    urls = [f"{web.url(number)}/{name}" for number in range(2)]
    text = "\n".join(line.format(url=url, label=n + 3) for n, url in enumerate(urls))
    clips = read(text, "list.txt", allow_urls=True)
    assert (paths(clips), [clip.label for clip in clips]) == (urls, [3, 4])


@pytest.mark.parametrize(
    "text",
    [
        "path\nURL",
        "URL 1 2.5 x",
        "link,label\nURL,1",
        "URL,x,y\nURL,x,y",
        "path,start\na.mp4,URL",
        "path,label\na.mp4,URL\nb.mp4,1",
        '["URL"]',
        '{"URL": 1}',
        '{"URL": 1, "URL": 2}',
        '[{"path": ["URL", 1.5]}, {"path": {"x": "URL"}}]',
    ],
)
def test_no_error_shows_a_secret(web, read, text):
    url = web.url("a.mp4").replace("//", f"//me:{SECRET}@") + f"?what={SECRET}"
    remote = web.put("t.csv", text.replace("URL", url).encode()) + f"?token={SECRET}"
    for file in (remote, remote.replace("t.csv", "absent.csv")):
        with pytest.raises((ValueError, FileNotFoundError)) as raised:
            ClipSet.from_file(file)
        assert "s3cr3t" not in "".join(traceback.format_exception(raised.value))
