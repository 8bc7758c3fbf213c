"""As much of Google Cloud Storage and the Hugging Face Hub as gpuload uses, on loopback.

They follow the services' documentation. The real client libraries talk to them, with every
look-up of their own turned off.
"""

import json
import socket
import uuid
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest

from helpers.servers import Handler, WebServer

TOKEN = "dummy-token"
_PAGE = 4


class Cloud(WebServer):
    token = TOKEN

    def __init__(self, root, handler, base):
        super().__init__(root, handler=handler)
        self.base, self.endpoint = base, f"http://127.0.0.1:{self.server_port}"

    def url(self, name=""):
        return f"{self.base}/{name}"


class _CloudHandler(Handler):
    def send_json(self, value):
        self.reply(200, {"Content-Type": "application/json"}, json.dumps(value).encode())

    def is_allowed(self):
        return self.seen.headers.get("authorization") == f"Bearer {self.server.token}"


class _Gcs(_CloudHandler):
    def answer(self):
        asked = urlsplit(self.path)
        key, query = (
            unquote(asked.path.partition("/b/bucket/o")[2][1:]),
            dict(parse_qsl(asked.query)),
        )
        path = self.server.root / key
        if not self.is_allowed():
            self.reply(401)
        elif not key:
            self.send_json(self._page(query))
        elif not path.is_file():
            self.reply(404)
        elif query.get("alt") == "media":
            self.send_file(path, {"X-Goog-Generation": self._resource(key)["generation"]})
        else:
            self.send_json(self._resource(key))

    def _resource(self, key):
        status = (self.server.root / key).stat()
        generation = f"{status.st_ino}{status.st_mtime_ns}"
        return {"name": key, "size": str(status.st_size), "generation": generation}

    def _page(self, query):
        prefix = query.get("prefix", "")
        folder = self.server.root / prefix
        names = [prefix + own.name + "/" * own.is_dir() for own in folder.glob("*")]
        names = sorted(
            n for n in names if n >= query.get("pageToken", query.get("startOffset", ""))
        )
        page = {
            "items": [self._resource(name) for name in names[:_PAGE] if name[-1] != "/"],
            "prefixes": [name for name in names[:_PAGE] if name[-1] == "/"],
        }
        return page | ({"nextPageToken": names[_PAGE]} if names[_PAGE:] else {})


class _Hub(_CloudHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.do_GET()

    def answer(self):
        root, asked = self.server.root, self.seen.path
        name = asked.partition("/main/")[2]
        if asked.startswith("mirror/"):
            self.send_file(root / name)
        elif not self.is_allowed():
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif "/resolve/" in asked and (root / name).is_file():
            status = (root / name).stat()
            tag = f'"{status.st_ino}+{status.st_mtime_ns}"'
            self.reply(302, {"Location": f"/mirror/main/{quote(name)}", "X-Linked-Etag": tag})
        elif "/tree/" in asked and (root / name).is_dir():
            self.send_json([self._facts(own) for own in (root / name).iterdir()])
        elif "/paths-info/" in asked:
            paths = [root / value for key, value in parse_qsl(self.body) if key == "paths"]
            self.send_json([self._facts(own) for own in paths if own.exists()])
        elif asked == "api/datasets/me/videos":
            self.send_json({"id": "me/videos"})
        else:
            self.reply(404, {"X-Error-Code": "EntryNotFound"})

    def _facts(self, path):
        name, kind = (
            str(path.relative_to(self.server.root)),
            "directory" if path.is_dir() else "file",
        )
        return {"type": kind, "path": name, "size": path.stat().st_size, "oid": "0" * 40}


def keep_to_loopback(monkeypatch):
    """These libraries know the real services' addresses, and a slip must not reach them."""
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def checked(host):
        assert host == "127.0.0.1", f"A test tried to reach {host}."
        return host

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: look_up(checked(host), *a, **k)
    )
    monkeypatch.setattr(
        socket.socket, "connect", lambda own, to: connect(own, (checked(to[0]), to[1]))
    )


@pytest.fixture
def gcs(tmp_path_factory, monkeypatch):
    keep_to_loopback(monkeypatch)
    settings = {"GCSFS_NO_TELEMETRY": "1", "NO_GCE_CHECK": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    from google.oauth2.credentials import Credentials

    with Cloud(tmp_path_factory.mktemp("gcs"), _Gcs, "gs://bucket") as server:
        # gcsfs would send a token that is given as text to Google, to learn when it expires.
        server.options = {"endpoint_url": server.endpoint, "token": Credentials(TOKEN)}
        yield server


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    keep_to_loopback(monkeypatch)
    from huggingface_hub import constants

    with Cloud(tmp_path_factory.mktemp("hub"), _Hub, "hf://datasets/me/videos") as server:
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        server.options = {"endpoint": server.endpoint, "token": TOKEN}
        yield server


class Memory:
    """A folder of fsspec's own `memory://`, which stands for all its other file systems."""

    def __init__(self):
        self.base = f"memory://{uuid.uuid4().hex}"

    def url(self, name=""):
        return f"{self.base}/{name}"

    def put(self, name, content):
        import fsspec

        fsspec.filesystem("memory").pipe_file(self.url(name), content)
        return self.url(name)


@pytest.fixture
def memory():
    return Memory()
