"""A batch of audits, beside a loop over its subjects."""
import json
import os
import subprocess
import time

from .contenders import BUILD
from .registry import ORIGIN, publish, serving
from .session import Session

PACKAGES = 50
# The largest of the command's own processes; a VM's supervisor is no child of it.
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); " \
       "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def measure(session: Session) -> None:
    registry = session.new_folder("packages")
    for number in range(PACKAGES):
        about: dict[str, object] = {"name": f"p{number}", "version": "1.0.0"}
        url, digest = publish(registry, f"p{number}",
                              {"package/package.json": json.dumps(about), "package/index.js": ""})
        about["dist"] = {"tarball": url, "integrity": digest}
        (registry / f"p{number}").write_text(json.dumps({"versions": {"1.0.0": about}}))
    with serving(registry) as address:
        def audit(*numbers: int) -> float:
            return int(subprocess.check_output(
                ["/usr/bin/python3", "-Sc", PEAK, BUILD / "scant", "audit", "--memory=512M",
                 f"--engine={session.engine}", "--fail-on=low,incomplete",
                 f"--door=npm,to={address}",
                 *(f"npm:p{number}@1.0.0" for number in numbers)], stderr=subprocess.DEVNULL,
                env={**os.environ, "NPM_CONFIG_REGISTRY": ORIGIN})) / 1024

        session.note("an audit's largest process, MiB", "2 packages", audit(0, 1))
        began = time.monotonic()
        session.note("an audit's largest process, MiB", "50 packages", audit(*range(PACKAGES)))
        between = time.monotonic()
        for number in range(PACKAGES):
            audit(number)
        session.note("audits of 50 packages, s", "a batch", between - began)
        session.note("audits of 50 packages, s", "a loop", time.monotonic() - between)
