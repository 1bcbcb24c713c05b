"""The harness as a hosted runner or a Mac would run it."""

import os
import shutil

from support import HARNESS, ROOT, require

COMPOSE_2_38 = ROOT / ".tools/compose-2.38"


def as_a_hosted_runner(repo):
    """Not root, through the relay, and with Compose 2.38.2. Call it once the files are written."""
    require(COMPOSE_2_38.exists(), "Compose 2.38.2")
    home = repo.state / "home"
    (home / ".docker").mkdir(parents=True)
    (home / ".docker/cli-plugins").symlink_to(COMPOSE_2_38 / "cli-plugins")
    repo.env |= {"HARNESS_ROUTER": "relay", "DOCKER_CONFIG": str(home / ".docker")}
    if os.getuid():
        return HARNESS
    repo.root = shutil.copytree(repo.root, home / "repo", symlinks=True)
    repo.e2e = repo.root / "tests/e2e"
    for path in (repo.state, *repo.state.rglob("*")):
        os.chown(path, 65534, 65534, follow_symlinks=False)
    group = os.stat("/var/run/docker.sock").st_gid
    # Python may be under root's home. Only if so may it read what is not its own.
    is_open = all(
        path.stat().st_mode & 1 for start in (ROOT, os.path.realpath(HARNESS[0])) for path in type(ROOT)(start).parents
    )
    reading = [] if is_open else ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *reading, "--reuid=65534", "--regid=65534", f"--groups={group}", "env", f"HOME={home}", *HARNESS]
