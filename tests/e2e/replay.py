"""Command lines as scripts use them, and what a release answered.

    replay.py BUILD_FOLDER >tests/fixtures/VERSION/replay.json

records a release's answers. A value that differs between two plays, or that is prose or belongs to
one build, is kept only as its type.
"""
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LINES = r"""
scant run $N --name one --result ../result -- sh -c 'echo out; echo a >added; echo >.held; exit 3'
cat ../result
scant ps -a --json
scant log --json one
scant verify --json one
scant verify --hash 0000000000000000000000000000000000000000000000000000000000000000 one
scant diff --json one
scant apply -n --json one
scant apply --json one
scant rm one
scant discard one
scant rm one
scant run $N --env A=b --read-only -- sh -c 'echo $A; pwd; id -u; echo >new'
scant run $N -- no-such-program
scant run $N -- ./added
scant run $N -- sh -c 'kill -9 $$'
scant run $N --timeout 1ms --result ../result -- sleep 1000
scant run --no-such-flag true
scant run $N --memory 1 --result ../result true
scant reach --json --engine qemu --hide '*.pem' --door 'POST https://a.test/v1/,requests=9'
scant reach --emit --cpus 1 --timeout 5m --door https://a.test | tee ../policy.json
scant reach --within ../policy.json --manifest ../policy.json
scant reach --within ../policy.json --manifest ../policy.json --root
scant start $N --name two --lease 1h --json
scant exec two --json -- sh -c 'echo out; echo err >&2; echo guest >added; exit 4'
scant exec two --timeout 1s --json -- sleep 1000
scant cp added two:/tmp/copy
scant cp two:/tmp/copy ../copy && cat ../copy
scant renew two
scant kill two
scant exec two true
echo host >added; scant apply --json two
scant halt
scant run $N true
scant resume
scant audit $N --name three --fail-on high -- sh -c 'cat ~/.env >/dev/null'
scant report --json three
scant report --sarif --fail-on high three
tar -c added | scant image import - --name own
scant image ls --json
scant image rm own
printf '%s\n' "$MCP_START" '{"jsonrpc":"2.0","id":2,"method":"tools/list"}' | scant mcp $N
""".strip().splitlines()
MCP_START = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
    "protocolVersion": "2025-06-18", "capabilities": {},
    "clientInfo": {"name": "a", "version": "1"}}})
LOOSE = re.compile(r"detail|reason|text|title|boundary|note|notes|error|conflict|description|"
                   r"instructions|ruleIndex|"
                   r".*digest|bytes|size|lines?|at|.*_ms|seconds|ready|created|built")
TYPES = {str: "text", int: "number", float: "number", bool: "flag", list: "list", dict: "object"}


def documents(text):
    found, decoder = [], json.JSONDecoder()
    while text := text.lstrip():
        document, end = decoder.raw_decode(text)
        found.append(document)
        text = text[end:]
    return found


def play(lines, build, folder):
    (folder / "work").mkdir(exist_ok=True)
    env = {"PATH": f"{build}:/usr/bin:/bin", "HOME": str(folder / "home"), "MCP_START": MCP_START,
           "N": "--engine qemu --cpus 1 --memory 256M"}
    for line in lines:
        done = subprocess.run(["sh", "-c", line], cwd=folder / "work", env=env, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        answer = {"line": line, "status": done.returncode}
        if done.stdout.startswith(("{", "[")):
            answer["json"] = documents(done.stdout)
        elif re.match("scant (run|cp) ", line):
            answer["stdout"] = done.stdout
        yield answer


def settle(one, other, key=""):
    is_loose = LOOSE.fullmatch(key) and not (key == "reason" and re.fullmatch(r"\S+", str(one)))
    if isinstance(one, dict):
        return {name: settle(one[name], other[name], name) for name in one}
    if isinstance(one, list) and not is_loose and len(one) == len(other):
        return [settle(*pair) for pair in zip(one, other)]
    return one if one is None or one == other and not is_loose else {"$type": TYPES[type(one)]}


def departures(old, new, path=""):
    """A later release may add members, and items to a list."""
    if isinstance(old, dict) and "$type" in old:
        if TYPES.get(type(new)) != old["$type"]:
            yield f"{path}: {new!r} is no {old['$type']}"
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from departures(old[name], new.get(name, "(missing)"), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list):
        rest = new
        for number, item in enumerate(old):
            tries = [list(departures(item, other, f"{path}[{number}]")) for other in rest]
            best = min(tries, key=len, default=None)
            yield from [f"{path}[{number}] is missing"] if best is None else best
            rest = rest[tries.index(best) + 1:] if tries else rest
    elif old != new:
        yield f"{path}: {new!r} was {old!r}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        plays = [list(play(LINES, Path(sys.argv[1]).resolve(), Path(folder)))
                 for folder in (first, second)]
    print("[" + ",\n".join(json.dumps({**settle(one, other), "line": one["line"]})
                           for one, other in zip(*plays)) + "]")
