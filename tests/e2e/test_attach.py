"""--detach, `scant attach`, and leaving a run going."""
import json
import os
import signal
from pathlib import Path

import pytest

from agent_support import supervisors
from harness import PATIENCE, strict, wait_until
from terminal_support import MODES, Terminal

pytest_plugins = ["terminal_support"]

SHELL = ["--env", "PS1=guest$ ", "sh"]


@pytest.fixture(autouse=True)
def nothing_is_left(scant):
    yield
    scant("kill", "--all")
    wait_until(lambda: not supervisors(scant), "no supervisor is left")


def detach(scant, *words):
    return scant.run("--detach", *words).stdout.strip()


def state(scant):
    return scant.json("ps", "-a")[-1]["state"]


def comings_and_goings(scant):
    return [event["event"] for event in scant.log() if event["event"] in ("attach", "detach")]


def test_a_detached_run_never_waits_for_its_output_and_shows_the_end_of_it(scant):
    result = scant.root / "result.json"
    run = detach(scant, "--result", result, *strict(
        r"""printf '\033[?2004h\033]52;c;eA==\a'; seq 150000; printf 'bell\a\n'; touch /tmp/printed
            read word; echo got-$word; echo new >file; exit 7"""))
    assert scant.log()[0]["plan"]["limits"]["timeout_seconds"] == 3600
    scant("exec", run, *strict("until [ -e /tmp/printed ]; do sleep 0.1; done"))
    done = scant("attach", run, input=b"typed\n", text=False, status=7)
    assert done.stdout.startswith(b"\033[?2004h"), "the mode was lost with the early output"
    lines = done.stdout.removeprefix(b"\033[?2004h").decode().splitlines()
    assert lines[-3:] == ["bell", "typed", "got-typed"]
    assert lines[:-3] == [str(number) for number in range(int(lines[0]), 150001)]
    assert 256 << 10 <= len(done.stdout) <= 513 << 10
    assert b"has ended" in done.stderr and b"scant diff" in done.stderr
    wait_until(lambda: result.read_text().endswith("\n"), "the result is written")
    assert json.loads(result.read_text())["status"] == 7 and "+new" in scant("diff").stdout
    assert "has ended" in scant("attach", status=7).stderr


@pytest.mark.once
def test_what_goes_wrong_in_a_detached_run_is_told(scant):
    refused = scant.run("--detach", "--copy", "/nosuch:/x", "true", status=125)
    assert "/nosuch" in refused.stderr and not refused.stdout and not scant.records()
    assert "no command to run" in scant.run("--detach", status=125).stderr
    assert "--tool" in scant("attach", detach(scant, "nosuch"), status=127).stderr
    run = detach(scant, "--keep-output", "--lease", "1h", *strict("echo out; echo err >&2"))
    scant("attach", run)
    assert Path(scant.records()[-1]["output"]["stdout"]["path"]).read_bytes() == b"out\r\nerr\r\n"
    assert scant.log()[0]["plan"]["limits"]["timeout_seconds"] is None

    scant("start", *scant.needs())
    assert "no command of its own" in scant("attach", status=125).stderr
    scant.spawn_sh("sleep 999")
    assert "still with the terminal or script" in scant("attach", status=125).stderr


@pytest.mark.once
def test_a_query_is_answered_with_nobody_attached(scant):
    run = detach(scant, *strict(r"stty raw -echo; printf '\033[6n'; head -c 7 >answer"))
    wait_until(lambda: state(scant) == "ended", "the command has its answer")
    scant("apply", run)
    assert (scant.workspace / "answer").read_text() == "\033[24;1R"


@pytest.mark.slow_in_rig
def test_a_full_screen_program_is_left_taken_over_and_killed(scant, terminal):
    before = terminal.settings()
    run = detach(scant, *SHELL)
    terminal.call("attach", run)
    terminal.shows("guest$")
    terminal.enter("(trap 'echo redrawn-$(stty size | tr \" \" x)' WINCH; printf '\\033[?1049h'; "
                   "echo looping-$?; while :; do sleep 0.1; done)")
    terminal.shows("looping-0")
    terminal.press("C-]", "d")
    terminal.shows(f"scant attach {run[:8]}")
    terminal.expect_status(0)
    assert terminal.settings() == before and state(scant) == "running"

    # The size is as it was, and still the program is made to draw again.
    terminal.call("attach")
    terminal.shows("redrawn-20x90")
    assert terminal.says(MODES).startswith("1 ") and "^]" not in terminal.screen()

    other = Terminal(scant, "other")
    try:
        other.resize(70, 15)
        other.call("attach", run)
        other.shows("redrawn-15x70")
        terminal.shows("another terminal has attached")
        terminal.expect_status(125)
    finally:
        other.tmux("kill-server")
    wait_until(lambda: len(comings_and_goings(scant)) == 6, "the closed terminal has left")
    assert comings_and_goings(scant) == ["attach", "detach"] * 3 and state(scant) == "running"

    terminal.call("attach")
    terminal.shows("redrawn-15x70")
    terminal.press("C-]", "C-]", "C-]")
    terminal.shows("the kill keys were pressed")
    terminal.expect_status(124)
    assert terminal.settings() == before


@pytest.mark.slow_in_rig
def test_a_run_in_the_foreground_is_left_and_outlives_its_terminal(scant):
    seen, terminal = scant.root / "seen", Terminal(scant)
    try:
        before = terminal.settings()
        terminal.call("run", *scant.needs("--timeout", "1h", "--on-exit",
                                          f"echo $SCANT_STATUS >{seen}", *SHELL))
        terminal.shows("\nguest$")
        terminal.enter("kept=6; echo reading-$?; head -n1 | od -An -c")
        terminal.shows("reading-0")
        terminal.press("C-]", "x", "d", "Enter")
        terminal.shows("035   x   d")
        terminal.press("C-]", "d")
        terminal.shows("goes on")
        terminal.expect_status(0)
        assert terminal.settings() == before
    finally:
        terminal.tmux("kill-server")
    assert "reading-0" in scant("attach", input="exit $kept\n", status=6).stdout
    wait_until(lambda: seen.exists() and seen.read_text() == "6\n", "the hook has run")


@pytest.mark.once
@pytest.mark.parametrize("how, wanted", [("hang-up", "sighup"), (signal.SIGTERM, "sigterm"),
                                         (signal.SIGKILL, None)])
def test_a_run_that_was_not_left_dies_with_its_terminal_and_its_process(scant, how, wanted):
    terminal = Terminal(scant)
    try:
        terminal.enter(f"exec {scant.program} run {' '.join(scant.needs())} --timeout 1h sh")
        terminal.shows("/workspace $")
        if how != "hang-up":
            os.kill(int(terminal.says("#{pane_pid}")), how)
            wait_until(lambda: state(scant) != "running", "the signal has ended it")
    finally:
        if how == "hang-up":
            terminal.tmux("kill-server")
    wait_until(lambda: state(scant) != "running", "the run is over")
    assert scant.records()[0].get("stop", {}).get("reason") == wanted


@pytest.mark.once
def test_a_run_with_no_limit_cannot_be_left(scant, terminal):
    terminal.call("run", *scant.needs(*strict("echo reading-$?; head -n1 | od -An -c; exit 3")))
    terminal.shows("reading-0")
    terminal.press("C-]", "d", "Enter")
    terminal.shows("035   d")
    terminal.expect_status(3)


@pytest.mark.once
def test_a_sitter_that_stalls_is_replaced(scant):
    run = detach(scant, *strict("read go; echo going; seq 300000; touch /tmp/all; read word"))
    stalled = scant.spawn("attach", run)
    stalled.stdin.write(b"\n")
    stalled.stdin.flush()
    while b"going" not in stalled.stdout.readline():
        assert stalled.poll() is None
    assert scant("attach", run, input="\n", timeout=PATIENCE).stdout.split()[-1] == "300000"
