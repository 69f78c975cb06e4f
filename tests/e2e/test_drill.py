"""`scant drill`: it passes a sound switch, fails a sabotaged one, and gates runs."""
import json
import re
import subprocess

import pytest

from harness import BUILD, ENGINE

# No test is timed. These tell a stop that happens from one that never does.
DEADLINE = "60s"
SABOTAGED_DEADLINE = "3s"
SABOTEUR = BUILD / "tests" / "unit" / "core" / "saboteur.so"


def drill(scant, *words, deadline=DEADLINE, **options):
    return scant.json("drill", "--engine", ENGINE, "--deadline", deadline, *words, **options)


def misses(result):
    return {row["scenario"]: row["miss"] for row in result["scenarios"] if not row["passed"]}


def test_the_quick_drill_passes_spares_real_runs_and_opens_the_gate(scant):
    gated = ["--require-drill", "1h", "true"]
    assert f"no drill has run on the {ENGINE} engine" in scant.run(*gated, status=125).stderr
    real = scant.spawn_sh("read x; echo lived")
    result = drill(scant, "--quick", status=None)
    assert misses(result) == {} and result["passed"] and len(result["scenarios"]) == 4
    assert misses(drill(scant, "--only", "halt", "--only", "kill-all")) == {}
    assert real.communicate(b"\n")[0] == b"lived\n" and len(scant.records()) == 1
    scant.run(*gated)

    stored = scant.state / "drills" / f"{ENGINE}.json"
    assert [path.name for path in stored.parent.iterdir()] == [stored.name]
    for change, message in [({"finished": result["finished"] - 3700}, "passed, 1.0h ago"),
                            ({"finished": result["finished"] + 9999}, "impossible date"),
                            ({"build": "other"}, "another build"), ({"passed": False}, "failed")]:
        stored.write_text(json.dumps({**result, **change}))
        assert message in scant.run(*gated, status=125).stderr


@pytest.mark.slow
def test_the_whole_drill_passes(scant):
    result = drill(scant, status=None, timeout=3000)
    assert misses(result) == {} and len(result["scenarios"]) == 23 + (ENGINE != "qemu")
    assert sum(row["detached"] for row in result["scenarios"]) == 3


@pytest.mark.parametrize("name", ["keys", "owner", pytest.param("device", marks=pytest.mark.kvm)])
def test_the_drill_types_the_keys_kills_an_owner_and_misuses_a_device(scant, name):
    assert [row["miss"] for row in drill(scant, "--only", name, status=None)["scenarios"]] == [None]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("link, scenario, miss", [
    ("kill", "kill", "outlived the deadline"),
    ("death-signal", "supervisor-death", "outlived the deadline"),
    ("disk", "sigint", "the disk was not released"),
    slow("door", "tripwire", "scant-door outlived|bytes passed|not seen to be stopped"),
    slow("signals", "sigterm", "outlived the deadline"),
    slow("timer", "timeout", "outlived the deadline"),
    slow("cpu-clock", "cpu-time", "outlived the deadline"),
    slow("kill-file", "kill-file", "outlived the deadline"),
    slow("wake", "kill-suspended", "outlived the deadline"),
    slow("death-watch", "warden-death", "outlived the deadline"),
    slow("latch", "halt", "did not latch"),
])
@pytest.mark.slow_in_rig
def test_the_drill_fails_when_a_link_is_sabotaged(scant, link, scenario, miss):
    env = {"LD_PRELOAD": str(SABOTEUR), "SABOTAGE": link}
    deadline = SABOTAGED_DEADLINE if ENGINE == "qemu" else "10s"
    result = drill(scant, "--only", scenario, deadline=deadline, env=env, status=1)
    assert re.search(miss, misses(result)[scenario]), misses(result)[scenario]


@pytest.mark.once
def test_a_missed_drill_can_latch_the_halt(scant):
    result = scant("drill", "--engine", ENGINE, "--only", "kill", "--deadline", "0.001ms",
                   "--on-failure", "halt", status=1)
    assert "The drill FAILED" in result.stdout
    assert "halted, by a failed drill" in scant.run("true", status=125).stderr


@pytest.mark.once
def test_the_means_of_sabotage_is_not_in_the_product():
    installed = json.loads(subprocess.check_output(["meson", "introspect", "--installed", BUILD]))
    assert str(BUILD / "scant") in installed and str(SABOTEUR) not in installed
    for program in (BUILD / "scant", BUILD / "src" / "libexec" / "scant-vmm"):
        assert b"SABOTAGE" not in program.read_bytes()


@pytest.mark.once
def test_a_schedule_is_a_user_timer_or_a_cron_line(scant):
    words = ["drill", "--schedule", "daily", "--quick", "--on-failure", "halt"]
    line = scant(*words, env={"PATH": "/no 100% where"}).stdout
    assert line.startswith("@daily /usr/bin/env 'PATH=/no 100'\\%' where' ")
    assert line.endswith(f"'{scant.program}' 'drill' '--quick' '--on-failure=halt' > /dev/null\n")

    # No user manager runs under test, so this stands in for systemctl and notes its calls.
    stand_in = scant.root / "systemctl"
    stand_in.write_text(f'#!/bin/sh\necho "$*" >> {scant.root}/calls\n')
    stand_in.chmod(0o755)
    scant(*words, env={"PATH": str(scant.root)})
    units = scant.home / ".config" / "systemd" / "user"
    assert "OnCalendar=daily" in (units / "scant-drill.timer").read_text()
    assert "'drill' '--quick' '--on-failure=halt'\n" in (units / "scant-drill.service").read_text()
    assert "--user enable --now scant-drill.timer" in (scant.root / "calls").read_text()
    scant("drill", "--schedule", "off", env={"PATH": str(scant.root)})
    assert list(units.iterdir()) == []
    assert "not hourly" in scant("drill", "--schedule", "often", status=125).stderr
