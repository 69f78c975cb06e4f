"""`scant serve`: E2B's own client and a framework on it, its guards, and its life."""
import http.client
import json
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_support import children, conda_package, npm_package, supervisors
from door_support import SECRET, memory_holds
from harness import ENGINE, PATIENCE, wait_until
from processes import assert_nothing_left
from serve_support import KEY, OTHER_KEY, Sandbox, frame
from trees import write

pytest_plugins = ["door_support", "serve_support"]
HERE = Path(__file__).parent


def node(served, script, prefix, *words):
    done = subprocess.run([conda_package("nodejs=24") / "bin/node", HERE / script,
                           prefix / "lib/node_modules", *words], env=served.env(),
                          capture_output=True, text=True, timeout=2 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


# 2.7.0 is the first that takes E2B_SANDBOX_URL.
@pytest.mark.slow_in_rig
@pytest.mark.parametrize("version", ["2.62.1", "2.7.0"])
def test_each_call_of_the_official_client(scant, serve, version):
    done = node(serve("--publish", "8000"), "e2b_client.mjs", npm_package("e2b", version), ENGINE)
    assert done == ["commands", "files", "port", "sandboxes"] + ["snapshots"] * (version != "2.7.0")
    wait_until(lambda: not supervisors(scant), "the runs are closed")
    assert scant.json("snapshot", "ls") == []


@pytest.mark.slow_in_rig
def test_an_agent_of_the_openai_sdk_fixes_a_test(scant, serve):
    prefix = npm_package("@openai/agents", "0.18.0", "@openai/agents-extensions@0.18.0",
                         "e2b@2.62.1", "zod@4")
    write(scant.workspace, {"add.sh": "echo $(($1 - $2))\n", "test.sh": "[ $(sh add.sh 2 2) = 4 ]"})
    assert node(serve("--workspace", "."), "e2b_agent.mjs", prefix) == ["fails", "passes"]
    wait_until(lambda: not supervisors(scant), "the run is closed")
    assert "+echo $(($1 + $2))" in scant("diff").stdout


@pytest.mark.quick
def test_what_the_python_sdk_does_differently(scant, serve):
    served = serve()
    box = served.create(secure=True, allow_internet_access=True, autoPause=False, mcp=None)
    assert box.sh("echo hello") == "hello\n"
    watcher = box.call("filesystem.Filesystem/CreateWatcher", {"path": "/home/user"})
    form = (b'--ab\r\nContent-Disposition: form-data; name="file"; filename="new"\r\n'
            b"Content-Type: application/octet-stream\r\n\r\ntext\r\n--ab--\r\n")
    assert box.ask("POST", "/files?username=user", form,
                   Content_Type="multipart/form-data; boundary=ab") == [
        {"name": "new", "type": "file", "path": "/home/guest/new"}]
    events = wait_until(
        lambda: box.call("filesystem.Filesystem/GetWatcherEvents", watcher)["events"], "an event")
    assert events[0] == {"name": "new", "type": "EVENT_TYPE_CREATE"}
    box.call("filesystem.Filesystem/RemoveWatcher", watcher)
    assert box.call("filesystem.Filesystem/GetWatcherEvents", watcher, 404)["code"] == "not_found"
    stream = box.start("trap 'exit 7' TERM; echo; sleep 999 & wait")
    process = next(stream)["event"]["start"]
    next(stream)
    box.call("process.Process/SendSignal", {"process": process, "signal": "SIGNAL_SIGTERM"})
    assert list(stream)[-2]["event"]["end"]["exitCode"] == 7
    assert set(served.api("GET", f"/sandboxes/{box.id}")) >= {
        "clientID", "cpuCount", "diskSizeMB", "endAt", "envdVersion", "memoryMB", "startedAt"}
    assert scant("exec", box.id, "cat", "new").stdout == "text"
    scant("halt")
    served.ask("GET", "/health", status=503)
    assert "not found" in box.ask("GET", "/health", status=502)["message"]
    assert "halt" in served.api("POST", "/sandboxes", {}, 500)["message"]


def test_a_client_has_only_its_own_sandboxes_and_no_more_than_the_template(scant, serve, server):
    served = serve(env={"TOKEN": SECRET}, manifest={"timeout": "1h", "door": [
        f"https://api.test,secret=TOKEN,{server.keys}", f"https://other.test,{server.keys}"]})
    wide = served.create()
    narrow = served.create(network={"denyOut": ["0.0.0.0/0"], "allowOut": ["other.test"]},
                           envVars={"A": "b"})
    (stored,) = scant.state.glob(f"served/*/{narrow.id}")
    assert json.loads(stored.read_text())["hosts"] == ["other.test"]
    assert [[door["origin"] for door in json.loads(
        scant("log", "--json", box.id).stdout.splitlines()[0])["plan"]["doors"]]
        for box in (wide, narrow)] == [["https://api.test", "https://other.test"],
                                       ["https://other.test"]]
    assert wide.sh("id", user="root")["code"] == "permission_denied"
    for options, said in (({"timeout": 3601}, "allows a timeout of 1h"),
                          ({"allow_internet_access": False, "network": {"allowOut": ["git.test"]}},
                           "can only narrow"),
                          ({"volumeMounts": [{}]}, "volumeMounts"),
                          ({"network": {"rules": {}}}, "network.rules"),
                          ({"envVars": {"A": "x" * 70000}}, "64 KiB")):
        assert said in served.api("POST", "/sandboxes", options, 400)["message"]
    served.api("POST", f"/sandboxes/{wide.id}/timeout", {"timeout": 3601}, 400)

    assert served.api("GET", "/v2/sandboxes", key=OTHER_KEY) == []
    for method, action in (("GET", ""), ("DELETE", ""), ("GET", "/metrics"), ("POST", "/connect"),
                           ("POST", "/pause"), ("POST", "/snapshots"), ("POST", "/fork")):
        served.api(method, f"/sandboxes/{wide.id}{action}", status=404, key=OTHER_KEY)
    for key in ("", KEY[:-1], wide.headers["X_Access_Token"]):
        served.api("GET", "/sandboxes", status=401, key=key)
    for token in ("", KEY, narrow.headers["X_Access_Token"]):
        wide.ask("GET", "/files?path=/etc/passwd", status=401, X_Access_Token=token)
    stream = wide.start("sleep 999")
    process = next(stream)["event"]["start"]
    narrow.call("process.Process/SendSignal", {"process": process, "signal": 9}, 404)

    (front,) = children(served.process.pid)
    assert memory_holds(front, [SECRET.encode()])[0] == set()
    assert "Seccomp:\t2" in Path(f"/proc/{front}/status").read_text()
    assert list(Path(f"/proc/{front}/root").iterdir()) == []


@pytest.mark.once
def test_no_page_drives_it_and_its_limits_refuse_at_once(scant, serve):
    served = serve("--sandboxes", "1", "--host", "sandbox.test", manifest={})
    served.api("GET", "/sandboxes", Host="sandbox.test:1")
    served.api("GET", "/sandboxes", status=403, Host="evil.test")
    served.api("GET", "/sandboxes", status=403, Origin=served.url)
    served.api("POST", "/sandboxes", b" " * (5 << 20), 413)
    assert "values" in served.api("POST", "/sandboxes", {"a": [0] * 200000}, 400)["message"]
    nested = b'{"a": [' + b",".join([b"[" * 500 + b"]" * 500] * 500) + b"]}"
    assert "values" in served.api("POST", "/sandboxes", nested, 400)["message"]
    slow = socket.create_connection(("127.0.0.1", served.port), PATIENCE)
    slow.send(b"GET /health HTTP/1.1\r\n")
    box = served.create()
    assert "at most 1 sandboxes" in served.api("POST", "/sandboxes", {}, 429)["message"]
    unread = box.start("yes")
    next(unread)
    assert box.sh("echo served") == "served\n"
    for body in (b"\0\xff\xff\xff\xff", frame({}, 1), frame({})[:-1]):
        assert b'"error"' in served.open("POST", "/process.Process/Start", body, **box.headers,
                                         Content_Type="application/connect+json").read()
    assert b'scant_sandboxes{state="running"} 1\n' in served.api("GET", "/metrics")

    def is_cut_off():
        try:
            slow.send(b"A: b\r\n")
        except OSError:
            return True
    wait_until(is_cut_off, "a stranger that trickles is cut off", 100)
    served.process.kill()
    served.process.wait()
    assert "at most" in serve("--total-memory", "400M", manifest={}).api(
        "POST", "/sandboxes", {}, 429)["message"]
    scant.close()
    served = serve("--rate", "1", manifest={})
    assert 429 in [served.open("GET", "/sandboxes", X_API_Key=KEY).status for _ in range(20)]
    served.api("GET", "/sandboxes", key=OTHER_KEY)


@pytest.mark.once
def test_strangers_at_a_port_do_not_lock_out_its_owner(serve):
    served = serve("--rate", "3", manifest={})
    box = served.create(network={"allowPublicTraffic": True})
    wait_until(lambda: 429 in [served.open("GET", "/", E2b_Sandbox_Id=box.id,
                                           E2b_Sandbox_Port="80").status for _ in range(9)],
               "the ports' rate is spent")
    served.api("DELETE", f"/sandboxes/{box.id}", status=204)


def test_sandboxes_outlive_the_server_until_their_timeouts(scant, serve):
    served = serve(manifest={})
    lasting, brief = served.create(envVars={"A": "kept"}), served.create()
    served.api("POST", f"/sandboxes/{brief.id}/timeout", {"timeout": 2}, 204)
    served.process.kill()
    served.process.wait()
    wait_until(lambda: scant.records()[1]["state"] == "ended", "the timeout ends it")
    lasting.served = served = serve("--drain", "1h", manifest={})
    assert [item["sandboxID"] for item in served.api("GET", "/v2/sandboxes")] == [lasting.id]
    served.process.send_signal(signal.SIGTERM)
    wait_until(lambda: served.open("GET", "/health").status == 503, "it drains")
    served.api("POST", "/sandboxes", {}, 503)
    assert lasting.sh("echo $A") == "kept\n"
    served.api("DELETE", f"/sandboxes/{lasting.id}", status=204)
    assert served.process.wait(PATIENCE) == 0 and list(scant.state.glob("served/*/*")) == []


def test_a_pooled_guest_is_handed_out_once(scant, serve):
    served = serve("--pool", "2", manifest={})
    wait_until(lambda: b'"pooled"} 2' in served.api("GET", "/metrics"), "the pool is full")
    with ThreadPoolExecutor(3) as threads:
        boxes = list(threads.map(lambda _: served.create(), range(3)))
    assert [box.sh("cat /tmp/mark; echo used >/tmp/mark") for box in boxes] == [""] * 3
    assert b"scant_pool_hits_total 0" not in served.api("GET", "/metrics")
    again = [served.api("POST", "/sandboxes", {}, 201, Idempotency_Key="a") for _ in range(2)]
    assert again[0]["sandboxID"] == again[1]["sandboxID"]
    served.process.terminate()
    assert served.process.wait(PATIENCE) == 0
    assert {record["name"] for record in scant.records()} == {
        box.id for box in [*boxes, Sandbox(served, again[0])]}


@pytest.mark.once
def test_beyond_loopback_it_wants_tls(scant, serve, network, pki):
    served = serve("--listen", "0.0.0.0:0", "--tls-cert", pki / "server.pem", "--tls-key",
                   pki / "server.key", "--host", "api.test")
    connection = http.client.HTTPConnection("api.test")
    connection.sock = ssl.create_default_context(cafile=pki / "ca.pem").wrap_socket(
        socket.create_connection(("127.0.0.1", served.port)), server_hostname="api.test")
    connection.request("GET", "/sandboxes", headers={"X-API-Key": KEY})
    assert connection.getresponse().read() == b"[]"
    for spelling in (served.keys, "../keys"):
        assert "another server" in scant("serve", "--key-file", spelling, status=125).stderr
    scant.close()
    for words, said in ((["--listen", "0.0.0.0:0"], "--no-tls"),
                        (["--tls-cert", pki / "ca.pem", "--tls-key", pki / "server.key"], "belong"),
                        (["--apply", "--workspace", "."], "only you apply"),
                        (["--mount", f"{pki}:/p", "--tls-cert", pki / "server.pem", "--tls-key",
                          pki / "server.key"], "could read"),
                        (["--template", "x"], "NAME=MANIFEST")):
        assert said in scant("serve", "--key-file", served.keys, *words, status=125).stderr


@pytest.mark.once
def test_a_key_file_as_people_save_it(scant, serve):
    keys = scant.root / "keys"
    for data in (KEY.encode(), f"# ours\r\n\r\n {KEY} # one\r\n".encode("utf-8-sig"),
                 f"{KEY}\n".encode("utf-16")):
        keys.write_bytes(data)
        serve().api("GET", "/sandboxes")
        scant.close()
    for text, said in (("", "has no key"), ("short", "keys:1:1"),
                       (f"\nE2B_API_KEY={KEY}", "keys:2"),
                       (f'"{KEY}"', "quote")):
        keys.write_text(text)
        result = scant("serve", "--key-file", keys, status=125)
        assert said in result.stderr and KEY not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("at_once, count", [(30, 30), (1, 1000)])
def test_many_sandboxes_leave_nothing_and_the_servers_memory_is_flat(scant, serve, at_once, count):
    served = serve("--total-memory", "8G", manifest={})  # a rig has less, and little is touched
    own = [served.process.pid, *children(served.process.pid)]

    def held():
        return [(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4,
                 len(list(Path(f"/proc/{pid}/fd").iterdir()))) for pid in own]

    def use(number):
        box = served.create()
        assert box.sh(f"echo {number}") == f"{number}\n"
        return box

    before = None
    with ThreadPoolExecutor(at_once) as threads:
        for done in range(0, count, at_once):
            for box in list(threads.map(use, range(at_once))):
                served.api("DELETE", f"/sandboxes/{box.id}", status=204)
            before = held() if done <= count // 10 else before
    print("KiB and descriptors:", before, held())
    wait_until(lambda: all(now[0] <= then[0] + 1024 and now[1] <= then[1] + 2
                           for now, then in zip(held(), before)), "all is let go", 20)
    scant.close()
    wait_until(lambda: not supervisors(scant), "the runs are closed")
    assert_nothing_left(scant)
