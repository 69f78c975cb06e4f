"""What the tests of audits share."""
import shutil
from pathlib import Path

import pytest

from harness import strict

SAMPLES = Path(__file__).parent / "samples"


def audit(scant, *words, target=(), **options):
    """Runs `scant audit`, and returns its result, with the JSON report as `report`."""
    result = scant("audit", *target, *scant.needs(*words), **options)
    result.report = scant.json("report")
    return result


def audit_sh(scant, script, *needs, **options):
    return audit(scant, *needs, "--", *strict(script), **options)


def findings(report, rule):
    return [finding for finding in report["findings"] if finding["rule"] == rule]


def only(report, rule):
    (finding,) = findings(report, rule)
    return finding


def rules(report, level):
    return {finding["rule"] for finding in report["findings"] if finding["level"] == level}


def tools(scant, *names):
    """The needs for these tools of the host's."""
    for name in names:
        if not shutil.which(name, path=scant.env["PATH"]):
            pytest.skip(f"{name} is not installed")
    return [word for name in names for word in ("--tool", name)]
