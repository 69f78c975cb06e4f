"""--continue: a new VM on the stage and the history of a run that has ended."""
import pytest

from harness import wait_until
from trees import has_stage, lines, survey, verdicts, write

once = pytest.mark.once
SHOW = "find . | sort | while read -r p; do stat -c '%N %A' $p; [ ! -f $p ] || cat $p; done"


@pytest.mark.quick
def test_the_next_run_sees_all_that_the_last_one_left(scant):
    write(scant.workspace, {"edited": "old\n", "gone/x": "", "from/deep/x": "x\n", "kind": "",
                            "tool": "t\n", "later": "old\n"})
    first = scant.sh(f"""echo new >> edited; rm -r gone kind; mv from to; mkdir -p kind empty/a
        chmod +x tool; ln -s edited link; ln edited twin; mkfifo pipe; : > nothing; {SHOW}""",
                     "--name", "monday")
    before = verdicts(scant, "diff")
    assert scant.sh(SHOW, "--continue", "monday").stdout == first.stdout
    assert verdicts(scant, "diff") == before
    assert "continued it" in scant("diff", "monday").stderr
    assert "continued already" in scant.sh("true", "--continue", "monday", status=125).stderr

    write(scant.workspace, {"later": "host\n"})
    third = scant.sh("cat later; echo more >> edited; rm pipe", "--continue",
                     scant.records()[1]["id"], "--apply")
    assert third.stdout == "host\n" and not has_stage(scant)
    assert {path: data for path, (_, data) in survey(scant.workspace).items()} == {
        "edited": b"old\nnew\nmore\n", "twin": b"old\nnew\n", "link": "edited", "tool": b"t\n",
        "later": b"host\n", "nothing": b"", "to/deep/x": b"x\n",
        **dict.fromkeys(["to", "to/deep", "kind", "empty", "empty/a"])}


@pytest.mark.parametrize("ending", ["timeout", "kill", "lost"])
def test_a_run_that_was_cut_off_continues_with_its_history_and_its_bases(scant, ending):
    write(scant.workspace, {"file": lines(30)})
    needs = ["--history", "~/talk", "--name", "job"]
    run = scant.spawn_sh("sed -i 2d file; echo said > ~/talk/log; echo written; sleep 9999", *needs,
                         *(["--lease", "20s"] if ending == "timeout" else []))
    assert run.stdout.readline() == b"written\n"
    if ending == "kill":
        assert "still running" in scant.sh("true", "--continue", "job", status=125).stderr
        scant("kill")
    elif ending == "lost":
        run.kill()
    run.wait()
    wait_until(lambda: not scant.json("ps"), "the run has ended")
    write(scant.workspace, {"file": lines(30, line29="host")})
    assert scant.sh("cat ~/talk/log", "--continue", "job", *needs).stdout == "said\n"
    assert verdicts(scant, "diff").keys() == {"file"}
    scant("apply", "--merge")
    assert survey(scant.workspace).keys() == {"file"}
    merged = lines(30, line29="host").replace("line 2\n", "")
    assert (scant.workspace / "file").read_text() == merged

    scant.sh("true", "--continue", "job", "--name", "job")
    assert scant.sh("cat ~/talk/log", "--continue", "job", *needs).stdout == "said\n"
    scant("discard")
    assert not [path for path in scant.state.rglob("*") if "histories" in path.parts]


@once
def test_a_refusal_loses_nothing(scant):
    write(scant.workspace, {".env": "SECRET\n", "other/x": ""})
    shows = ["--hide", "!.env"]
    scant.sh("echo more >> .env; head -c 3000000 /dev/zero > large", *shows, "--name", "job")
    for flags, cause in [(["--read-only"], "no stage for its changes"),
                         (["--workspace", "other"], "its workspace was"),
                         (["--no-workspace"], "its workspace was"),
                         (["--tool", "no-such-tool"], "no-such-tool"),
                         ([], ".env, which this run hides"),
                         ([*shows, "--stage-files", "1"], "Raise --stage-files")]:
        result = scant.sh("cat .env", "--continue", "job", "--name", "job", *flags, status=125)
        assert cause in result.stderr and "SECRET" not in result.stdout
    assert "--continue" in scant.sh("true", "--continue", "nothing", status=125).stderr
    assert verdicts(scant, "diff", "job").keys() == {".env", "large"}
    assert scant.sh("cat .env; wc -c < large", "--continue", "job", *shows).stdout.split() == [
        "SECRET", "more", "3000000"]


@once
def test_a_change_that_is_left_out_does_not_become_a_removal(scant):
    write(scant.workspace, {"large": "a" * (20 << 20), "kept": "mine"})
    scant.sh("mv large kept", "--name", "job")
    (scant.workspace / "large").rename(scant.workspace / "elsewhere")
    assert "kept is left out" in scant.sh("cat kept", "--continue", "job", "--apply").stderr
    assert (scant.workspace / "kept").read_text() == "mine"
