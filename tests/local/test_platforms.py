"""Docker contexts, and what differs on macOS. The Mac is only pretended."""

import hashlib
import socket
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support import write

from harness.model.errors import RunError
from harness.run.doctor import examine
from harness.stack.engine import connect, home
from harness.system.state import _default_state_directory, state_directory


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"ApiVersion": "1.41"}')


def test_the_engine_is_the_one_that_the_docker_command_would_use(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Engine) as current, HTTPServer(("127.0.0.1", 0), Engine) as other:
        for name, server in {"current": current, "other": other}.items():
            meta = {
                "Name": name,
                "Metadata": {},
                "Endpoints": {"docker": {"Host": f"tcp://127.0.0.1:{server.server_port}"}},
            }
            write(tmp_path, {f"contexts/meta/{hashlib.sha256(name.encode()).hexdigest()}/meta.json": meta})
        write(tmp_path, {"config.json": {"currentContext": "current"}})
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        for env, server in (
            ({}, current),
            ({"DOCKER_CONTEXT": "other"}, other),
            ({"DOCKER_HOST": f"tcp://127.0.0.1:{other.server_port}"}, other),
        ):
            threading.Thread(target=server.handle_request, daemon=True).start()
            assert connect(env).base_url == f"http://127.0.0.1:{server.server_port}"
    with pytest.raises(RunError, match="context does not exist"):
        connect({"DOCKER_CONTEXT": "gone"})


@pytest.fixture
def mac(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setenv("HOME", directory)
        monkeypatch.delenv("HARNESS_STATE_DIR")
        yield Path(directory)


def test_a_mac_keeps_runs_where_colima_can_mount_them_and_labels_them_alike_on_any_network(mac, monkeypatch):
    assert state_directory().parent == mac
    label = home()
    monkeypatch.setattr(socket, "gethostname", lambda: "in-a-cafe")
    assert home() == label
    (state_directory() / "machine").unlink()
    assert home() != label, "another Mac, with the same user name"


def test_a_home_too_long_for_a_socket_is_not_used(mac, monkeypatch):
    for length, fits in ((60, True), (61, False)):
        monkeypatch.setenv("HOME", str(mac).ljust(length, "x"))
        assert _default_state_directory().is_relative_to(Path.home()) == fits


def test_doctor_gives_a_mac_its_own_remedies(mac, monkeypatch):
    monkeypatch.setenv("PATH", str(mac))
    fixes = [diagnosis.fix for diagnosis in examine(None) if not diagnosis.ok]
    assert len(fixes) == 7
    assert all("brew install" in fix for fix in fixes)
