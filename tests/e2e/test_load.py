"""Many runs, at once and in a row."""
import pytest

from processes import Orphanage, assert_nothing_left

slow = pytest.mark.slow


@pytest.mark.parametrize("count", [pytest.param(4, marks=pytest.mark.slow_in_rig),
                                   pytest.param(30, marks=slow)])
def test_runs_at_once_keep_to_themselves(scant, count):
    with Orphanage() as orphans:
        processes = [scant.spawn("run", *scant.needs(
            "--name", f"run{number}", "--memory", "64M", "sh", "-ec",
            f"echo {number} > file{number}; echo ready; read x; cat file*"))
            for number in range(count)]
        for process in processes:
            assert process.stdout.readline() == b"ready\n", process.stderr.read()
        assert len(scant.json("ps")) == count
        for number, process in enumerate(processes):
            assert process.communicate(b"\n")[0] == b"%d\n" % number and process.returncode == 0
        orphans.assert_empty()
    for number in range(count):
        scant("apply", f"run{number}")
        assert (scant.workspace / f"file{number}").read_text() == f"{number}\n"
    assert_nothing_left(scant)


@slow
def test_a_thousand_runs_in_a_row_all_succeed(scant):
    with Orphanage() as orphans:
        for number in range(1000):
            result = scant.run("echo", number)
            assert (result.stdout, result.stderr) == (f"{number}\n", "")
        orphans.assert_empty()
    assert_nothing_left(scant)
    assert len(scant.records()) == 1000
    scant("rm", "--older-than", "1ms")
    assert scant.records() == []
