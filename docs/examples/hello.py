#!/usr/bin/env python3
"""Runs one command in a VM, and lists what it changed. The arguments are needs."""
import json
import subprocess
import sys
from typing import Any

REFUSED = 125


def scant(command: str, *words: str, stdin: str = "") -> Any:
    done = subprocess.run(["scant", command, "--json", *words], input=stdin, text=True,
                          stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        sys.exit(REFUSED)  # scant has said why on stderr
    return json.loads(done.stdout)


run = scant("start", "--timeout", "10m", *sys.argv[1:])["id"]
try:
    outcome = scant("exec", run, "--", "tee", "greeting.txt", stdin="hello\n")
    print(f"status {outcome['status']}, output {outcome['stdout']!r}")
    for change in scant("diff", run)["changes"]:
        print(change["change"], change["path"])
finally:
    subprocess.run(["scant", "kill", run], check=True)
