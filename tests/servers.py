"""Real servers for the harness to test and to stand in front of."""

import gzip
import json
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import finish


class App(BaseHTTPRequestHandler):
    """POST /call makes the calls that its body lists. Most other paths echo the request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", *headers):
        self.send_response(status)
        for header in (*headers, ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def call(self, url, after=0, forward=None, body=None, timeout=5):
        if after:
            threading.Timer(after, self.call, [url, 0, forward, body]).start()
            return None
        request = urllib.request.Request(
            url, body and json.dumps(body).encode(), {forward: self.headers[forward]} if forward else {}
        )
        with suppress(OSError):
            try:
                return urllib.request.urlopen(request, timeout=timeout).status
            except urllib.error.HTTPError as error:
                return error.status
        return "no answer"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, state = self.path.partition("?")[0], self.server.state
        if path == "/call":
            self.reply(200, json.dumps([self.call(**call) for call in json.loads(body)]).encode())
        elif path == "/run":
            subprocess.run(["bash", "-c", state["command"]], stdout=subprocess.DEVNULL)
            self.reply(200)
        elif path in state:
            self.reply(200, state[path], *state.get("headers", {}).items())
        elif path == "/keep":
            state["/kept"] = body
            self.reply(200)
        elif path == "/moved":
            self.reply(302, b"", ("Location", "/echo"))
        elif path == "/loop":
            self.reply(302, b"", ("Location", "/loop"))
        elif path == "/count":
            state["count"] = state.get("count", 0) + 1
            self.reply(200, str(state["count"]).encode())
        elif path == "/events":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + state["events"])
            state["released"].wait(5)
        elif path == "/slow":
            time.sleep(1)
        elif path == "/base/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nContent-Encoding: gzip\r\n")
            packed = gzip.compress(body, mtime=0)
            self.wfile.write(b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(packed), packed))
            state["released"].wait(10)
            self.wfile.write(b"0\r\nChecksum: 7\r\n\r\n")
        else:
            seen = {"method": self.command, "path": self.path, "headers": dict(self.headers), "text": body.decode()}
            self.reply(200, json.dumps(seen).encode(), ("Set-Cookie", "session=cookie-crumbs; Path=/"))

    do_GET = do_POST = do_PUT = answer


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


@contextmanager
def running_app():
    with Server(("127.0.0.1", 0), App) as server:
        server.state, server.url = {"released": threading.Event()}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def served(repo, environment):
    process = repo.spawn("serve", environment)
    try:
        assert "ready\n" in iter(process.stdout.readline, ""), process.stderr.read()
        yield process
    finally:
        process.terminate()
        finish(process).expect(0)
