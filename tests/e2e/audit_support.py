"""What the tests of audits share."""
import json
import re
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


def gate(scant, *words, **options):
    """Runs `scant audit` with no command, and returns its result, with `report`."""
    path = scant.root / "report.json"
    result = scant("audit", *scant.needs("--memory", "512M", "--timeout", "1h", *words), "--json",
                   path, timeout=None, **options)
    result.report = json.loads(path.read_text())
    return result


def requests(report):
    """The findings of requests to NAME.example.test, by that name."""
    return {re.search(r"(\S+)\.example\.test", finding["title"])[1]: finding
            for finding in findings(report, "sinkhole-request")}


def use_npm_mirror(scant, site):
    """The needs for it."""
    tools(scant, "npm")
    (scant.home / ".npmrc").write_text("registry=https://npm.test/npm.test/\n")
    return ["--door", f"npm,{site.keys}"]
