"""--tool with the programs that this host really has."""
import os
import shutil
import subprocess

import pytest

from harness import TOP
from users import become_ordinary

MAKEFILE = """\
size: main.o text.o buffer.o error.o fd.o
\t$(CC) -o $@ $^ -lm
CFLAGS = -D_GNU_SOURCE -Isrc
VPATH = src/base
"""
MAIN = """\
#include <stdio.h>
#include "base/text.h"
int main(void) { return puts(text_size(3 << 20).text) < 0; }
"""


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in folder.rglob("*")}


@pytest.mark.parametrize("user", [
    pytest.param("root", marks=[pytest.mark.skipif(os.geteuid() != 0, reason="needs root"),
                                pytest.mark.slow_in_rig]),
    "ordinary"])
def test_a_c_repository_builds_and_the_hosts_folder_is_unchanged(scant, user):
    """The project is a part of scant's own source, with a makefile."""
    shutil.copytree(TOP / "src/base", scant.workspace / "src/base")
    (scant.workspace / "Makefile").write_text(MAKEFILE)
    (scant.workspace / "main.c").write_text(MAIN)
    git = "git -c user.name=a -c user.email=a@a.test"
    subprocess.run(f"git init -q; git add .; {git} commit -qm first", shell=True, check=True,
                   cwd=scant.workspace, env=scant.env)
    if user == "ordinary":
        become_ordinary(scant)
    before = snapshot(scant.workspace)
    script = f"""make -s; ./size
        git add size; {git} commit -qm second; git log --format=%s
        test "$(git config core.checkStat)" = minimal
        python3 -c 'import json, sqlite3, ssl; print(json.dumps(open("size", "rb").read(4).hex()))'
        """
    tools = [f"--tool={name}" for name in ("gcc", "make", "git", "python3")]
    assert scant.sh(script, *tools).stdout == '3 MiB\nsecond\nfirst\n"7f454c46"\n'
    assert snapshot(scant.workspace) == before


SHELLS = """import glob, os
print([path for name in ("sh", "bash", "dash", "busybox") for path in glob.glob("/**/bin/" + name)
       + glob.glob("/bin/" + name)], sorted(os.listdir("/root") + os.listdir("/home")))"""


@pytest.mark.quick
def test_python_on_nothing_has_no_shell(scant):
    result = scant.run("--image", "nothing", "--tool", "python3", "--root", "--", "python3", "-c",
                       SHELLS)
    assert result.stdout == "[] ['guest']\n" and "shell" not in result.stderr


@pytest.mark.once
def test_a_tool_that_needs_a_shell_brings_one_and_says_so(scant):
    (scant.workspace / "Makefile").write_text("all:\n\t@echo $$((6 * 7))\n")
    result = scant.run("--image", "nothing", "--tool", "make", "--", "make")
    assert result.stdout == "42\n" and "--tool make needs one" in result.stderr


@pytest.mark.once
def test_real_programs_win_over_busybox_and_bring_only_public_files(scant):
    script = """sed --version | head -n 1; sqlite3 :memory: 'select 6 * 7'
        curl -s file:///etc/hosts
        grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; cut -d: -f1 /etc/passwd; echo
        find /etc /home /root /var -type f"""
    told, files = scant.sh(script, "--root", "--tool=sed", "--tool=sqlite3",
                           "--tool=curl").stdout.split("\n\n")
    version, answer, hosts, _, roots, *users = told.splitlines()
    assert "GNU sed)" in version and answer == "42" and "scant" in hosts and int(roots) > 50
    assert users == ["root", "guest"]
    own = {f"/etc/{name}" for name in ("passwd", "group", "hosts", "resolv.conf", "nsswitch.conf",
                                       "filesystems", "ssl/certs/ca-certificates.crt")}
    others = sorted(set(files.split()) - own)
    owners = subprocess.run(["dpkg", "-S", *others], check=True, capture_output=True, text=True)
    packages = {line.split(":")[0] for line in owners.stdout.splitlines()}
    changed = subprocess.run(["dpkg", "--verify", *packages], capture_output=True, text=True)
    assert not set(changed.stdout.split()) & set(others)


@pytest.mark.once
def test_a_changed_configuration_file_stays_on_the_host(scant):
    if os.geteuid() != 0:
        pytest.skip("needs root, to lay a changed file over the host's in a mount namespace")
    (scant.root / "changed").write_text("a secret\n")
    scant.env["XDG_CACHE_HOME"] = str(scant.root / "cache")
    scant.prefix = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/rpc; exec "$@"',
                    str(scant.root / "changed")]
    result = scant.sh("ls /etc", "--tool", "netbase")
    assert "protocols" in result.stdout.split() and "rpc" not in result.stdout.split()
    assert "does not get them: /etc/rpc" in result.stderr


GO = 'package main\nimport "fmt"\nfunc main() { fmt.Println(6 * 7) }\n'
LANGUAGES = {
    "g++": """echo '#include <cstdio>
        int main() { try { throw 42; } catch (int n) { std::puts(n ? "42" : ""); } }' >a.cc
        g++ a.cc; ./a.out""",
    "npm": """mkdir p; echo '{"name": "p", "version": "1.0.0"}' >p/package.json
        echo 'module.exports = 42' >p/index.js; npm pack ./p >&2
        npm install --offline --no-audit ./p-1.0.0.tgz >&2; node -p 'require("p")'""",
    "pip": """mkdir -p w/p-1.dist-info; cd w; echo 'n = 42' >p.py; cd p-1.dist-info; : >RECORD
        printf 'Metadata-Version: 2.1\\nName: p\\nVersion: 1\\n' >METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >WHEEL; cd ..
        python3 -m zipfile -c ../p-1-py3-none-any.whl *; cd ..
        pip install -q --no-index --target t p-1-py3-none-any.whl
        cd t; python3 -c 'import p; print(p.n)'""",
    "go": f"echo '{GO}' >a.go; go run a.go",
    "cargo": """cargo init -q --vcs none --name a
        echo 'fn main() { println!("{}", 6 * 7); }' >src/main.rs; cargo run -q --offline""",
    "java": """echo 'class A { public static void main(String[] a) { System.out.println(42); } }' \\
        >A.java; java A.java""",
    "perl": "perl -MPOSIX -MFile::Temp -MJSON::PP -le 'print POSIX::floor(42.5)'",
}


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("tool", LANGUAGES)
def test_a_language_works_as_this_user_has_installed_it(scant, tool):
    """With the user's own PATH and home, so through any version manager."""
    if not shutil.which(tool):
        pytest.skip(f"this host has no {tool}")
    scant.env.update(PATH=os.environ["PATH"], HOME=os.environ["HOME"])
    result = scant.sh(LANGUAGES[tool], "--tool", tool, "--memory", "1G", "--discard")
    assert result.stdout == "42\n"
