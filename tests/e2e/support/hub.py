"""A mock of the Hugging Face hub, on loopback."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

WEIGHTS = "model.safetensors"


class Request(NamedTuple):
    method: str
    host: str
    path: str
    name: str
    token: str | None
    time: float


class Handler(BaseHTTPRequestHandler):
    """Like the hub, it serves small files itself and redirects large ones to a storage server."""

    def log_message(self, *arguments):
        pass

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        path = urlsplit(self.path).path  # A request to a proxy has a whole URL.
        _, owner, model, _, revision, name = path.removeprefix("/datasets").split("/", 5)
        storage = self.headers["Host"] == urlsplit(hub.storage_url).netloc
        token = self.headers.get("Authorization")
        request = Request(self.command, self.headers["Host"], path, name, token, time.monotonic())
        hub.requests.append(request)
        if fault := hub.interfere(request):
            return self.reply(*fault)
        if storage:
            hub.tokens_at_storage.add(token)
        elif hub.token and token != f"Bearer {hub.token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if model == "old-name":
            return self.reply(307, {"Location": path.replace("old-name", "policy")})
        folder = (hub.datasets if path.startswith("/datasets/") else hub.models).get(f"{owner}/{model}")
        if folder is None or revision not in ("main", "v1", hub.commit):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound" if folder else "RepoNotFound"})
        if not (folder / name).is_file():
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})

        data = (folder / name).read_bytes()
        headers = {"X-Repo-Commit": hub.commit}
        if name == WEIGHTS and not storage:
            linked = {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
            return self.reply(302, headers | linked | {"Location": hub.storage_url + path})
        etag = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        return self.send_file(hub, name, data, headers | {"ETag": f'W/"{etag}"'})

    def send_file(self, hub, name, data, headers):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.honours_ranges else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, headers | {"Content-Length": len(data) - start})
        if self.command == "GET":
            hub.downloads.append((name, start))
            for part in hub.deliver(data, start) if name == WEIGHTS else [data[start:]]:
                self.wfile.write(part)


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class Hub:
    def __init__(self, checkpoint):
        self.models = {"robots/policy": checkpoint}
        self.datasets = {}
        self.commit = "1" * 40
        self.token = None
        self.honours_ranges = True
        self.deliver = lambda data, start: [data[start:]]
        self.interfere = lambda request: None
        self.requests = []
        self.downloads = []
        self.tokens_at_storage = set()
        self.front, self.storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        self.storage_url = url_of(self.storage)
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, method, name, *answers):
        """Gives these answers to the next such requests, and then works again. Each is (status, headers[, body])."""
        left = list(answers)
        self.interfere = lambda request: (
            left.pop(0) if left and (request.method, request.name) == (method, name) else None
        )

    def stop(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()
