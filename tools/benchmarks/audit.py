"""A batch of audits, beside a loop over its subjects."""
import base64
import functools
import hashlib
import http.server
import json
import os
import subprocess
import threading
import time

from .contenders import BUILD
from .disk import QuietFiles, archive
from .session import Session

ORIGIN = "http://registry.test"
PACKAGES = 50
# The largest of the command's own processes; a VM's supervisor is no child of it.
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); " \
       "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def measure(session: Session) -> None:
    registry = session.new_folder("packages")
    for number in range(PACKAGES):
        about: dict[str, object] = {"name": f"p{number}", "version": "1.0.0"}
        data = archive({"package/package.json": json.dumps(about), "package/index.js": ""}, "w:gz")
        (registry / f"p{number}.tgz").write_bytes(data)
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        about["dist"] = {"tarball": f"{ORIGIN}/p{number}.tgz", "integrity": f"sha512-{digest}"}
        (registry / f"p{number}").write_text(json.dumps({"versions": {"1.0.0": about}}))
    with http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(QuietFiles, directory=str(registry))) as server:
        def audit(*numbers: int) -> float:
            return int(subprocess.check_output(
                ["/usr/bin/python3", "-Sc", PEAK, BUILD / "scant", "audit", "--memory=512M",
                 f"--engine={session.engine}", "--fail-on=low,incomplete",
                 f"--door=npm,to=127.0.0.1:{server.server_port}",
                 *(f"npm:p{number}@1.0.0" for number in numbers)], stderr=subprocess.DEVNULL,
                env={**os.environ, "NPM_CONFIG_REGISTRY": ORIGIN})) / 1024

        threading.Thread(target=server.serve_forever, daemon=True).start()
        session.note("an audit's largest process, MiB", "2 packages", audit(0, 1))
        began = time.monotonic()
        session.note("an audit's largest process, MiB", "50 packages", audit(*range(PACKAGES)))
        between = time.monotonic()
        for number in range(PACKAGES):
            audit(number)
        session.note("audits of 50 packages, s", "a batch", between - began)
        session.note("audits of 50 packages, s", "a loop", time.monotonic() - between)
        server.shutdown()
