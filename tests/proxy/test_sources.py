"""A cache takes URLs, members of archives and folders of pictures."""

import errno
import shutil
from pathlib import Path

import pytest
from helpers.archives import KINDS, write_archive, write_tar
from helpers.cli import refuse, succeed
from helpers.paths import STORED
from helpers.pictures import load, picture, pictures, write_folder
from helpers.proxies import firsts

from gpuload import Clip, ClipError, ClipSet
from gpuload.proxy import building, copies, forecast, looking
from gpuload.proxy.catalogue import Catalogue

SMALL = {"short_side": 72, "fps": 1}

pytestmark = pytest.mark.filterwarnings("ignore:.*(has the same name|listed other clips)")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def video(barcodes):
    return lambda first=0, suffix=".mp4": barcodes(suffix=suffix, first=first, frames=20)


def cache(clips, **options):
    return ClipSet(clips).cache("cache", **SMALL | options)


def stored():
    return {str(path): path.read_bytes() for path in Path("cache").rglob("*") if path.is_file()}


def test_each_byte_is_fetched_once_and_a_finished_cache_fetches_none(web, video, made, monkeypatch):
    monkeypatch.setattr(copies, "_REQUEST_BYTES", 4000)
    files = {"cat/a.mp4": video(), "dog/a.mkv": video(100, ".mkv"), "dog/b.mp4": video(200)}
    urls = [web.put(name, path) for name, path in files.items()]
    web.delay_s = 0.02
    cached = cache(urls)
    assert web.bytes_sent <= sum(path.stat().st_size for path in files.values()) + len(urls)
    assert web.most_in_flight > 1
    assert firsts(cached) == [0, 100, 200]
    names = ("cat/a.mp4", "dog/a.mkv.mp4", "dog/b.mp4", "clips.json", "proxies.jsonl")
    assert stored().keys() == {f"cache/{name}" for name in names}
    web.reset()
    made.clear()
    assert (cache(urls), made, len(web.requests)) == (cached, [], 3)
    assert web.bytes_sent <= len(urls)
    web.put("cat/a.mp4", video(100))
    assert (firsts(cache(urls)), len(made)) == ([100, 100, 200], 1)


def test_a_large_mp4_is_read_where_it_is(web, video, monkeypatch):
    monkeypatch.setattr(copies, "_LARGE_BYTES", 0)
    monkeypatch.setattr(building, "local_copy", None)
    assert firsts(cache([web.put("a.mp4", video(100))])) == [100]


@pytest.mark.slow
def test_a_bucket_is_checked_by_its_listing(s3, video, monkeypatch):
    monkeypatch.setattr("gpuload.sources.remote.listings._WORTH_A_PAGE", 3)
    monkeypatch.setattr(forecast, "_SAMPLE", 2)
    for number in range(3):
        s3.put(f"videos/hop/{number}.mp4", video(100 * number))
    text = succeed("cache", s3.url("videos"), "cache", "--fps", "1", "--short-side", "72")
    assert "The proxies will take about" in text
    cached = ClipSet.from_file("cache/videos.json")
    assert (firsts(cached), cached.classes) == ([0, 100, 200], {0: "hop"})
    clips = ClipSet.from_folder(s3.url("videos"))
    s3.reset()
    assert clips.cache("cache", **SMALL) == cached
    assert len(s3.requests) == 1


@pytest.mark.parametrize("fault", [404, 403, 503, "drop", "stall"])
def test_sources_that_are_out_of_reach_are_not_needed(
    web, video, quick_retries, monkeypatch, fault
):
    urls = [web.put("a.mp4", video()), web.put("b.mp4", video(100))]
    cached, before = cache(urls), stored()
    monkeypatch.setattr(looking, "_PATIENCE_S", 0.1 if fault == "stall" else 60)
    web.fault = fault
    assert (cache(urls), stored()) == (cached, before)


@pytest.mark.parametrize("fault", [403, 503, "cut"])
def test_a_failing_server_is_never_taken_for_a_bad_source(web, video, quick_retries, fault):
    urls = [web.put("a.mp4", video())]
    web.fail(None)
    web.fault = fault
    with pytest.raises(OSError, match=r"a\.mp4") as caught:
        cache(urls, on_error="skip")
    assert not isinstance(caught.value, ClipError)
    web.fault = None
    assert firsts(cache(urls, on_error="skip")) == [0]


def test_a_disk_too_full_for_the_copy_is_not_the_sources_fault(web, video, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(copies, "Step", full)
    with pytest.raises(OSError, match="make room"):
        cache([web.put("a.mp4", video())], on_error="skip")
    assert stored().keys() == {"cache/proxies.jsonl"}


def test_a_bad_url_is_named_and_then_remembered(web, video):
    urls = [web.put("a.mp4", video()), web.put("bad.mp4", bytes(5000)), web.url("absent.mp4")]
    urls.append(web.put("empty.mp4", b""))
    for _ in range(2):
        web.reset()
        with pytest.warns(UserWarning, match=r"(?s)http://.*bad.*not a video.*no such file.*empty"):
            assert firsts(cache(urls, on_error="skip")) == [0]
    assert web.bytes_sent <= len(urls)


def test_a_server_without_tags_does_not_cost_the_proxies(web, video, made, monkeypatch):
    web.fault = "no tag"
    urls = [web.put("a.mp4", video())]
    cached = cache(urls)
    monkeypatch.setattr("gpuload.sources.remote.base._THIS_RUN", 7)  # As in another process.
    assert (cache(urls), len(made)) == (cached, 1)


def test_no_secret_is_stored_and_a_new_signature_finds_the_proxy(web, video, made):
    url = web.put("a.mp4", video()).replace("//", "//me:hunter2@")
    bad = web.put("bad.mp4", bytes(5000))

    def signed(secret):
        query = f"?X-Amz-Signature={secret}&X-Amz-Date={len(secret)}&key=swordfish"
        with pytest.warns(UserWarning, match="bad.mp4") as caught:
            cached = cache([url + query, bad + query], on_error="skip")
        return cached, [str(each.message) for each in caught]

    first = signed("sesame")
    assert (signed("abracadabra"), len(made)) == (first, 1)
    for secret in ("hunter2", "sesame", "abracadabra", "swordfish"):
        assert secret not in repr((stored(), first))


def test_no_two_sources_share_a_proxy(web, video):
    url = web.put("a.mp4", video())
    shutil.copy(video(100), "a.mp4")
    write_tar("a.tar", {"a.mp4": video(200).read_bytes()})
    cached = cache([f"{url}?id=1", f"{url}?id=2", url, "a.mp4", "a.tar/a.mp4"])
    assert len({clip.path for clip in cached}) == 5
    assert firsts(cached) == [0, 0, 0, 100, 200]


def test_urls_that_only_their_tokens_tell_apart_share_no_proxy(web, video, made):
    urls = [f"{web.url('a.mp4')}?token=sesame{first}" for first in (0, 100)]
    for first in (0, 100):
        web.put(f"sesame{first}", video(first))
    web.fault = lambda seen: setattr(seen, "target", seen.target.partition("=")[2])
    cached = cache(urls)
    assert firsts(cached) == [0, 100]
    assert (cache(urls), len(made)) == (cached, 2)
    assert "sesame" not in repr(stored())


@pytest.mark.slow
def test_no_name_leads_out_of_the_cache_or_onto_another(s3, video, tmp_path):
    names = ["a.mp4", "a.mp4/b.mp4", "A.mp4", "x/../a.mp4", "../../out.mp4", "x//a.mp4", "x/a.mp4"]
    names += ["proxies.jsonl/a.mp4", ".partial/a.mp4", "..\\a?.mp4", "é" * 200 + ".mp4"]
    urls = [s3.put(name, video(100 * (number % 3))) for number, name in enumerate(names)]
    cached = ClipSet(urls).cache("deep/down/cache", **SMALL)
    assert firsts(cached) == [100 * (number % 3) for number in range(len(names))]
    proxies = {clip.path.resolve() for clip in cached}
    assert len(proxies) == len(names)
    assert all(path.is_relative_to(tmp_path / "deep/down/cache") for path in proxies)
    assert ClipSet.from_file("deep/down/cache/clips.json") == cached


def test_a_catalogue_cannot_lead_a_write_out_of_its_cache(video):
    shutil.copy(video(), "a.mp4")
    cache(["a.mp4"])
    catalogue = Path("cache/proxies.jsonl")
    catalogue.write_text(catalogue.read_text().replace('"proxy": "', '"proxy": "../out/'))
    Path("cache/a.mp4").unlink()
    assert [clip.path for clip in cache(["a.mp4"])] == [Path("cache/a.mp4")]
    assert not Path("out").exists()


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_members_of_an_archive(web, video, made, kind, is_remote):
    members = {"cat/a.mp4": video(), "dog/a.mkv": video(100, ".mkv"), "../../up.mp4": video(200)}
    path = write_archive(web.root / f"v.{kind}", {n: p.read_bytes() for n, p in members.items()})
    root = web.url(path.name) if is_remote else path
    sources = [f"{root}/cat/a.mp4", f"{root}/dog/a.mkv"]
    cached = cache(sources)
    assert [str(clip.path) for clip in cached] == ["cache/cat/a.mp4", "cache/dog/a.mkv.mp4"]
    assert firsts(cached) == [0, 100]
    made.clear()
    assert cache(sources) == cached
    path.unlink()
    assert (cache(sources), made) == (cached, [])


@pytest.mark.parametrize("place", ["folder", "tar", "url", "remote tar"])
def test_pictures_have_a_proxy_for_each_rate(web, made, place):
    files = pictures(20)
    path = web.root / ("v.tar" if "tar" in place else "v")
    (write_tar if "tar" in place else write_folder)(path, files)
    source = path if place in ("folder", "tar") else web.url(path.name)
    clips = [Clip(source, frame_rate=10), Clip(source, 1, 3, frame_rate=5)]
    cached = cache(clips)
    assert [clip.frame_rate for clip in cached] == [None, None]
    assert load(cached, fps=1) == [[0, 10], [5, 10]]
    made.clear()
    assert (cache(clips), made) == (cached, [])


@pytest.mark.parametrize("is_remote", [False, True])
def test_pictures_that_are_written_anew_or_added_are_noticed(web, is_remote):
    folder = write_folder(web.root / "v", pictures(10))
    clips = [Clip(web.url("v") if is_remote else folder, frame_rate=5)]
    assert load(cache(clips), fps=1) == [[0, 5]]
    for frame in range(10):
        (folder / f"{frame + 1}.jpg").write_bytes(picture(frame + 100))
    assert load(cache(clips), fps=1) == [[100, 105]]
    (folder / "11.jpg").write_bytes(picture(110))
    assert load(cache(clips), fps=1) == [[100, 105, 110]]
    (folder / "11.jpg").unlink()
    assert load(cache(clips), fps=1) == [[100, 105]]


def test_a_folder_is_cached_once_its_bad_picture_is_mended(video):
    folder = write_folder(Path("v"), pictures(10) | {"6.jpg": b"no picture"})
    clips = [Clip(folder, frame_rate=5), Clip(video())]
    with pytest.warns(UserWarning, match=r"6\.jpg"):
        assert len(cache(clips, on_error="skip")) == 1
    (folder / "6.jpg").write_bytes(picture(5))
    assert load(cache(clips, on_error="skip")[:1], fps=1) == [[0, 5]]


def test_an_object_that_changes_while_it_is_fetched_is_not_blamed(web, video):
    urls = [web.put("a.mp4", video())]
    web.fail(None, lambda _: web.put("a.mp4", video(100)) and None)
    with pytest.raises(ClipError, match="changed"):
        cache(urls, on_error="skip")
    assert not Catalogue(Path("cache")).failures
    assert firsts(cache(urls, on_error="skip")) == [100]


def test_a_remote_folder_is_not_called_an_empty_file(web):
    empty = web.put("frames/empty.mp4", b"")
    with pytest.raises(ClipError, match=r"(?s)frames .*is a directory.*empty.mp4.*is empty"):
        cache([web.url("frames"), empty])


def test_a_cache_folder_that_is_a_url_is_refused(video):
    with pytest.raises(ValueError, match=r"is a URL.*upload") as caught:
        ClipSet([video()]).cache("http://127.0.0.1/proxies?token=sesame")
    assert "sesame" not in str(caught.value)
    refuse("cache", video(), "s3://bucket/proxies", saying="(?s:is a URL.*upload)")
    assert not any(Path().iterdir())


def test_the_stored_cache_with_a_journal_opens_whole(made):
    """A job that was killed left its last proxy's record in a journal."""
    shutil.copytree(STORED / "format-1.shared-cache", "cache")
    clips = [Clip("/videos/a.mp4"), Clip("/videos/frames", frame_rate=10)]
    assert (load(cache(clips), fps=1), made) == ([[0, 10], [0, 10]], [])
    shutil.rmtree("cache/.building")
    assert all(record.proxy_bytes for record in Catalogue(Path("cache")).by_source.values())
