"""What a start costs the host, in counts that do not depend on its speed."""
import importlib.util
import os

import pytest

from harness import TOP

pytestmark = pytest.mark.kvm
# docs/performance.md has the counts that these leave room for.
BUDGETS = {"exits": 1600, "system calls": 1400}


def test_a_start_from_a_template_stays_within_its_budget(scant):
    if os.environ.get("SCANT_RIG") != "intel":
        pytest.skip("counts are those of a whole host, and repeat only in the Intel rig")
    spec = importlib.util.spec_from_file_location("counts", TOP / "tools/benchmarks/counts.py")
    spec.loader.exec_module(counts := importlib.util.module_from_spec(spec))
    scant.run("true")
    turns = []
    for _ in range(3):
        with counts.counting() as counted:
            scant.run("true")
        turns.append(counted)
    assert scant.records()[-1]["template"]
    for name, budget in BUDGETS.items():
        assert 100 < min(turn[name] for turn in turns) <= budget, turns
