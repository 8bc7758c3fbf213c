"""Servers on loopback. `conftest.py` offers the fixtures `web` and `s3` to every test."""

import gzip
import html
import logging
import os
import re
import socket
import sys
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest

from gpuload.sources import retries

_PIECE_BYTES = 32 << 10


@dataclass
class Seen:
    """One request."""

    method: str
    target: str
    """The path and the query, as they were sent."""
    headers: dict[str, str]
    """By their names in lower case."""
    status: int = 0
    sent: int = 0
    """The bytes of the file that the reply has had so far."""

    @property
    def path(self):
        return unquote(urlsplit(self.target).path).lstrip("/")


class WebServer(ThreadingHTTPServer):
    """Serves a folder, with ranges, ETags and pages of links. It counts, delays and fails requests.

    A fault is a status, a pair of a status and headers, or one of "drop" (no reply), "cut" (half
    of the body), "short" (a proper reply with half of the range), "shifted" (another range),
    "ignore range", "gzip", "page" (of HTML), "no tag" and "stall" (until the server stops).
    """

    request_queue_size = 256

    def __init__(self, root, delay_s=0.0, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.root, self.delay_s = Path(root), delay_s
        self.requests = []
        self.faults = deque()
        """Each is for one request. `None` lets one pass."""
        self.fault = None
        """For all the others. It may be a function of the `Seen`."""
        self.in_flight = self.most_in_flight = 0
        self.lock, self.stopped = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, name=""):
        return f"http://127.0.0.1:{self.server_port}/{quote(str(name))}"

    def put(self, name, content):
        """Serve these bytes, or a copy of this file, and return the URL."""
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        partial = self.root / f".{uuid.uuid4().hex}"
        partial.write_bytes(_bytes_of(content))
        partial.replace(self.root / name)
        return self.url(name)

    def fail(self, *faults):
        self.faults.extend(faults)

    @property
    def bytes_sent(self):
        return sum(seen.sent for seen in self.requests)

    def reset(self):
        """Count from zero."""
        self.requests, self.most_in_flight = [], 0

    def handle_error(self, *_):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*_)

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, headers = self.server, {k.lower(): v for k, v in self.headers.items()}
        self.seen = Seen(self.command, self.path, headers)
        with server.lock:
            server.requests.append(self.seen)
            fault = server.faults.popleft() if server.faults else server.fault
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        self.fault = fault(self.seen) if callable(fault) else fault
        if self.fault == "stall":
            server.stopped.wait()
        time.sleep(server.delay_s)
        with server.lock:
            server.in_flight -= 1
        if self.fault in ("drop", "stall") or server.stopped.is_set():
            self.close_connection = True
        elif isinstance(self.fault, int | tuple):
            self.reply(*(self.fault if isinstance(self.fault, tuple) else [self.fault]))
        elif self.fault == "page":
            self.reply(200, {"Content-Type": "text/html"}, b"<p>Sign in</p>")
        else:
            self.answer()

    do_HEAD = do_GET

    def answer(self):
        path, asked = self.server.root / self.seen.path, urlsplit(self.path)
        if not path.is_dir():
            self.send_file(path)
        elif not asked.path.endswith("/"):
            self.reply(301, {"Location": asked._replace(path=f"{asked.path}/").geturl()})
        else:
            names = ["../", *(own.name + "/" * own.is_dir() for own in path.iterdir())]
            links = "".join(f'<a href="{quote(n)}">{html.escape(n)}</a>' for n in names)
            self.reply(200, {"Content-Type": "text/html"}, links.encode())

    def send_file(self, path, more_headers=None):
        if not path.is_file():
            return self.reply(404)
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            size, headers = status.st_size, {"Accept-Ranges": "bytes", **(more_headers or {})}
            if self.fault != "no tag":
                headers["ETag"] = f'"{status.st_ino}-{status.st_mtime_ns}"'
            asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            start, stop = 0, size
            if asked and self.fault != "ignore range":
                start = int(asked[1]) + (self.fault == "shifted")
                stop = min(int(asked[2] or size) + 1, size)
                if start >= size:
                    return self.reply(416, {"Content-Range": f"bytes */{size}"})
                if self.fault == "short":
                    stop = (start + stop + 1) // 2
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            code = 206 if "Content-Range" in headers else 200
            self.seen.sent = (stop - start) * (self.command == "GET")
            if self.fault == "gzip":
                body = gzip.compress(os.pread(file.fileno(), stop - start, start))
                return self.reply(code, headers | {"Content-Encoding": "gzip"}, body)
            self.reply(code, headers | {"Content-Length": stop - start})
            self.close_connection |= self.fault == "cut"
            count = self.seen.sent // (2 if self.fault == "cut" else 1)
            # A client that names no end may stop reading, and is charged only as it goes.
            piece = max(count, 1) if asked and asked[2] else _PIECE_BYTES
            for done in range(0, count, piece):
                self.seen.sent = min(done + piece, count)
                self.connection.sendfile(file, start + done, self.seen.sent - done)
        return None

    def reply(self, status, headers=None, body=b""):
        self.seen.status = status
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Bucket:
    """A new bucket on moto's S3 server."""

    def __init__(self, endpoint, client, requests):
        self.endpoint, self.client, self.name = endpoint, client, f"b{uuid.uuid4().hex[:12]}"
        client.create_bucket(Bucket=self.name)
        self.requests = requests
        """The `Seen` of each request to the server, without its status and bytes."""

    def url(self, name=""):
        return f"s3://{self.name}/{name}"

    def put(self, name, content):
        """Store these bytes, or a copy of this file, and return the URL."""
        self.client.put_object(Bucket=self.name, Key=str(name), Body=_bytes_of(content))
        return self.url(name)

    def reset(self):
        self.requests.clear()


def _bytes_of(content):
    return content if isinstance(content, bytes) else Path(content).read_bytes()


def closed_port():
    """A socket of ours that refuses connections for as long as it is kept."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES_S", (0.001,) * len(retries._PAUSES_S))


@pytest.fixture
def web(tmp_path_factory, monkeypatch):
    """A `WebServer` of a new, empty folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with WebServer(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    """It starts for the first test that needs it, and has only S3 of all moto's services."""
    import boto3
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app, requests = create_backend_app("s3"), []

    def counted(environ, start_response):
        headers = {k[5:].lower(): v for k, v in environ.items() if k.startswith("HTTP_")}
        requests.append(Seen(environ["REQUEST_METHOD"], environ["RAW_URI"], headers))
        return app(environ, start_response)

    server = make_server("127.0.0.1", 0, counted, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    with pytest.MonkeyPatch.context() as patch:
        point_aws_at(endpoint, patch)
        client = boto3.Session().client("s3")
    yield endpoint, client, requests
    server.shutdown()


def point_aws_at(endpoint, monkeypatch):
    """Give every AWS client this endpoint and dummy keys, and none of the user's own settings."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A `Bucket`, which the environment leads to, in child processes too."""
    point_aws_at(s3_server[0], monkeypatch)
    bucket = Bucket(*s3_server)
    bucket.reset()
    return bucket
