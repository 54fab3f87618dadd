"""An HTTP server that serves files properly until a test tells it how to misbehave."""

import hashlib
import re
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Exchange:
    """A request and the reply that is about to be sent. A script may change the reply."""

    number: int
    method: str
    path: str
    query: str
    request_headers: dict
    request_body: bytes
    status: int = 404
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    start: int = 0
    cut_after: int | None = None
    stall_after: int | None = None
    """The rest is sent once the server's `release` is set."""

    def answer(self, status, body=b"", **headers):
        self.status, self.body = status, body
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files, self.etags, self.exchanges = {}, {}, []
        self.script = lambda exchange: None
        self.release = threading.Event()
        self.mutex = threading.Lock()

    def put(self, name, data):
        self.files[f"/{name}"] = data
        self.etags[f"/{name}"] = f'"{hashlib.sha1(data).hexdigest()}"'
        return f"{self.url}/{name}"

    def bytes_sent(self):
        return sum(len(e.body[: e.cut_after or e.stall_after]) for e in self.exchanges if e.method == "GET")

    def handle_error(self, request, address):
        """Clients hang up all the time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        given = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.mutex:
            exchange = Exchange(
                len(self.server.exchanges), self.command, unquote(path), query, self.headers, given
            )
            self.server.exchanges.append(exchange)
            self._prepare(exchange)
            self.server.script(exchange)
        self.send_response(exchange.status)
        for name, value in ({"Content-Length": len(exchange.body)} | exchange.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self._send_body(exchange)

    do_HEAD = do_POST = do_GET

    def _prepare(self, exchange):
        if (data := self.server.files.get(exchange.path)) is None:
            return
        exchange.answer(200, data, ETag=self.server.etags[exchange.path])
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, stop = int(asked[1]), min(int(asked[2]) + 1, len(data))
            exchange.status, exchange.start, exchange.body = 206, start, data[start:stop]
            exchange.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
            if start >= stop:
                exchange.answer(416, Content_Range=f"bytes */{len(data)}")

    def _send_body(self, exchange):
        body = exchange.body
        if exchange.stall_after is not None:
            self.wfile.write(body[: exchange.stall_after])
            self.server.release.wait()
            body = body[exchange.stall_after :]
        self.wfile.write(body[: exchange.cut_after])
        if exchange.cut_after is not None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_WR)

    def log_message(self, *arguments):
        """The exchanges are the log."""


@contextmanager
def run_scripted_server(tls=None):
    with ScriptedServer(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.release.set()
            server.shutdown()
