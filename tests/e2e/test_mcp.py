"""`scant mcp`, through the official clients and through raw lines."""
import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_support import is_dead, npm_package, run_processes, supervisors
from harness import PATIENCE, wait_until

MESSAGE_MAX = 16 << 20
VERSION = "io.modelcontextprotocol/protocolVersion"
META = {VERSION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
TOOLS = ["run", "read_file", "write_file", "edit_file", "list_files", "search", "diff", "snapshot",
         "rollback", "fork", "end_fork", "reach", "reset"]
BROKEN = "def mean(values):\n    return sum(values) / len(values) + 1\n"
CHECK = """import unittest, stats
class Mean(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(stats.mean([1, 3]), 2)
"""


def text_of(result):
    return "".join(block.get("text", "") for block in result["content"])


class Client:
    def __init__(self, scant, *needs):
        self.process = scant.spawn("mcp", *scant.needs(*needs))
        self.last_id = 0

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def send(self, method, meta=META, **params):
        self.last_id += 1
        self.write(json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method,
                               "params": {**params, "_meta": meta}}).encode())
        return self.last_id

    def ask(self, method, **params):
        sent, answer = self.send(method, **params), self.read()
        assert answer["id"] == sent, answer
        return answer

    def result(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def call(self, tool, failed=False, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"] == failed, result
        return text_of(result)


@pytest.mark.once
@pytest.mark.parametrize("package, version", [
    ("@modelcontextprotocol/sdk", "1.32.3"),
    pytest.param("@modelcontextprotocol/client", "2.6.0", marks=pytest.mark.slow)])
def test_the_official_client_calls_every_tool_and_fixes_a_test(scant, package, version):
    modules = npm_package(package, version) / "lib" / "node_modules"
    (scant.workspace / "stats.py").write_text(BROKEN)
    (scant.workspace / "test_stats.py").write_text(CHECK)
    subprocess.run(["git", "init", "-q", scant.workspace], check=True)
    seen = json.loads(subprocess.run(
        [shutil.which("node"), Path(__file__).with_name("mcp_client.mjs"), modules, package,
         scant.program, "mcp", *scant.needs("--image", "nothing", "--tool", "python3")],
        cwd=scant.workspace, env=scant.env, stdout=subprocess.PIPE, check=True,
        timeout=2 * PATIENCE).stdout)

    assert [tool["name"] for tool in seen["tools"]] == TOOLS and seen["errors"] == []
    assert "Network: none" in text_of(seen["reach"]) and "python3" in text_of(seen["reach"])
    assert seen["shell"]["structuredContent"]["status"] == 127
    assert text_of(seen["failing"]).startswith("exit status 1\n")
    assert "3.0 != 2" in seen["failing"]["structuredContent"]["stderr"]
    assert text_of(seen["list"]) == f".git/\nstats.py\t{len(BROKEN)}\ntest_stats.py\t{len(CHECK)}\n"
    assert text_of(seen["search"]) == "stats.py:1:def mean(values):\n"
    assert text_of(seen["read"]) == text_of(seen["fresh"]) == BROKEN
    assert seen["passing"]["structuredContent"]["status"] == 0
    fix = "+    return sum(values) / len(values)\n"
    assert fix in text_of(seen["diff"]) and "+off by one\n" in text_of(seen["diff"])
    assert "+in the fork\n" in text_of(seen["forked"]) and fix in text_of(seen["forked"])
    assert text_of(seen["back"]) == text_of(seen["diff"]) and text_of(seen["ended"]) == "Stopped."
    assert seen["cancelled"] and seen["progress"]["progress"] > 0
    assert seen["oversized"] == -32600

    wait_until(lambda: not supervisors(scant), "both VMs are gone")
    first = scant.records()[0]["id"]
    assert first[:8] in text_of(seen["reset"])
    assert (scant.workspace / "stats.py").read_text() == BROKEN
    scant("apply", first)
    assert "+ 1" not in (scant.workspace / "stats.py").read_text()


@pytest.mark.once
@pytest.mark.quick
def test_bad_messages_get_protocol_errors_and_the_server_goes_on(scant):
    client = Client(scant)

    def padded(size):
        start = b'{"jsonrpc":"2.0","id":"big","method":"ping","params":{"pad":"'
        return start + b"x" * (size - len(start) - 3) + b'"}}'

    ping = b'{"jsonrpc":"2.0","method":"ping","id":'
    for line, code, wanted_id in [
            (b"{", -32700, None), (ping + b'"\xff"}', -32700, None), (b"\0", -32700, None),
            (ping + b"1}\0", -32700, None), (b"[" * 100000, -32700, None),
            (ping + b"1} x", -32700, None), (b"[" + ping + b"1}]", -32600, None),
            (b"7", -32600, None), (ping + b"null}", -32600, None), (ping + b"1.5}", -32600, None),
            (b'{"id":2,"method":"ping"}', -32600, 2), (ping + b'3,"params":[]}', -32600, 3),
            (b'{"jsonrpc":"2.0","id":4,"method":"apply"}', -32601, 4),
            (b'{"jsonrpc":"2.0","id":5,"method":"tools/list"}', -32602, 5),
            (ping + b'6,"params":{"a":[' + b"{}," * 5000000 + b"{}]}}", -32600, 6),
            (padded(MESSAGE_MAX + 1), -32600, "big"), (b"x" * 3 * MESSAGE_MAX, -32600, None)]:
        client.write(line)
        answer = client.read()
        assert (answer["error"]["code"], answer.get("id")) == (code, wanted_id), line[:80]
    for silent in b"", b'{"jsonrpc":"2.0","method":"nosuch"}', b'{"id":1,"result":{}}':
        client.write(silent)
    client.write(padded(MESSAGE_MAX))
    assert client.read() == {"jsonrpc": "2.0", "id": "big", "result": {}}

    assert client.ask("tools/call", name="apply")["error"]["code"] == -32602
    error = client.ask("tools/list", meta={**META, VERSION: "1999-01-01"})["error"]
    assert error["code"] == -32022 and error["data"]["requested"] == "1999-01-01"
    found = client.ask("server/discover")["result"]
    assert found["supportedVersions"] == error["data"]["supported"]
    assert (found["resultType"], found["cacheScope"]) == ("complete", "private")
    for asked, given in ("2024-11-05", "2024-11-05"), ("2026-07-28", "2025-11-25"):
        assert client.ask("initialize", meta={}, protocolVersion=asked)["result"][
            "protocolVersion"] == given
    for tool, arguments, wanted in [
            ("run", {}, '"argv"'), ("run", {"argv": "ls"}, "array of strings"),
            ("run", {"argv": ["ls"], "timeout": 0}, '"timeout"'),
            ("reset", {"door": "https://example.test"}, 'no parameter "door"'),
            ("write_file", {"path": "a", "content": "a\0b"}, "base64"),
            ("write_file", {"path": "a", "content": "\U0001f600\ud83d"}, "surrogate"),
            ("write_file", {"path": "\udc00", "content": ""}, "surrogate"),
            ("write_file", {"path": "a", "content": "?", "encoding": "base64"}, "not base64")]:
        assert wanted in client.call(tool, failed=True, **arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{client.process.pid}/status").read_text())
    assert scant.records() == [] and int(peak[1]) < 100_000
    assert "--apply" in scant("mcp", "--apply", status=125).stderr


@pytest.mark.once
def test_a_batch_is_answered_as_one_under_the_version_that_has_them(scant):
    client = Client(scant)
    client.ask("initialize", meta={}, protocolVersion="2025-03-26")
    call = {"name": "run", "arguments": {"argv": ["echo", "\U0001f600"]}}
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    client.write(json.dumps([notice]).encode())
    client.write(json.dumps([{"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": call},
                             notice, 7, {"jsonrpc": "2.0", "id": "b", "method": "ping"}]).encode())
    answers = {answer.get("id"): answer for answer in client.read()}
    assert set(answers) == {"a", "b", None} and answers[None]["error"]["code"] == -32600
    assert answers["a"]["result"]["structuredContent"]["stdout"] == "\U0001f600\n"
    for line in b"[]", json.dumps([notice] * 101).encode():
        client.write(line)
        assert client.read()["error"]["code"] == -32600


def test_the_file_tools_need_no_program_and_say_when_they_cut(scant):
    lines = [f"line {number:05}\n" for number in range(10000)]
    binary, picture = os.urandom(60000) + b"\0", b"\x89PNG" + os.urandom(100000)
    (scant.workspace / "long.txt").write_text("".join(lines))
    (scant.workspace / "picture.png").write_bytes(picture)
    (scant.root / "outside").write_text("host")
    client = Client(scant, "--image", "nothing")

    content, cut = client.result("read_file", path="long.txt")["content"]
    shown = content["text"].count("\n")
    assert content["text"] == "".join(lines[:shown]) and f"offset {shown}]" in cut["text"]
    assert client.call("read_file", path="long.txt", offset=shown) == "".join(lines[shown:])
    assert client.call("read_file", path="long.txt", offset=7, limit=2) == "".join(lines[7:9])
    assert client.call("search", pattern="^line").endswith("Ask for less]")
    assert client.call("search", pattern=r"LINE 0{4}\d$", ignore_case=True).count("\n") == 10
    assert client.call("search", pattern="line.", fixed=True) == "No line matches."
    assert "regular expression" in client.call("search", failed=True, pattern="(")

    client.call("write_file", path="a/b/data", encoding="base64",
                content=base64.b64encode(binary).decode())
    assert "base64" in client.call("read_file", failed=True, path="a/b/data")
    first, cut = client.result("read_file", path="a/b/data", encoding="base64")["content"]
    assert "offset 49152]" in cut["text"]
    rest = client.call("read_file", path="a/b/data", encoding="base64", offset=49152)
    assert base64.b64decode(first["text"] + rest) == binary
    image = client.result("read_file", path="picture.png")["content"][1]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", picture)
    assert client.call("list_files", path="a", depth=2) == "a/b/\na/b/data\t60001\n"

    edit = {"path": "long.txt", "old_text": "line 0999", "new_text": ""}
    assert "10 times" in client.call("edit_file", failed=True, **edit)
    assert "10 replacements" in client.call("edit_file", replace_all=True, **edit)
    assert "does not hold" in client.call("edit_file", failed=True, **edit)
    for number in range(8):
        client.send("tools/call", name="edit_file", arguments={
            "path": "long.txt", "old_text": lines[number], "new_text": f"{number}\n"})
    assert not any(client.read()["result"]["isError"] for _ in range(8))
    assert client.call("read_file", path="long.txt", limit=8).split() == list("01234567")

    for tool, arguments, wanted in [
            ("read_file", {"path": str(scant.root / "outside")}, "No such file"),
            ("read_file", {"path": "../outside"}, "No such file"),
            ("read_file", {"path": "/dev/zero"}, "not a regular file"),
            ("write_file", {"path": "/etc/passwd", "content": ""}, "Permission denied")]:
        assert wanted in client.call(tool, failed=True, **arguments)
    assert "long.txt" in client.call("diff", stat=True)


def test_programs_are_capped_timed_and_cancelled_and_die_with_the_client(scant):
    client = Client(scant)
    long = client.result("run", argv=["seq", "100000"])["structuredContent"]
    assert long["cut"] and len(long["stdout"]) < 34000 and "bytes are left out" in long["stdout"]
    assert long["stdout"].startswith("1\n2\n") and long["stdout"].endswith("\n100000\n")
    assert client.call("run", argv=["sh", "-c", r"cat; echo $A; pwd; printf '\377\0\33' >&2"],
                       stdin="in\n", env=["A=b"], cwd="/tmp") == (
        "exit status 0\n[stdout]\nin\nb\n/tmp\n\n[stderr]\n\\xff\\x00\033")
    assert client.result("run", argv=["sleep", "999"], timeout=1)["structuredContent"]["timed_out"]

    sleeper = client.send("tools/call", name="run", arguments={"argv": ["sleep", "999"]})
    wait_until(lambda: "sleep 999" in client.call("run", argv=["ps"]), "it runs beside others")
    client.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled",
                             "params": {"requestId": sleeper}}).encode())
    wait_until(lambda: "sleep 999" not in client.call("run", argv=["ps"]), "it is gone")

    processes = run_processes(scant)
    client.process.kill()
    wait_until(lambda: all(map(is_dead, processes)), "the VM is gone")
    assert scant.records()[0]["stop"]["reason"] == "owner"


@pytest.mark.once
def test_reset_gets_round_no_stop_and_no_limit(scant):
    client = Client(scant, "--root", "--timeout", "1h")
    assert "reset tool" in client.call("run", failed=True,
                                       argv=["sh", "-c", "echo c >/proc/sysrq-trigger"])
    client.call("reset")
    assert scant.log()[0]["plan"]["limits"]["timeout_seconds"] < 3600
    scant("kill")
    assert "`scant kill` was run" in client.call("reset", failed=True)
    assert "has ended" in client.call("run", failed=True, argv=["true"])
    assert len(scant.records()) == 2

    client = Client(scant, "--cpu-time", "1h")
    client.call("run", argv=["true"])
    assert "would renew its --cpu-time" in client.call("reset", failed=True)
    client.process.stdin.close()
    assert client.process.wait(PATIENCE) == 0
    assert scant.records()[-1]["stop"]["reason"] == "exit"


def test_a_client_reaches_its_own_forks_and_no_other_run(scant):
    other = scant("start", *scant.needs()).stdout.strip()
    client = Client(scant)
    assert "there is no fork" in client.call("run", True, argv=["true"], fork=other)
    assert "there is no fork" in client.call("end_fork", True, fork=other)
    assert "at most 16" in client.call("fork", True, count=17)
    scant("kill", other)
    for content in ("one", "two"):
        client.call("write_file", path="file", content=content)
        client.call("snapshot", name="now", replace=True)
    client.call("write_file", path="file", content="three")
    fork, = client.result("fork", snapshot="now")["structuredContent"]["forks"]
    assert client.call("read_file", path="file", fork=fork) == "two"
    client.process.stdin.close()
    wait_until(lambda: not supervisors(scant), "the family is gone")
    scant("apply", fork)
    assert (scant.workspace / "file").read_text() == "two"


@pytest.mark.once
def test_a_tripwire_cannot_be_tried_in_a_fork(scant):
    assert "no forks under --tripwire" in Client(scant, "--tripwire").call("fork", True)
