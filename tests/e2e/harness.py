"""Runs build/scant as a user would, each test in folders of its own."""
import json
import os
import re
import subprocess
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SCANT_TEST_BUILD", TOP / "build"))
ENGINE = os.environ.get("SCANT_TEST_ENGINE", "qemu")
IN_RIG = "SCANT_RIG" in os.environ
# Only ends a test that hangs. No test asserts how long something took.
PATIENCE = int(os.environ.get("SCANT_TEST_PATIENCE", 900 if IN_RIG else 400))
EMULATION_NOTICE = "scant: libvirt will emulate the guest outside scant's jail"


def wait_until(condition, what, patience=PATIENCE):
    """Polls until `condition` gives a true value, and returns it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value


def strict(script):
    """The words that run a script which fails at its first failing command.

    `sh -e` passes over `! command`, so that could never fail a test. Write `refute command`.
    """
    assert not re.search(r"(^|[;{(]|&&) *! ", script, re.MULTILINE), "write refute, not !"
    helper = 'refute() { if "$@"; then echo "it worked: $*" >&2; exit 99; fi; }\n'
    return ["sh", "-ec", helper + script if "refute " in script else script]


class Scant:
    def __init__(self, root):
        self.root = root
        self.program = BUILD / "scant"
        self.workspace = root / "work"
        self.home = root / "home"
        self.state = root / "state" / "scant"
        self.workspace.mkdir()
        self.home.mkdir()
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.state.parent),
            # Shared between tests, so that each image is built once.
            "XDG_CACHE_HOME": str(BUILD / "test-cache"),
        }
        if IN_RIG:
            self.env["SCANT_TEMPLATE_DIR"] = os.environ["SCANT_TEMPLATE_DIR"]
        self.engine = ENGINE
        self.prefix = []  # words before the program, such as setpriv's
        self.started = []

    def needs(self, *words):
        """The words after `run`, with a small VM on the engine under test. Later flags win."""
        return ["--engine", self.engine, "--cpus", "1", "--memory", "256M", *words]

    def _call(self, words, env, options):
        options.setdefault("cwd", self.workspace)
        options["env"] = {**self.env, **(env or {})}
        return [*self.prefix, str(self.program), *map(str, words)]

    def __call__(self, *words, status=0, env=None, text=True, **options):
        """Runs `scant WORDS...` to its end and checks its status, unless that is None."""
        argv = self._call(words, env, options)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        if text:
            options.update(encoding="utf-8", errors="backslashreplace")
        options.setdefault("timeout", PATIENCE)
        result = subprocess.run(argv, capture_output=True, **options)
        # Where libvirt has no KVM, each run starts with this line, which one test looks for.
        if self.engine == "libvirt":
            notice = f"^{EMULATION_NOTICE}.*\n"
            result.stderr = re.sub(*((notice, "") if text else (notice.encode(), b"")),
                                   result.stderr)
        assert status in (None, result.returncode), (
            f"status {result.returncode}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}")
        return result

    def run(self, *words, **options):
        return self("run", *self.needs(*words), **options)

    def sh(self, script, *needs, **options):
        return self.run(*needs, "--", *strict(script), **options)

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def spawn(self, *words, env=None, **options):
        """Starts `scant WORDS...` with pipes of bytes, and returns its Popen."""
        argv = self._call(words, env, options)
        for stream in ("stdin", "stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        self.started.append(subprocess.Popen(argv, **options))
        return self.started[-1]

    def spawn_sh(self, script, *needs, **options):
        """Starts a script, and returns once it runs in the guest."""
        words = self.needs(*needs, "--", *strict(f"echo ready; {script}"))
        process = self.spawn("run", *words, **options)
        assert process.stdout.readline() == b"ready\n", process.stderr.read()
        return process

    def records(self):
        """Each run's record.json as it is on disk, oldest first, with its folder as "folder"."""
        found = [{**json.loads(path.read_text()), "folder": path.parent}
                 for path in self.state.glob("runs/*/record.json")]
        return sorted(found, key=lambda record: record["started"])

    def log(self):
        """The events of the latest run."""
        path = self.records()[-1]["folder"] / "log.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.raw.close()
        self.started.clear()
