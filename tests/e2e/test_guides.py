"""The commands of the README and the guides, as a new user would type them: every `sh` block of a
page in turn, with an installed scant, as an ordinary user with an empty home."""
import json
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

import agent_mocks
from agent_support import npm_package
from door_support import SECRET, Handler, Server, proxy_to, run
from harness import BUILD, PATIENCE, TOP
from trees import repository, write

pytest_plugins = ["door_support"]
pytestmark = pytest.mark.once

NOBODY = 65534


@pytest.fixture(scope="module")
def programs():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder)
        yield next(Path(folder).glob("**/bin/scant")).parent


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "project").mkdir()
        yield Path(folder)


def follow(page, programs, home, **variables):
    """Returns all that the page's commands printed."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (TOP / page).read_text(), re.M | re.S)
    user = []
    if os.geteuid() == 0:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", home)
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    script = 'exec 2>&1 </dev/null; trap \'echo "status $?"; scant kill --all; exit 0\' EXIT\n'
    output = run(*user, "bash", "-ec", script + "".join(blocks), cwd=home / "project",
                 timeout=7 * PATIENCE,
                 env={"PATH": f"{programs}:{home}/.local/bin:/usr/bin:/bin", "HOME": str(home),
                      **variables})
    assert "status 0\n" in output, output
    return output


def test_the_readme(programs, home, network):
    wheel = home / "requests-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("requests-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr("requests-1.0.dist-info/METADATA",
                         "Metadata-Version: 2.1\nName: requests\nVersion: 1.0\n")

    class Index(Handler):
        def serve_(self):
            self.reply(f'<!DOCTYPE html><a href="{wheel.name}">it</a>'.encode(),
                       Content_Type="text/html")

        def serve_ok(self):
            self.reply(wheel.read_bytes())

    write(home / "project", {"Makefile": "hello:\n", "hello.c": "int main(void) { return 0; }\n"})
    with Server(handler=Index) as index:
        output = follow("README.md", programs, home,
                        PIP_INDEX_URL=f"http://127.0.0.1:{index.server_port}/simple/")
    assert re.search(r"added +hello\n", output)
    assert (home / "project" / wheel.name).read_bytes() == wheel.read_bytes()


def test_the_guide_to_analysis(programs, home):
    output = follow("docs/guide-analysis.md", programs, home)
    assert output.count("a,2\n") == 2
    for shown in ("$1 = 42", "New value = 41", "GET /hello", "/tmp/image/logins.db"):
        assert shown in output
    assert os.listdir(home / "project/evidence") == ["logins.db"]
    assert os.listdir(home / ".local/state/scant/live") == []


def test_the_guide_to_auditing(programs, home, network):
    shutil.copytree(TOP / "docs/examples/untrusted", home / "project", dirs_exist_ok=True)
    output = follow("docs/audit.md", programs, home)
    shown = re.search(r"^    Run \w+(:.*?)^    \.\.\.", (TOP / "docs/audit.md").read_text(),
                      re.M | re.S)
    assert shown and re.sub(r"(?m)^    ", "", shown[1]) in output
    assert "deps.example.test" in (home / "report.html").read_text()
    assert not (home / "project/.git").exists()


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def claude(request, home):
    """Ask for it before `network`."""
    if request.param == "real":
        shutil.copytree(npm_package("@anthropic-ai/claude-code", "2.1.358"), home / ".local",
                        symlinks=True)
    else:
        write(home, {".local/bin/claude": f"#!/bin/sh\n{agent_mocks.SCRIPT}\n"})
        (home / ".local/bin/claude").chmod(0o755)


def test_the_guide_to_an_unattended_agent(programs, home, claude, network, pki):
    repository(home / "project", {"notes.txt": "broken\n"})
    with Server(pki, handler=agent_mocks.Anthropic) as mock, proxy_to(mock) as proxy:
        output = follow("docs/guide-agent.md", programs, home, ANTHROPIC_API_KEY=SECRET,
                        HTTPS_PROXY=f"http://127.0.0.1:{proxy.server_port}",
                        SSL_CERT_FILE=shutil.copy(pki / "ca.pem", home))
    assert "-broken\n+mended\n" in output and SECRET not in output
    assert (home / "project/notes.txt").read_text() == "mended\n"
    assert json.loads((home / "overnight.result").read_text())["stop"]["reason"] == "exit"
