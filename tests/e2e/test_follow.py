"""The host's edits in a running guest: `scant sync`, --follow, and a view that never breaks."""
import os
import shutil
import time
from pathlib import Path

import pytest

from agent_support import npm_package
from harness import PATIENCE, wait_until
from trees import GUEST_GIT, git, repository, save, survey, verdicts, write

pytest_plugins = ["agent_support"]

SHOW = "find . ! -type d | sort | xargs grep '' /dev/null"


def sees(machine, script, expected):
    shown = []
    try:
        wait_until(lambda: shown.append(machine.sh(script, status=None).stdout)
                   or shown[-1] == expected, "the guest sees it", patience=PATIENCE / 10)
    finally:
        assert shown[-1] == expected


@pytest.mark.quick
def test_sync_shows_the_host_wherever_the_guest_has_changed_nothing(scant, start):
    here = scant.workspace
    write(here, dict.fromkeys(["edited", "gone", "mine", "dropped", "kind", "tree/deep/x",
                               "kept/x"], "old"))
    (here / "link").symlink_to("gone")
    machine = start("--hide", "*.pem")
    machine.sh(f"{SHOW}; [ ! -e added ]; echo guest > mine; rm dropped; echo guest > kept/y")
    write(here, dict.fromkeys(["edited", "added", "mine", "dropped", "new/deep/x"], "host"))
    write(here, dict.fromkeys([".env", "new/.env.local", "key.pem"], "SECRET"))
    for name in "gone", "kind", "link":
        (here / name).unlink()
    for name in "tree", "kept":
        shutil.rmtree(here / name)
    write(here, {"kind/inside": "host"})
    (here / "link").symlink_to("added")
    assert machine.sh("cat edited; [ ! -e added ]").stdout == "old"

    scant("sync")
    assert machine.sh(SHOW + "; [ ! -e tree ]").stdout.split() == [
        "./added:host", "./edited:host", "./kept/y:guest", "./kind/inside:host", "./link:host",
        "./mine:guest", "./new/deep/x:host"]
    assert {change["path"] for change in scant.json("diff")["changes"]} == {
        "mine", "dropped", "kept/y"}
    scant("kill")
    assert "--continue" in scant("sync", machine.id, status=125).stderr


def test_a_file_that_was_read_stays_as_it_was_until_a_sync(scant, start):
    write(scant.workspace, {"file": "old", "twice": "old"})
    machine = start()
    machine.sh("cat file twice")
    write(scant.workspace, {"file": "newer"})
    (scant.workspace / "twice").unlink()
    machine.sh("echo 1 > /proc/sys/vm/drop_caches", "--root")
    assert machine.sh("cat file twice; echo + >> file; cat file").stdout == "oldoldold+\n"


def test_watchers_hear_of_each_kind_of_edit(scant, start):
    here = scant.workspace
    write(here, {"src/a": "one", "src/b": ""})
    machine = start("--follow", "--tool", "inotifywait")
    watcher = machine.spawn_sh("""cat src/a > /dev/null
        inotifywait -mr -e create,moved_to,close_write,delete,attrib --format '%e %w%f' . 2>&1 |
            while read -r line; do case $line in Sett*) ;; Watches*) echo ready ;; *) echo "$line"
            esac; done""")

    def hears(event):
        while (line := watcher.stdout.readline().decode()) != event + "\n":
            assert line and "SECRET" not in line and ".env" not in line

    save(here / "src/a", "two")
    hears("MOVED_TO ./src/a")
    assert machine.sh("cat src/a").stdout == "two"
    with open(here / "src/a", "r+") as file:
        file.write("owt")
    hears("CLOSE_WRITE,CLOSE ./src/a")
    sees(machine, "cat src/a", "owt")
    (here / "src/a").chmod(0o700)
    hears("ATTRIB ./src/a")
    write(here, {"src/.env": "SECRET"})
    (here / "src/b").unlink()
    hears("DELETE ./src/b")
    (here / "new").mkdir()
    hears("CREATE,ISDIR ./new")
    machine.sh("ls new")
    write(here, {"new/c": "three"})
    hears("CLOSE_WRITE,CLOSE ./new/c")
    sees(machine, SHOW + "; stat -c %a src/a", "./new/c:three\n./src/a:owt\n700\n")
    assert verdicts(scant, "diff") == {}


def test_the_temporary_file_of_a_hidden_one_is_not_seen(scant, start):
    write(scant.workspace, {".env": "SECRET", "a": ""})
    machine = start("--follow", "--tool", "inotifywait")
    watcher = machine.spawn_sh("""ls > /dev/null; inotifywait -m -e create --format %f . 2>&1 |
        while read -r line; do case $line in Sett*) ;; Watches*) echo ready ;; *) echo "$line"
        esac; done""")
    (scant.workspace / "sedXYZ").write_text("SECRET")
    time.sleep(0.05)
    (scant.workspace / "sedXYZ").rename(scant.workspace / ".env")
    write(scant.workspace, {"last": ""})
    assert watcher.stdout.readline() == b"last\n"


def test_what_was_applied_or_only_rewritten_is_followed_again(scant, start):
    here = scant.workspace
    write(here, {"edited": "old\n", "same": "old\n", "removed": "old\n"})
    machine = start("--follow")
    machine.sh("""echo guest >> edited; cp same t; mv t same; rm removed
                  mkdir -p made/deep; echo guest > made/deep/new""")
    scant("apply")
    write(here, dict.fromkeys(["edited", "same", "removed", "made/deep/new", "made/more"], "host"))
    sees(machine, SHOW, "./edited:host\n./made/deep/new:host\n./made/more:host\n"
                        "./removed:host\n./same:host\n")
    assert verdicts(scant, "diff") == {}
    machine.sh("echo + >> made/deep/new; mv made moved; rm edited")
    scant("kill")
    scant("apply", machine.id)
    assert {path: data for path, (_, data) in survey(here).items() if data} == {
        "moved/deep/new": b"host+\n", "moved/more": b"host", "removed": b"host", "same": b"host"}


def test_no_node_that_the_guest_holds_comes_to_show_a_hidden_file(scant, start):
    here = scant.workspace
    repository(here, {".env.local": "tracked"})
    machine = start("--follow", "--hide", "/vault/")
    machine.sh("echo mine > .env; mkdir vault; echo mine > vault/a; cat .env.local")
    holder = machine.spawn_sh("""exec 3< .env 4< .env.local; echo ready; read go
        for file in /dev/fd/3 /dev/fd/4; do cat $file || :; stat -L $file; cat $file || :; done
        grep -r . vault""")
    scant("apply", "--allow", ".env")
    machine.sh("echo unapplied > vault/b")
    git(here, "rm", "-q", "--cached", ".env.local")
    for name in ".env", ".env.local", "vault/a", "vault/new":
        with open(here / name, "a") as file:
            file.write("SECRET")
    scant("sync")
    machine.sh("echo 1 > /proc/sys/vm/drop_caches", "--root")
    output = holder.communicate(b"go\n")[0]
    assert b"vault/a:mine" in output and b"SECRET" not in output


def test_the_guest_keeps_what_it_wrote_at_a_hidden_path_once_that_is_applied(scant, start):
    machine = start("--follow", "--hide", "*.log")
    machine.sh("echo mine > a.log")
    scant("apply")
    scant("sync")
    assert machine.sh("cat a.log").stdout == (scant.workspace / "a.log").read_text() == "mine\n"


def test_a_save_from_an_older_reading_is_a_conflict_and_an_append_is_not(scant, start):
    write(scant.workspace, dict.fromkeys(["saved", "appended", "backed"], "old\n"))
    machine = start()
    machine.sh("cat *; mv backed kept; cp kept backed")
    write(scant.workspace, dict.fromkeys(["saved", "appended", "backed"], "host\n"))
    scant("sync")
    assert machine.sh("echo guest 1<> saved; echo guest >> appended; cat backed").stdout == "host\n"
    changes = scant.json("diff")["changes"]
    assert {change["path"]: bool(change["conflict"]) for change in changes} == {
        "saved": True, "appended": False, "kept": False}
    assert "+old\n" in scant("diff", "kept").stdout


def test_make_rebuilds_from_an_edit_older_than_its_last_build(scant, start):
    write(scant.workspace, {"Makefile": "out: in\n\tcp in out\n", "in": "one"})
    machine = start("--tool", "make")
    machine.sh("cat in")
    write(scant.workspace, {"in": "two"})
    assert machine.sh("make -s; cat out").stdout == "one"
    scant("sync")
    assert machine.sh("make -s; cat out").stdout == "two"


@pytest.mark.slow_in_rig
@pytest.mark.parametrize("flags", [[], ["--follow"]], ids=["fixed", "followed"])
def test_git_survives_commits_a_rebase_and_gc_on_the_host(scant, start, flags):
    here = scant.workspace

    def commit(name, size=100):
        write(here, {name: os.urandom(size)})
        git(here, "add", name)
        git(here, "commit", "-qm", name)

    def check():
        machine.sh("echo 3 > /proc/sys/vm/drop_caches", "--root")
        result = machine.sh("git fsck --no-dangling; git log -p > /dev/null; git log --format=%s")
        assert result.stderr == ""
        return result.stdout.split()

    repository(here, {"a": ""})
    commit("packed", 3 << 20)
    git(here, "gc", "-q")
    commit("loose")
    commit("last")
    machine = start("--tool", "git", *flags)
    machine.sh("git status --short")
    first = ["last", "loose", "packed", "First"]

    commit("newer")
    git(here, "rebase", "-q", "--onto", "HEAD~4", "HEAD~2")
    git(here, "reflog", "expire", "--expire=now", "--all")
    git(here, "gc", "-q", "--prune=now")
    if flags:
        sees(machine, "git log --format=%s; git status --short", "newer\nlast\nFirst\n")
    else:
        assert check() == first
        scant("sync")
    assert check() == ["newer", "last", "First"]
    assert machine.sh("git status --short").stdout == ""


@pytest.mark.slow_in_rig
def test_head_does_not_move_under_what_the_guest_has_staged(scant, start):
    here = scant.workspace
    repository(here, {"a": "", "b": ""})
    machine = start("--tool", "git", "--follow")
    machine.sh("echo guest > a; git add a")
    write(here, {"b": "host"})
    git(here, "commit", "-qam", "Host")
    git(here, "branch", "other")
    git(here, "gc", "-q")
    scant("sync")
    result = machine.sh(GUEST_GIT + "git commit -qm Guest; git log --format=%s --name-only -1")
    assert result.stdout.split() == ["Guest", "a"]
    assert machine.sh("git log --format=%s; git fsck").stdout.split() == ["Guest", "First"]


@pytest.fixture
def vite(scant):
    prefix = npm_package("vite", "8.4.6")
    scant.env["PATH"] = f"{Path(shutil.which('node')).parent}:{scant.env['PATH']}"
    return ["--tool", "node", "--mount", f"{prefix}/lib/node_modules:/opt/node_modules"]


@pytest.mark.slow
def test_vite_serves_an_edit_that_is_saved_on_the_host(scant, start, vite):
    """Vite keeps what it has transformed until its watcher says that the file has changed."""
    write(scant.workspace, {"index.html": '<script type="module" src="/main.ts"></script>',
                            "main.ts": "const word: string = 'before'; console.log(word)"})
    machine = start("--follow", "--memory", "1G", *vite)
    machine.spawn_sh("echo ready; node /opt/node_modules/vite/bin/vite.js --host 127.0.0.1")

    def serves(word):
        fetched = machine.sh("wget -qO- http://127.0.0.1:5173/main.ts", status=None).stdout
        return f'word = "{word}"' in fetched

    wait_until(lambda: serves("before"), "Vite is up", patience=3 * PATIENCE)
    for word in "after", "again":
        save(scant.workspace / "main.ts", f"const word: string = '{word}'; console.log(word)")
        wait_until(lambda: serves(word), "Vite serves the edit")
