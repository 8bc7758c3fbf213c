"""A URL is saved, split, resumed and compared by what names its video, and never by a secret."""

import warnings

import pytest
from upath import UPath

from gpuload import ArrayLoader, Clip, ClipSet, VideoLoader
from gpuload.loader.agreement import lines

SIGNATURES = [
    "X-Amz-Credential=SECRET&X-Amz-Date=SECRET&X-Amz-Signature=SECRET",
    "AWSAccessKeyId=SECRET&Expires=SECRET&Signature=SECRET",
    "sv=2024&se=SECRET&sp=r&sig=SECRET",
    "token=SECRET",
]


def signed(url, signature, secret="s3cr3t-one"):
    return f"{url}{'&' if '?' in url else '?'}{signature.replace('SECRET', secret)}"


def identity(urls):
    """No request is made for either."""
    clips = ClipSet(urls)
    return VideoLoader(clips, num_frames=1).state_dict()["clips"], list(lines.given_clips(clips))


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_url_that_is_signed_again_is_the_same_clip(web, signature):
    urls = [web.url("a.mp4"), web.url("get") + "?id=1", web.url("get") + "?which=camera-2"]
    first = identity([signed(url, signature) for url in urls])
    assert first == identity([signed(url, signature, "s3cr3t-two") for url in urls])
    assert "s3cr3t" not in str(first)
    assert not web.requests


@pytest.mark.parametrize("name", ["id", "st", "which", "key", "token"])
def test_urls_that_differ_in_their_query_stay_apart(web, name):
    urls = [f"{web.url('get')}?{name}=number-{n}" for n in range(2)]
    ours, swapped = identity(urls), identity(urls[::-1])
    assert ours[0] != swapped[0]
    assert ours[1] != swapped[1]
    assert list(map(len, ClipSet(urls).split(0.5))) == [1, 1]


def test_a_split_keeps_a_video_together_however_it_is_signed(web):
    urls = [signed(web.url(f"{n % 2}.mp4"), SIGNATURES[0], f"secret-{n}") for n in range(8)]
    for side in ClipSet(urls).split(0.3):
        assert len({clip.path.name for clip in side}) == 1


def test_a_state_serves_after_the_videos_have_moved(web, tmp_path):
    names = ["x/a b.mp4", "y/a b.mp4"]
    assert identity([tmp_path / n for n in names]) == identity([web.url(f"v/{n}") for n in names])


def test_a_manifest_of_urls_loads_with_a_root_or_leave(s3, tmp_path):
    names = ["v/hop/a b.mp4", "v/hop/deep/c?.mp4"]
    clips, path = ClipSet([s3.put(name, b"x") for name in names]), tmp_path / "m.json"
    clips.save(path)
    with pytest.raises(ValueError, match="allow_urls=True"):
        ClipSet.from_file(path)
    for options in ({"allow_urls": True}, {"root": s3.url("v/hop")}, {"root": s3.url()}):
        assert ClipSet.from_file(path, **options) == clips
    copies = ClipSet.from_file(path, root=tmp_path, missing="keep")
    assert [clip.path for clip in copies] == [tmp_path / "a b.mp4", tmp_path / "deep/c?.mp4"]


def test_a_manifest_moves_to_a_server_with_its_videos(web):
    ClipSet([web.root / "v/a.mp4"]).save(web.root / "v/m.json")
    ClipSet([web.root / "v/a.mp4"]).save(web.root / "lists/m.json")
    clips = ClipSet([web.put("v/a.mp4", b"x")])
    assert ClipSet.from_file(web.url("v/m.json")) == clips
    with pytest.raises(ValueError, match="allow_urls=True"):
        ClipSet.from_file(web.url("lists/m.json"))
    assert ClipSet.from_file(web.url("lists/m.json"), root=web.url("v")) == clips


def test_a_manifest_keeps_any_mix_of_places(web, tmp_path):
    urls = [web.url("get") + "?id=1", web.url("get") + "?id=2", web.url("a") + "%2Fb+c.mp4"]
    for places in (urls, [*urls, tmp_path / "a.mp4"], [*urls, "memory://v/a.mp4"]):
        ClipSet(places).save(tmp_path / "m.json")
        loaded = ClipSet.from_file(tmp_path / "m.json", allow_urls=True, missing="keep")
        assert loaded == ClipSet(places)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_manifest_holds_no_secret_and_a_root_brings_a_new_one(web, tmp_path, signature):
    urls = [web.url("v/a.mp4"), web.url("v/get") + "?id=1"]
    meta = {"more": [signed(web.url("a.jpg"), signature)]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ClipSet(Clip(signed(url, signature), meta=meta) for url in urls).save(tmp_path / "m.json")
    said = [str(warning.message) for warning in caught]
    assert ["leaves out the password, token or signature" in text for text in said] == [True, True]
    assert "s3cr3t" not in (tmp_path / "m.json").read_text() + str(said)
    loaded = ClipSet.from_file(tmp_path / "m.json", root=signed(web.url("v"), signature, "new"))
    assert [str(clip.path) for clip in loaded] == [signed(url, signature, "new") for url in urls]
    assert loaded[0].meta == {"more": [web.url("a.jpg")]}


@pytest.mark.parametrize("name", ["key", "what"])
def test_a_manifest_refuses_a_query_that_may_be_a_name_or_a_secret(web, tmp_path, name):
    with pytest.raises(ValueError, match="cannot hold") as raised:
        ClipSet(f"{web.url('get')}?{name}=s3cr3t-{n}" for n in range(2)).save(tmp_path / "m.json")
    assert "s3cr3t" not in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", ["https://me:s3c/r3t", "https://me:s3c#r3t", "s3://me:s3c/r3t"])
def test_a_password_that_would_pass_for_a_path_is_refused(tmp_path, start):
    url, table = f"{start}@host.invalid/a.mp4", tmp_path / "t.csv"
    table.write_text(f"path,label\n{url},a\n")
    for call in (lambda: Clip(url), lambda: ClipSet.from_file(table, allow_urls=True)):
        with pytest.raises(ValueError, match="%2F") as raised:
            call()
        assert "s3c" not in str(raised.value)
    assert Clip("https://host.invalid:8080/a@2x.mp4").path.name == "a@2x.mp4"


@pytest.mark.parametrize("rest", ["s3cr3t@h/a.mp4", "h/a.mp4?PHPSESSID=s3cr3t", "h/a?sid=s3cr3t"])
def test_a_session_or_a_token_in_a_users_place_is_not_saved(tmp_path, rest):
    url = f"https://{rest}"
    with pytest.warns(UserWarning, match="leaves out"):
        ClipSet([Clip(url, meta={"from": url})]).save(tmp_path / "m.json")
    assert "s3cr3t" not in (tmp_path / "m.json").read_text()


def test_one_key_at_two_endpoints_is_not_saved_as_one_video(tmp_path):
    urls = [UPath("s3://b/a.mp4", endpoint_url=f"https://{name}.invalid") for name in "ab"]
    with pytest.raises(ValueError, match="endpoint tells it from another"):
        ClipSet(urls).save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_a_url_says_so(web, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips, url = ClipSet(["a.mp4"]), signed(web.url("out.json"), SIGNATURES[0])
    calls = [clips.save, clips.cache, lambda place: ArrayLoader([place])]
    for call in calls:
        for place in (url, UPath(url)):
            with pytest.raises(ValueError, match=r"/out.json is a URL"):
                call(place)
    with pytest.raises(TypeError, match="Put one video in a list") as raised:
        ClipSet(UPath(url))
    assert "s3cr3t" not in str(raised.value)
    assert not list(tmp_path.iterdir())
