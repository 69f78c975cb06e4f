"""Records and the log: what they hold, `verify`, `log`, `ps` and `rm`."""
import hashlib
import json

import pytest

from harness import ENGINE
from processes import files_under


def test_the_log_is_a_chain_of_what_happened_with_no_secret(scant):
    scant.sh("echo x > 'new\033[2J'; exit 3", "--env", "TOKEN", env={"TOKEN": "hunter2hunter2"},
             status=3)
    record, = scant.records()
    events = scant.log()
    assert [event["event"] for event in events] == [
        "start", "command", "exit", "stop", "changes", "end"]
    assert events[0]["engine"] == ENGINE and len(events[0]["image_digest"]) == 64
    assert events[0]["plan"]["variables"] == ["TOKEN"] and "new" in json.dumps(events[4])
    previous = "0" * 64
    for line, event in zip((record["folder"] / "log.jsonl").read_bytes().splitlines(), events):
        assert event["previous"] == previous
        previous = hashlib.sha256(line).hexdigest()
    assert record["log"] == {"lines": 6, "hash": previous}
    assert previous in scant("verify", "--hash", previous).stdout
    for name in files_under(scant.state):
        assert b"hunter2" not in (scant.state / name).read_bytes()
    assert scant.state.stat().st_mode & 0o077 == 0

    assert [json.loads(line) for line in scant("log", "--json").stdout.splitlines()] == events
    shown = scant("log").stdout + scant("ps", "-a").stdout
    assert "status=3" in shown and "exited (3)" in shown and "\033" not in shown


def rechained(lines):
    """What a forger who knows the format would write."""
    previous, out = "0" * 64, []
    for number, line in enumerate(lines, 1):
        out.append(json.dumps({**json.loads(line), "line": number, "previous": previous}).encode())
        previous = hashlib.sha256(out[-1]).hexdigest()
    return [line + b"\n" for line in out], previous


@pytest.mark.once
@pytest.mark.quick
def test_verify_finds_every_change_to_a_line(scant):
    scant.run("true")
    record, = scant.records()
    path = record["folder"] / "log.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    forgeries = [lines + lines[-1:], lines[:-1] + [lines[-1][:-1]]]
    for at in range(len(lines)):
        forgeries += [
            lines[:at] + [lines[at].replace(b'"time":"2', b'"time":"1')] + lines[at + 1:],
            lines[:at] + lines[at + 1:],
            lines[:at],
            lines[:at] + [lines[at][:40]],
            lines[:at] + [lines[at][:40] + b"\n"] + lines[at + 1:],
            rechained(lines[:at] + lines[at + 1:])[0],
        ]
        if at > 0:
            forgeries.append(lines[:at - 1] + [lines[at], lines[at - 1]] + lines[at + 1:])
    for forgery in forgeries:
        path.write_bytes(b"".join(forgery))
        assert "is NOT intact" in scant("verify", status=1).stderr
    path.unlink()
    assert not scant.json("verify", status=1)["intact"]

    # Whoever can rewrite the record too is found only by a hash that was kept elsewhere.
    forgery, last = rechained(lines[:1] + lines[2:])
    path.write_bytes(b"".join(forgery))
    stored = json.loads((record["folder"] / "record.json").read_text())
    stored["log"] = {"lines": len(forgery), "hash": last}
    (record["folder"] / "record.json").write_text(json.dumps(stored))
    scant("verify")
    assert "not the one given" in scant("verify", "--hash", record["log"]["hash"], status=1).stderr


def test_following_a_log_ends_with_the_run(scant):
    process = scant.spawn_sh("read x")
    follower = scant.spawn("log", "-f", "--json")
    assert json.loads(follower.stdout.readline())["event"] == "start"
    assert scant.json("verify")["complete"] is False
    process.communicate(b"\n")
    assert json.loads(follower.stdout.read().splitlines()[-1])["event"] == "end"
    assert follower.wait() == 0


@pytest.mark.once
def test_rm_never_takes_an_unapplied_stage_unforced(scant):
    scant.sh("touch file", "--name", "changed")
    scant.run("--name", "clean", "true")
    assert [run["has_stage"] for run in scant.json("ps", "-a")] == [True, False]
    assert scant.json("ps") == []
    assert "add --force" in scant("rm", "changed", status=125).stderr
    assert "removed 0 runs" in scant("rm", "--older-than", "1h").stderr
    assert "removed 1 run" in scant("rm", "--older-than", "0").stderr
    record, = scant.records()
    (record["folder"] / "apply.swapping").touch()
    assert "has not finished" in scant("rm", "--force", "changed", status=125).stderr
    (record["folder"] / "apply.swapping").unlink()
    scant("rm", "--force", record["id"][:6])
    assert files_under(scant.state) == []


@pytest.mark.once
def test_after_a_power_cut_records_are_lost_not_running(scant):
    """No marker is held, and one record's file did not reach the disk."""
    scant.run("true")
    scant.run("true")
    first, second = scant.records()
    cut = {key: first[key] for key in ("version", "id", "started")} | {"state": "running"}
    (first["folder"] / "record.json").write_text(json.dumps(cut))
    (second["folder"] / "record.json").write_text("")
    assert [run["state"] for run in scant.json("ps", "-a")] == ["lost", "lost"]
    assert json.loads((first["folder"] / "record.json").read_text())["state"] == "lost"
    assert "start" in scant("log", second["id"]).stdout

    (first["folder"] / "record.json").write_text(json.dumps({**cut, "version": 2}))
    assert "recorded by a newer scant" in scant("ps", "-a").stderr
