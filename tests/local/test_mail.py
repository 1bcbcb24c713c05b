import smtplib
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import free_port, write

import harness
from harness.protocols.smtp.mail import SeenMail
from harness.protocols.smtp.server import MAX_MAIL_BYTES
from harness.protocols.tls import Authority


class Mailer:
    """An application that, asked for /NAME, calls `act(NAME)`."""

    def __init__(self):
        self.port, self.act, self.url, self.trust = free_port(), None, None, None

    def connect(self):
        return smtplib.SMTP("127.0.0.1", self.port, "app", timeout=10)

    def send(self, mail):
        with self.connect() as client:
            if isinstance(mail, bytes):
                client.sendmail("shop@example.com", ["ann@example.com"], mail)
            else:
                client.send_message(mail, "bounces@example.com")

    def files(self, entries, **service):
        services = [{"id": "mail", "kind": "smtp", "address": f"127.0.0.1:{self.port}", **service}]
        write(".", {"env.json": {"kind": "Environment", "spec": {"services": services}}})
        for number, entry in enumerate(entries):
            pattern = {key: value for key, value in entry.items() if key != "count"}
            call = {"service_id": "mail", "count": entry.get("count", 1), "smtp": pattern}
            request = {"http": {"method": "GET", "url": self.url + "/{{ unique }}"}}
            spec = {"request": request, "expect": {"http": {"status": 200}, "calls": [call]}}
            write("tests", {f"t{number:02}.json": {"kind": "Test", "spec": spec}})

    def run(self, act, *entries, quiet=0.02, jobs=1, **service):
        self.act = act
        self.files(entries, **service)
        return harness.run_tests(["tests"], "env.json", quiet=quiet, deadline=quiet + 0.1, jobs=jobs).tests


@pytest.fixture
def mailer(monkeypatch):
    made = Mailer()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            made.act(self.path[1:])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def note_authority(self, file, create=Authority.__init__):
        create(self, file)
        made.trust = ssl.create_default_context(cafile=file)

    monkeypatch.setattr(Authority, "__init__", note_authority)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        made.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield made
        server.shutdown()


def welcome(name="Zoë", encoding="base64", charset="utf-8"):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = '"Müller, Söhne" <shop@example.com>', "Grüße " * 20 + "!"
    mail["To"], mail["Cc"], mail["Bcc"] = "Ann <Ann@Example.com>", "cat@example.com", "audit@example.com"
    mail.set_content(f"Hallo {name},\n.\nschön: http://shop/confirm?a=1\n", cte=encoding, charset=charset)
    mail.add_alternative("<p>Schön</p>", subtype="html", cte=encoding, charset=charset)
    mail.add_attachment("an invoice", filename="invoice.txt")
    return mail


def outcomes(tests):
    return [test.error or [deviation.field for deviation in test.deviations][1:] or test.status for test in tests]


@pytest.mark.parametrize("form", [("base64", "utf-16"), ("quoted-printable", "iso-8859-1"), ("8bit", "utf-8")])
def test_each_key_is_green_and_red_on_the_decoded_mail(mailer, form):
    text = "Hallo Zoë,\n.\nschön: http://shop/confirm?a=1\n"
    mail = welcome("Zoë", *form) if form[1] != "utf-16" else welcome()
    if form[1] == "utf-16":
        part = mail.get_body(["plain"])
        part.set_content(text.encode("utf-16"), "text", "plain", params={"charset": "utf-16"})
    right = {
        "to": "ann@example.com",
        "from": "shop@example.com",
        "subject": "Grüße " * 20 + "!",
        "text": text,
        "html": "<p>Schön</p>",
    }
    wrong = {
        "to": "bob@example.com",
        "from": "bounces@example.com",
        "subject": "Grüße",
        "text": {"$contains": "invoice"},
        "html": {"$regex": "Hallo"},
    }
    tests = mailer.run(lambda _: mailer.send(mail), right, *(right | {key: value} for key, value in wrong.items()))
    assert outcomes(tests) == ["passed", *([f"calls.mail.{key}"] for key in wrong)]


def test_any_recipient_of_the_envelope_matches_in_any_case(mailer):
    entries = [{"to": to, "count": 0} for to in ("AUDIT@example.com", {"$regex": "^Cat@"}, "bob@example.com")]
    tests = mailer.run(lambda _: mailer.send(welcome()), *entries, {"count": 0})
    assert outcomes(tests) == ["failed", "failed", "passed", "failed"]


def test_a_unique_inside_base64_names_the_mail(mailer):
    entry = {"text": {"$contains": "Hallo {{ unique }},"}}
    tests = mailer.run(lambda name: mailer.send(welcome(name)), *[entry] * 4, jobs=4)
    assert [(test.status, len(test.calls)) for test in tests] == [("passed", 1)] * 4


@pytest.mark.parametrize("way", ["plain", "starttls", "tls"])
def test_any_login_is_taken_with_and_without_tls(mailer, way):
    def act(_):
        for mechanism in ("plain", "login", "cram_md5"):
            if way == "tls":
                client = smtplib.SMTP_SSL("127.0.0.1", mailer.port, "app", context=mailer.trust, timeout=10)
            else:
                client = mailer.connect()
            with client:
                if way == "starttls":
                    client.starttls(context=mailer.trust)
                client.ehlo()
                client.user, client.password = "anyone", "x" * 2000
                client.auth(mechanism.upper().replace("_", "-"), getattr(client, f"auth_{mechanism}"))
                client.sendmail("a@example.com", ["b@example.com"], b"\r\n" + b"x" * 5000, ["AUTH=<>"])

    tests = mailer.run(act, {"text": "x" * 5000, "count": 3}, {"text": "y", "count": 0}, tls=way != "plain")
    assert outcomes(tests) == ["passed", "passed"]


def begin_a_mail(mailer):
    mailer.client = client = mailer.connect()
    client.ehlo(), client.mail("a@example.com"), client.rcpt("b@example.com"), client.docmd("DATA")
    client.send(b"Subject: no carriage returns\n\nhello\n.\n")
    return client


def say(mailer, data):
    with socket.create_connection(("127.0.0.1", mailer.port), 10) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(1000):
            pass


def distrust(mailer):
    client = mailer.connect()
    client.ehlo(), client.docmd("STARTTLS")
    ssl.create_default_context().wrap_socket(client.sock, server_hostname="localhost")


@pytest.mark.parametrize(
    ("act", "tls", "said"),
    [
        (lambda m: say(m, b"POST /send HTTP/1.1\r\n\r\n"), False, "mail got"),
        (lambda m: say(m, b"no end of line"), False, "without waiting"),
        (lambda m: smtplib.SMTP_SSL("127.0.0.1", m.port, "app"), False, "TLS at a plain port"),
        (distrust, False, "give the service `tls: true`"),
        (distrust, True, "trust $E2E_CA_FILE"),
        (lambda m: begin_a_mail(m).close(), False, "never finished"),
        (begin_a_mail, False, "never finished"),
        (lambda m: m.send(b"\r\n" + b"x" * MAX_MAIL_BYTES), False, "more than 32 MiB"),
        (lambda m: m.send(b"Content-Type: text/plain; charset=nope\r\n\r\nhi"), False, "character set (nope)"),
        (lambda m: m.send(b"Content-Transfer-Encoding: base64\r\n\r\nc2Vjc"), False, "cannot be undone"),
        (lambda m: m.send(b"Content-Type: multipart/mixed\r\n\r\nsecret"), False, "cannot be told apart"),
        (lambda m: m.send(b"Content-Type: text/html\r\n\r\n<p>secret"), False, "has only html"),
    ],
)
def test_what_cannot_be_read_does_not_pass_for_silence(mailer, act, tls, said):
    def attempt(_):
        with suppress(OSError):
            act(mailer)

    [test] = mailer.run(attempt, {"text": {"$contains": "secret"}, "count": 0}, tls=tls, quiet=0.4)
    assert said in (test.error or test.status)


def test_health_checks_are_silence(mailer):
    def probe(_):
        say(mailer, b""), say(mailer, b"QUIT\r\n")
        with mailer.connect() as client:
            client.ehlo(), client.noop()

    assert outcomes(mailer.run(probe, {"count": 0})) == ["passed"]


def test_a_mail_is_described_for_captures():
    content = b"Subject: Gr\xc3\xbc\xc3\x9fe\r\nContent-Type: text/html\r\n\r\nhttp://a/?b&amp;c\r\n"
    mail = SeenMail("a@b", ["c@d"], content)
    assert mail.describe() == {
        "to": ["c@d"],
        "from": "a@b",
        "subject": "Grüße",
        "text": "",
        "html": "http://a/?b&amp;c",
    }
    assert mail.text == "http://a/?b&c"
    flowed = b"Content-Type: text/plain; format=flowed; delsp=yes\r\n\r\nhttp://a/ \r\nb\r\n-- \r\nAnn"
    assert SeenMail("a@b", ["c@d"], flowed).text == "http://a/b\n-- \nAnn"


def test_a_red_test_shows_the_mail_from_the_command_line(mailer):
    def act(_):
        with mailer.connect() as client:
            client.starttls(context=ssl._create_unverified_context())
            client.sendmail("a@example.com", ["b@example.com"], b"Subject: Bye\r\nContent-Type: text/html\r\n\r\n<p>Go")

    mailer.act = act
    mailer.files([{"to": "b@example.com", "subject": "Hi"}], tls=True)
    command = [
        sys.executable,
        "-m",
        "harness",
        "test",
        "tests",
        "--env",
        "env.json",
        "--quiet",
        "20ms",
        "--deadline",
        "100ms",
    ]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stderr
    for part in ("1 call of mail to b@example.com", 'expected "Hi", got "Bye"', 'mail "Bye" to b@example.com', "<p>Go"):
        assert part in ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("entry", "service", "said"),
    [
        ({"to": "Ann <ann@example.com>"}, {}, r"t00.json:\d+: .*without a name"),
        ({"from": {"$not": "shop"}}, {}, r"t00.json:\d+: .*use \$contains"),
        ({"to": {"$length": 2}}, {}, r"t00.json:\d+: .*for each recipient"),
        ({"subjet": "a"}, {}, "did you mean 'subject'"),
        ({}, {"mode": "real"}, r"env.json:\d+: .*remove 'mode'"),
        ({}, {"fixtures": [{"when": {"grpc": {"method": "A"}}, "fault": "hang"}]}, "remove 'fixtures'"),
        ({}, {"kind": "http"}, "needs 'mode'"),
    ],
)
def test_misuse_is_refused(mailer, entry, service, said):
    with pytest.raises(harness.Refused, match=said):
        mailer.run(None, entry, **service)
