"""Small Compose files on the scenarios' image."""

from support import IMAGE

IDLE = "exec sleep 600"


def service(script=IDLE, **more):
    return {"image": IMAGE, "command": ["sh", "-c", script], **more}


def web(text="hello", port=8080, **more):
    return service(f"echo {text} > /tmp/index.html; exec busybox httpd -f -p {port} -h /tmp", **more)


def health(test, **more):
    return {"test": ["CMD-SHELL", test], **more}


def get(url, text="hello\n"):
    return {
        "kind": "Test",
        "spec": {"request": {"http": {"method": "GET", "url": url}}, "expect": {"http": {"status": 200, "text": text}}},
    }


def run_in(name, command, stdout):
    return {
        "kind": "Test",
        "spec": {"request": {"exec": {"service": name, "command": command}}, "expect": {"exec": {"stdout": stdout}}},
    }


def stack(services, **more):
    return {"compose.yaml": {"services": services, **more}}
