"""The kill switch: its triggers, what it leaves behind, and the commands around it."""
import os
import random
import signal
import subprocess
import time

import pytest

from harness import wait_until
from processes import Held, Orphanage, assert_nothing_left, child_named


@pytest.mark.parametrize("how, status, reason", [
    pytest.param("exit", 0, "exit", marks=pytest.mark.quick),
    (signal.SIGINT, 130, "sigint"),
    (signal.SIGTERM, 124, "sigterm"),
    pytest.param(signal.SIGKILL, -9, None, marks=pytest.mark.quick),
])
def test_nothing_outlives_a_run(scant, how, status, reason):
    process = scant.spawn_sh("echo kept > file; sync; echo synced; read x", "--timeout", "1h")
    assert process.stdout.readline() == b"synced\n"
    helpers = Held(process.pid)
    if how == "exit":
        process.stdin.write(b"\n")
        process.stdin.flush()
    else:
        process.send_signal(how)
    assert process.wait() == status
    helpers.assert_gone(**({} if how == signal.SIGKILL else {"patience": 0}))
    assert_nothing_left(scant)
    record, = scant.records()
    assert record["state"] == ("ended" if reason else "lost")
    if reason:
        assert record["stop"]["reason"] == reason and record["stop"]["tripped"] == (how != "exit")
        assert 0 <= record["stop"]["doors_dead_ms"] <= record["stop"]["vm_dead_ms"]
        assert record["started"] < record["stop"]["at"] < record["ended"]
    assert "+kept" in scant("diff").stdout


def test_a_timeout_stops_a_run_even_while_it_boots(scant):
    for timeout in ("1ms", "3s"):
        result = scant.run("--timeout", timeout, "sleep", "1000", status=124)
        assert "it ran out of time" in result.stderr
    assert [record["stop"]["reason"] for record in scant.records()] == ["timeout"] * 2
    assert_nothing_left(scant)


def test_kill_returns_only_after_death_and_spares_other_runs(scant):
    other = scant.spawn_sh("read x; echo lived", "--name", "other")
    process = scant.spawn_sh("echo x > file; yes", "--name", "target", "--apply")
    assert "a run called other is still running" in scant.run(
        "--name", "other", "true", status=125).stderr
    assert [run["name"] for run in scant.json("ps")] == ["other", "target"]
    assert "still running" in scant("rm", "target", status=125).stderr
    helpers = Held(process.pid)
    process.send_signal(signal.SIGSTOP)
    scant("kill", "target")
    helpers.assert_gone(patience=0)
    assert process.wait() == 124
    assert list(scant.workspace.iterdir()) == []
    assert other.communicate(b"\n")[0] == b"lived\n"
    assert "nothing was running" in scant("kill", "target").stderr


@pytest.mark.once
def test_kill_never_signals_a_process_that_only_reuses_an_id(scant):
    process = scant.spawn_sh("read x")
    marker, = (scant.state / "live").iterdir()
    vmm = child_named(process.pid, "scant-vmm")
    with subprocess.Popen(["sleep", "1000"]) as bystander:
        try:
            content = marker.read_bytes()
            at = content.index((2).to_bytes(4, "little") + vmm.to_bytes(4, "little")) + 4
            with open(marker, "r+b") as file:
                file.seek(at)
                file.write(bystander.pid.to_bytes(4, "little"))
            scant("kill")
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_halt_stops_every_run_and_latches(scant):
    process = scant.spawn_sh("read x")
    assert "1 run was stopped" in scant("halt").stderr
    assert process.wait() == 124 and scant.records()[0]["stop"]["reason"] == "halt"
    assert "`scant resume` lifts the halt" in scant.run("true", status=125).stderr
    assert scant("doctor", status=1)
    scant("resume")
    scant.run("true")


@pytest.mark.once
def test_a_run_that_is_starting_cannot_slip_past_a_halt(scant):
    """The run has passed its first look at the latch, and is held up choosing an engine."""
    trace = ["strace", "-o", scant.root / "trace", "-e", "trace=uname",
             "-e", "inject=uname:signal=STOP:when=1"]
    scant.prefix = list(map(str, trace))
    process = scant.spawn("run", *scant.needs("echo", "ran"))
    scant.prefix = []
    wait_until(lambda: (scant.root / "trace").exists()
               and "stopped by" in (scant.root / "trace").read_text(), "the run is held up")
    assert "0 runs were stopped" in scant("halt").stderr
    os.kill(child_named(process.pid, "scant"), signal.SIGCONT)
    assert process.communicate()[0] == b"" and process.returncode == 124
    assert scant.records()[0]["stop"]["reason"] == "halt"


def test_a_lease_is_renewed_and_only_a_lease(scant):
    process = scant.spawn_sh("read x", "--lease", "1h")
    marker, = (scant.state / "live").iterdir()
    before = int.from_bytes(marker.read_bytes()[16:24], "little")
    scant("renew")
    assert int.from_bytes(marker.read_bytes()[16:24], "little") > before
    process.communicate(b"\n")
    assert "has ended" in scant("renew", status=125).stderr
    scant.spawn_sh("read x")
    assert "it has no lease" in scant("renew", status=125).stderr
    scant("kill", "--all")
    assert "its lease lapsed" in scant.run("--lease", "1s", "sleep", "1000", status=124).stderr


@pytest.mark.once
def test_a_kill_file_that_is_there_already_refuses_the_run(scant):
    (scant.root / "stop").symlink_to("nowhere")
    assert "is there already" in scant.run("--kill-file", "../stop", "true", status=125).stderr
    (scant.root / "loop").symlink_to("loop")
    assert "levels of symbolic links" in scant.run("--kill-file", "../loop/stop", "true",
                                                   status=125).stderr


def test_a_log_that_cannot_be_written_stops_the_run_before_the_command(scant):
    result = scant.run("--log-size", "4K", "echo", "x" * 4096, status=124)
    assert result.stdout == "" and "the log reached its limit of 4 KiB" in result.stderr
    assert scant.json("verify")["complete"]


def test_a_guest_cannot_block_the_supervisor_through_its_messages(scant):
    """Filling the stage makes scant speak, and by then nobody reads stderr."""
    process = scant.spawn_sh(
        "yes >&2 & sleep 2; head -c 2m /dev/zero > big 2>/dev/null || echo full; read x; "
        "dd if=/dev/zero of=/dev/vda bs=1M seek=100000 count=1 oflag=direct; sleep 1000",
        "--stage-size", "1M", "--root")
    assert process.stdout.readline() == b"full\n"
    process.stdin.write(b"\n")
    process.stdin.flush()
    assert process.wait(timeout=120) == 124
    assert scant.records()[0]["stop"]["reason"] == "disk"


def test_the_death_of_the_vmm_is_never_a_clean_exit(scant):
    """The command has exited with 0, but its output is still on its way."""
    process = scant.spawn_sh("echo x > file; head -c 500k /dev/zero", "--apply")
    wait_until(lambda: scant.log()[-1]["event"] == "exit", "the command has exited")
    os.kill(child_named(process.pid, "scant-vmm"), signal.SIGKILL)
    assert b"the VMM died of SIGKILL" in process.communicate()[1]
    assert process.returncode == 124 and list(scant.workspace.iterdir()) == []


def pull(scant, process, trigger):
    if isinstance(trigger, signal.Signals):
        process.send_signal(trigger)
    elif trigger == "kill-file":
        (scant.root / "stop").touch()
    elif trigger in ("kill", "halt"):
        scant(*(["kill", "--all"] if trigger == "kill" else ["halt"]))
    elif trigger == "helper":
        try:
            os.kill(child_named(process.pid, "scant-"), signal.SIGKILL)
        except (StopIteration, ProcessLookupError):
            pass


TRIGGERS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, "kill", "halt",
            "kill-file", "helper", "timeout", "lease", "cpu-time"]


@pytest.mark.parametrize("starts", [len(TRIGGERS), pytest.param(500, marks=pytest.mark.slow)])
def test_starts_killed_at_random_moments_leave_nothing(scant, starts):
    script = "echo x > file; echo y > /tmp/file"
    for _ in range(2):
        began = time.monotonic()
        scant.sh(script)
    life = time.monotonic() - began
    chance = random.Random(starts)
    with Orphanage() as orphans:
        for number in range(starts):
            trigger = TRIGGERS[number % len(TRIGGERS)]
            # Half are spread over the whole life, and half crowd its first moments.
            moment = life * 1.05 * chance.random() ** chance.choice([1, 5])
            limit = ([f"--{trigger}", f"{max(1, round(moment * 1000))}ms"]
                     if trigger in ("timeout", "lease", "cpu-time") else [])
            process = scant.spawn("run", *scant.needs(
                "--kill-file", scant.root / "stop", *limit, "sh", "-c", script))
            time.sleep(0 if limit else moment)
            pull(scant, process, trigger)
            said = process.communicate()[1]
            assert process.returncode in (0, 124, 125, 130) or process.returncode == -trigger, said
            orphans.assert_empty()
            (scant.root / "stop").unlink(missing_ok=True)
            if trigger == "halt":
                scant("resume")
    assert_nothing_left(scant)
    # A trigger that is tried only once may well come before the run or after it.
    hits = {record.get("stop", {}).get("reason") for record in scant.records()} - {None, "exit"}
    assert len(hits) >= (1 if starts == len(TRIGGERS) else 4), hits
