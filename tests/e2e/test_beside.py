"""A seeded property test: the host and the guest edit side by side, and a model says what each must
have after every sync, apply, merge, overwrite and --continue. Its merges are `git merge-file`'s."""
import contextlib
import random
import subprocess

import pytest

from harness import PATIENCE, wait_until
from trees import lines, survey, write

pytest_plugins = ["agent_support"]

PATHS = [f"{folder}{name}" for folder in ("", "d/", "new/deep/") for name in "abc"]
HIDDEN = [".env", "d/.env.local", "new/key.pem", "new/deep/.env"]
LINES = 9


class Model:
    def __init__(self, scant, start, seed, follows):
        self.scant, self.start, self.random = scant, start, random.Random(seed)
        self.flags = ["--hide", "*.pem", *(["--follow"] if follows else [])]
        self.follows, self.edits = follows, 0
        self.host = {path: lines(LINES) for path in PATHS[:5]}
        self.guest = dict(self.host)
        self.base = {}  # of each path that the guest has touched; None if there was no file
        write(scant.workspace, self.host)
        self.machine = start(*self.flags)

    def edited(self, text, side):
        self.edits += 1
        rows = (text or lines(LINES)).splitlines(keepends=True)
        at = self.random.randrange(len(rows))
        rows[at:at + self.random.randrange(2)] = [f"{side} {self.edits}\n"]
        return "".join(rows)

    def set_host(self, path, text):
        self.host[path] = text
        if text is None:
            del self.host[path]

    def set_guest(self, path, text):
        self.base.setdefault(path, self.guest.get(path))
        self.guest[path] = text
        if text is None:
            del self.guest[path]

    def changes(self):
        return {path for path, base in self.base.items()
                if self.guest.get(path) not in (base, self.host.get(path))}

    def conflicts(self):
        return {path for path in self.changes() if self.host.get(path) != self.base[path]}

    def catch_up(self):
        self.base = {path: base for path, base in self.base.items() if base != self.guest.get(path)}
        self.guest = {path: text for path, text in {**self.host, **{
            path: self.guest.get(path) for path in self.base}}.items() if text is not None}

    def host_edits(self, path):
        self.set_host(path, self.edited(self.host.get(path), "host"))
        written = self.random.choice([path, "../saved"])
        write(self.scant.workspace, {written: self.host[path]})
        (self.scant.workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (self.scant.workspace / written).rename(self.scant.workspace / path)

    def host_removes(self, path):
        self.set_host(path, None)
        (self.scant.workspace / path).unlink(missing_ok=True)

    def host_touches(self, path):
        if path in self.host:
            (self.scant.workspace / path).touch()

    def host_hides(self, _):
        write(self.scant.workspace, {self.random.choice(HIDDEN): "SECRET\n"})

    def guest_edits(self, path):
        self.set_guest(path, self.edited(self.guest.get(path), "guest"))
        script = self.random.choice([f"cat > {path}", f"cat > t; mv t {path}"])
        self.machine.sh(f"mkdir -p $(dirname {path}); {script}", input=self.guest[path])

    def guest_rewrites(self, path):
        if path in self.guest:
            self.set_guest(path, self.guest[path])
            self.machine.sh(f"cp {path} t; mv t {path}")

    def guest_removes(self, path):
        if path in self.guest:
            self.set_guest(path, None)
            self.machine.sh(f"rm {path}")

    def guest_moves(self, path):
        to = self.random.choice(PATHS)
        if path in self.guest and to != path:
            self.edits += 1
            self.set_guest(to, self.guest[path] + f"moved {self.edits}\n")
            self.set_guest(path, None)
            self.machine.sh(f"mkdir -p $(dirname {to}); mv {path} {to}; "
                            f"echo moved {self.edits} >> {to}")

    def syncs(self, _):
        self.scant("sync", self.machine.id)
        self.catch_up()

    def continues(self, _):
        self.scant("kill", self.machine.id)
        self.base = {path: self.base[path] for path in self.changes()}
        self.machine = self.start(*self.flags, "--continue", self.machine.id)
        self.catch_up()

    def take(self, results):
        for path, text in results.items():
            self.set_host(path, text)
            self.base[path] = self.guest.get(path)

    def merge(self, path):
        if path not in self.host or path not in self.guest:
            return None
        write(self.scant.root, {"1": self.host[path], "2": self.base[path] or "",
                                "3": self.guest[path]})
        merged = subprocess.run(["git", "merge-file", "-p", "1", "2", "3"], cwd=self.scant.root,
                                stdout=subprocess.PIPE, text=True)
        return None if merged.returncode else merged.stdout

    def applies(self, _):
        self.scant("apply", self.machine.id, status=1 if self.conflicts() else 0)
        self.take({} if self.conflicts() else {path: self.guest.get(path)
                                               for path in self.changes()})

    def merges(self, _):
        self.scant("apply", self.machine.id, "--merge", "--skip-conflicts")
        self.take({**{path: self.guest.get(path) for path in self.changes() - self.conflicts()},
                   **{path: text for path in self.conflicts() if (text := self.merge(path))}})

    def overwrites(self, _):
        for path in sorted(self.conflicts())[:1]:
            self.scant("apply", self.machine.id, "--overwrite", path, "--", path)
            kept = self.machine.record()["folder"].glob(f"overwritten/*/{path}")
            assert path not in self.host or self.host[path] in [one.read_text() for one in kept]
            self.take({path: self.guest.get(path)})

    def shown(self):
        found = {}
        script = "find . -type f | xargs grep '' /dev/null"
        for row in self.machine.sh(script, status=None).stdout.splitlines(keepends=True):
            path, _, text = row.partition(":")
            found[path[2:]] = found.get(path[2:], "") + text
        assert "SECRET" not in str(found)
        return found

    def check(self):
        if self.follows:
            self.catch_up()
            with contextlib.suppress(AssertionError):
                wait_until(lambda: self.shown() == self.guest, "the guest sees it", PATIENCE / 10)
        assert self.shown() == self.guest
        assert {path: data.decode() for path, (_, data) in survey(self.scant.workspace).items()
                if data and path not in HIDDEN} == self.host
        listed = [change for change in self.scant.json("diff", self.machine.id)["changes"]
                  if change["type"] == "file"]
        assert {change["path"] for change in listed} == self.changes()
        assert {change["path"] for change in listed if change["conflict"]} == self.conflicts()

    def step(self):
        action = self.random.choices(*zip(
            (self.host_edits, 12), (self.host_removes, 2), (self.host_touches, 2),
            (self.host_hides, 2), (self.guest_edits, 12), (self.guest_rewrites, 2),
            (self.guest_removes, 2), (self.guest_moves, 2), (self.syncs, 5), (self.continues, 2),
            (self.applies, 2), (self.merges, 5), (self.overwrites, 3)))[0]
        path = self.random.choice(PATHS)
        print(action.__name__, path)
        action(path)


@pytest.mark.parametrize("follows", [False, True], ids=["synced", "followed"])
@pytest.mark.parametrize("seed, steps", [
    pytest.param(1, 50, marks=pytest.mark.slow_in_rig),
    *(pytest.param(seed, 200, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_no_edit_is_lost_and_no_hidden_file_is_seen(scant, start, seed, steps, follows):
    model = Model(scant, start, seed, follows)
    for _ in range(steps):
        model.check()
        model.step()
    model.check()
