"""One plan, resolved once: what `run`, `reach`, `start` and `mcp` make of the same needs."""
import json

import pytest

from door_support import SECRET
from test_mcp import Client

pytestmark = pytest.mark.once
pytest_plugins = ["agent_support", "door_support"]


def test_a_reset_keeps_the_plan_that_the_server_started_with(scant, network):
    manifest = scant.workspace / "needs.json"
    manifest.write_text('{"version": 1, "env": ["FIRST=1"]}')
    client = Client(scant, "--manifest", manifest)
    client.call("run", argv=["true"])
    manifest.write_text('{"version": 1, "door": ["https://wider.test"], "root": true}')
    client.call("reset")
    assert "FIRST=1" in client.call("run", argv=["env"])
    first, second = (json.loads((record["folder"] / "log.jsonl").read_text().splitlines()[0])
                     for record in scant.records())
    assert first["plan"] == second["plan"] and not second["plan"]["doors"]


@pytest.mark.parametrize("needs", [
    ["--hide", "../x"], ["--only", "a/../../x"], ["--copy", "/nonexistent:/tmp/x"],
    ["--copy", "/dev/null:/tmp/x"], ["--workspace", "/nonexistent"],
    ["--image", "Not A Name"],
], ids=" ".join)
def test_reach_refuses_what_run_refuses_and_neither_leaves_a_record(scant, needs):
    refusal = scant.run(*needs, "true", status=125).stderr
    assert scant("reach", *needs, status=125).stderr == refusal
    assert scant("start", *scant.needs(*needs), status=125).stderr == refusal
    assert not scant.records()


def test_the_last_of_two_workspaces_wins_with_a_warning(scant):
    for name in "AB":
        (scant.root / name).mkdir()
        (scant.root / name / f"in-{name}").touch()
    done = scant.run("--workspace", scant.root / "A", "--workspace", scant.root / "B", "ls")
    assert done.stdout == "in-B\n" and f"leaves out {scant.root / 'A'}" in done.stderr


def test_reach_shows_what_an_agent_would_get(scant, network):
    stand_in = scant.root / "bin" / "claude"
    stand_in.parent.mkdir()
    stand_in.write_text("#!/bin/sh\n")
    stand_in.chmod(0o755)
    assert "npm install" in scant("reach", "--agent", "claude", status=125).stderr
    scant.env.update(PATH=f"{stand_in.parent}:{scant.env['PATH']}", ANTHROPIC_API_KEY=SECRET)
    shown = scant.json("reach", "--agent", "claude", *scant.needs())
    scant("agent", "claude", *scant.needs())
    plan = scant.log()[0]["plan"]
    assert [door["preset"] for door in shown["doors"]] == ["anthropic"]
    assert all(shown[key] == plan[key] for key in ("limits", "tools", "variables"))


def test_a_plan_that_was_written_and_loaded_is_the_one_that_was_resolved(scant, start, network):
    needs = ["--hide", "*.key", "--only", "src", "--env", "TOKEN=a b\n=c", "--decoys", "--root",
             "--timeout", "90m", "--cpu-time", "1h", "--stage-size", "10M", "--sinkhole",
             "--door", "POST https://a.test:8443/v1,requests=3,secret=KEY,header=x-key",
             "--door", "tcp://b.test:22,to=127.0.0.1:9,up=1M", "--door", "npm"]
    scant.env["KEY"] = SECRET
    direct = scant.run(*needs, "sh", "-c", 'echo "$TOKEN"').stdout
    resolved = scant.log()[0]["plan"]
    assert start(*needs).exec("sh", "-c", 'echo "$TOKEN"').stdout == direct == "a b\n=c\n"
    assert scant.log()[0]["plan"] == resolved
