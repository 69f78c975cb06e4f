"""The suite's own defences: nothing that hangs may hold up the other tests for good."""
import os
import shutil
import subprocess
import sys

import pytest

from harness import PATIENCE, TOP

pytestmark = pytest.mark.once

HANGING = """
import time, pytest

@pytest.fixture(scope="module")
def shared():
    time.sleep(1000)

def test_in_a_shared_fixture(shared):
    pass

def test_in_its_body_and_again_in_its_clean_up():
    try:
        time.sleep(1000)
    finally:
        time.sleep(1000)
"""


def test_a_test_that_hangs_fails_wherever_it_does(tmp_path):
    shutil.copy(TOP / "tests/e2e/conftest.py", tmp_path)
    (tmp_path / "test_hanging.py").write_text(HANGING)
    result = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "--tb=no"], cwd=tmp_path, capture_output=True,
        text=True, timeout=PATIENCE,
        env={**os.environ, "SCANT_TEST_PATIENCE": "1", "PYTHONPATH": str(TOP / "tests/e2e")})
    assert "1 failed, 1 error" in result.stdout, result.stdout


@pytest.mark.slow
def test_an_emulated_host_reads_more_files_than_its_file_server_may_hold_open(tmp_path):
    for number in range(40 * 250):
        folder = tmp_path / str(number % 40)
        folder.mkdir(exist_ok=True)
        (folder / str(number)).write_text("x")
    read = "for folder in *; do cat $folder/*; sleep 0.5; done"
    result = subprocess.run(["prlimit", "--nofile=4000", "setpriv", "--bounding-set=-sys_resource",
                             TOP / "tools/rig", "--", "sh", "-ec", read],
                            cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, len(result.stdout)) == (0, 40 * 250), result.stderr[-2000:]


@pytest.mark.slow
def test_an_emulated_host_that_freezes_is_ended():
    freeze = ("sleep 30; echo idle is not frozen; sleep 1; "
              "echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger")
    result = subprocess.run([TOP / "tools/rig", "--patience", "20", "--", "sh", "-c", freeze],
                            cwd=TOP, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (125, "idle is not frozen\n"), result.stderr
    assert "no sign of life for 20 s" in result.stderr and "Kernel panic" in result.stderr
