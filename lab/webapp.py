"""The application behind the lab's web servers: `python webapp.py PORT PASSWORD`."""

import sys
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FORM = b'<form method="post"><input name="user"><input name="password" type="password"></form>'.ljust(1800)


class Handler(BaseHTTPRequestHandler):
    """`/login` checks a password. Any other path answers with `?bytes=N` bytes after `?wait=S` seconds."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1  # headers and body leave together

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        time.sleep(float(query.get("wait", 0)))
        self._answer(HTTPStatus.OK, FORM if url.path == "/login" else b"." * int(query.get("bytes", 2)))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/login":
            self.do_GET()
        elif dict(parse_qsl(body.decode())).get("password") == sys.argv[2]:
            self._answer(HTTPStatus.SEE_OTHER, b"")
        else:
            self._answer(HTTPStatus.OK, b"<p>Wrong user name or password.</p>" + FORM)

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        if status == HTTPStatus.SEE_OTHER:
            self.send_header("Location", "/")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
