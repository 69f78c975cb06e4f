"""Kills at random moments of whatever makes or changes a run. None may leave a survivor."""
import contextlib
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE
from processes import Orphanage, children
from serve_support import KEY

pytest_plugins = ["serve_support"]

NEEDS = ["--memory", "128M", "--ask"]


def change_doors(scant, _):
    scant("door", "add", "own", "https://a.test", status=None)
    scant("door", "rm", "own", "a.test", status=None)


def sync(scant, _):
    (scant.workspace / "edited").write_text(str(time.time()))
    scant("sync", "own", status=None)


ACTS = {
    "start": lambda scant, _: scant("start", *scant.needs(*NEEDS), status=None),
    "serve": lambda _, served: served.open("POST", "/sandboxes", {}, X_API_Key=KEY).read(),
    "fork": lambda scant, _: scant("fork", "own", "--count", "2", status=None),
    "sync": sync,
    "door": change_doors,
}


# 5,000 kills take hours in the rig, so they come in parts that workers can share.
@pytest.mark.parametrize("kills, seed", [
    pytest.param(len(ACTS), 0, marks=pytest.mark.slow_in_rig),
    *(pytest.param(250, seed, marks=pytest.mark.slow) for seed in range(1, 21))])
def test_no_kill_at_a_random_moment_leaves_a_survivor(scant, serve, kills, seed):
    """Each act is first timed whole. Only a halt stops a run that is yet to begin."""
    served, chance, spans = serve(manifest={"tool": []}), random.Random(seed), {}
    with Orphanage() as orphans, ThreadPoolExecutor(1) as pool:
        for number in range(-len(ACTS), kills):
            act, victims = list(ACTS)[number % len(ACTS)], ["halt"]
            if act not in ("start", "serve"):
                scant("start", *scant.needs(*NEEDS, "--name", "own"))
                (supervisor,) = set(children(os.getpid())) - orphans.before
                victims += ["kill", supervisor, *children(supervisor)]
            began, acting = time.monotonic(), pool.submit(ACTS[act], scant, served)
            if act in spans:
                time.sleep(chance.uniform(0, 1.1 * spans[act]))
            else:
                acting.result(PATIENCE)
                spans[act] = time.monotonic() - began
            victim = chance.choice(victims)
            if isinstance(victim, str):
                scant(victim, *["own"] * (victim == "kill"))
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            acting.result(PATIENCE)
            orphans.assert_empty()
            if victim == "halt":
                scant("resume")
            scant("rm", "--force", "--older-than", "1ms")
    scant.close()
    assert scant.json("ps") == [] and not list(scant.state.glob("live/*"))
