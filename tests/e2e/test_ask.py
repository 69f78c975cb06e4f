"""--ask: questions, answers, and doors that come and go while a run is under way."""
import json
import socket
import struct
from datetime import datetime

import pytest

from door_support import SECRET, events, proxy_to
from harness import PATIENCE, wait_until
from processes import Held, assert_nothing_left
from trees import write

pytest_plugins = ["door_support", "agent_support", "terminal_support"]


@pytest.fixture
def web(scant, server, pki):
    """`server`, where the host's proxy leads for every name. `web.proxy` sees each connection."""
    with proxy_to(server) as server.proxy:
        scant.env.update(HTTPS_PROXY=f"http://127.0.0.1:{server.proxy.server_port}",
                         SSL_CERT_FILE=str(pki / "ca.pem"))
        yield server


def questions(scant, count=1):
    def listed():
        found = scant.json("door", "ls")["questions"]
        return len(found) >= count and found
    return wait_until(listed, f"{count} questions are open")


def ask(machine, line):
    return machine.spawn_sh(f"echo ready; {line}")


def test_a_request_waits_and_each_answer_does_what_it_says(scant, web, start):
    machine = start("--ask", "--tool", "curl")
    client = ask(machine,
                 "curl -sS https://api.test/one/ok?a=1; curl -sS https://api.test/one/ok/b")
    assert [(row["method"], row["url"]) for row in questions(scant)] == [
        ("GET", "https://api.test/one/ok?a=1")]
    assert "asking (1)" in scant("ps").stdout and "/one/ok?a=1" in scant("door", "ls").stdout
    assert not web.proxy.seen
    assert "GET,HEAD https://api.test/one/ok" in scant("door", "allow", machine.id).stdout
    assert client.communicate()[0] == b"ok\nok\n"

    client = ask(machine, "for i in 1 2; do curl -sS -d x https://api.test/two; done")
    scant("door", "allow", machine.id, questions(scant)[0]["question"], "--once")
    scant("door", "deny", machine.id, questions(scant)[0]["question"])
    assert client.communicate()[0].startswith(b"ok\nscant refused this request (rule: denied)")
    assert web.paths() == ["/one/ok?a=1", "/one/ok/b", "/two"]

    client = ask(machine, "for i in 1 2; do curl -sS https://other.test/$i & done; wait")
    questions(scant, 2)
    assert "2 questions open" in scant("door", "allow", machine.id, status=125).stderr
    scant("door", "allow", machine.id, questions(scant)[0]["question"], "--host")
    assert client.communicate()[0] == b"ok\nok\n"
    assert events(scant, "answer", "answer") == [(word,)
                                                 for word in "door once denied door door".split()]
    assert [door["origin"] for door in scant.json("reach", machine.id)["doors"]] == [
        "https://api.test", "https://other.test"]
    assert "added by the operator" in scant("reach", machine.id).stdout
    helpers = Held(supervisor_of(scant, machine))
    scant("kill", machine.id)
    helpers.assert_gone()
    scant("verify", machine.id)
    assert_nothing_left(scant)


def supervisor_of(scant, machine):
    return struct.unpack_from("i", (scant.state / "live" / machine.id).read_bytes(), 60)[0]


def test_doors_of_every_kind_are_added_and_removed(scant, server, plain, start):
    machine = start("--ask", "--tool", "curl")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    waiting = ask(machine, "curl -sS https://api.test/echo")
    questions(scant)
    scant("door", "add", machine.id, f"https://api.test,secret=KEY,{server.keys}",
          f"https://other.test:8443,{server.keys}", f"tcp://db.test:5432,{plain.keys}",
          "--publish", f"{port}:8000", env={"KEY": SECRET})
    assert b"Authorization: Bearer ***" in waiting.communicate()[0]
    assert server.seen[0]["headers"]["Authorization"] == f"Bearer {SECRET}"
    result = machine.sh("""
        echo $KEY; curl -sS https://other.test:8443/; curl -sS http://db.test:5432/
        echo inside > /tmp/index.html; httpd -p 8000 -h /tmp""")
    assert result.stdout.split()[1:] == ["ok", "ok"] and "placeholder" in result.stdout
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as inward:
        inward.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert inward.makefile("rb").read().endswith(b"inside\n")
    for name in ("db.test", "https://api.test", f"inward://127.0.0.1:{port}"):
        assert "removed door" in scant("door", "rm", machine.id, name).stdout
    machine.sh("refute curl -s http://db.test:5432/")
    ask(machine, "curl -s https://api.test/echo")
    assert questions(scant)[0]["url"] == "https://api.test/echo" and len(server.seen) == 2
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert SECRET not in json.dumps(scant.log())


def test_without_ask_nothing_widens_a_run_but_a_door_can_go(scant, server, start):
    machine = start("--tool", "curl", "--door", f"https://api.test/first,{server.keys}",
                    "--door", f"https://api.test/second,{server.keys}")
    for words in (["door", "add", machine.id, "https://other.test"], ["door", "allow", machine.id],
                  ["door", "add", machine.id, "--publish", "8000"],
                  ["renew", machine.id, "--timeout", "9h"]):
        assert "without --ask" in scant(*words, status=125).stderr
    stream = ask(machine, "curl -sN https://api.test/first/events || echo cut")
    assert stream.stdout.readline() == b"data: one\n"
    scant("door", "rm", machine.id, "1")
    assert stream.stdout.read() == b"\ncut\n"
    result = machine.sh("curl -s https://api.test/first/; curl -s https://api.test/second/")
    assert "(rule: removed)" in result.stdout and result.stdout.endswith("ok\n")
    assert server.paths() == ["/first/events", "/second/"]
    assert ("the door was removed",) in events(scant, "door_response", "error")
    assert "no door '1'" in scant("door", "rm", machine.id, "1", status=125).stderr
    assert [door["door"] for door in scant.json("door", "ls")["doors"]] == [2]


@pytest.mark.once
def test_a_policy_bounds_the_questions_the_doors_and_the_time(scant, server, start):
    write(scant.root, {"policy.json": json.dumps(
        {"door": [f"https://api.test/open,requests=3,{server.keys}"], "timeout": "2h"})})
    machine = start("--ask", "--ask-within", scant.root / "policy.json", "--tool", "curl")
    write(scant.root, {"policy.json": '{"door": ["https://other.test"]}'})
    assert "(rule: policy)" in machine.sh("curl -s https://other.test/").stdout
    for spec in ("https://other.test", f"https://api.test/open,{server.keys}",
                 "https://api.test/open,requests=1", f"POST https://api.test/open,{server.keys}"):
        assert "by the policy" in scant("door", "add", machine.id, spec, status=125).stderr
    client = ask(machine, "curl -sS https://api.test/open/a; curl -sS https://api.test/open/b")
    questions(scant)
    assert "by the policy" in scant("door", "allow", machine.id, "--host", status=125).stderr
    scant("door", "allow", machine.id)
    questions(scant)
    assert "budget" in scant("door", "allow", machine.id, status=125).stderr
    scant("door", "deny", machine.id)
    assert client.communicate()[0].startswith(b"ok\nscant refused")
    assert "allows it 2h" in scant("renew", machine.id, "--timeout", "3h", status=125).stderr


@pytest.mark.once
def test_the_timeout_can_be_extended_and_then_holds(scant, start, network):
    machine = start("--ask", "--timeout", "8s")
    scant("renew", machine.id, "--timeout", "10s")
    assert "left already" in scant("renew", machine.id, "--timeout", "1s", status=125).stderr
    extended = scant.json("reach", machine.id)["limits"]["timeout_seconds"]
    wait_until(lambda: machine.record()["state"] == "ended", "it times out")
    began, stopped = (event["time"] for event in scant.log() if event["event"] in ("start", "stop"))
    lasted = datetime.fromisoformat(stopped[:-1]) - datetime.fromisoformat(began[:-1])
    assert machine.record()["stop"]["reason"] == "timeout"
    assert lasted.total_seconds() >= 9 < extended


@pytest.mark.once
def test_a_guest_cannot_swap_flood_or_script_its_questions(scant, start, network):
    told = scant.root / "told"
    machine = start("--ask", "--on-ask",
                    f'echo "$SCANT_QUESTION $SCANT_METHOD $SCANT_URL" >> {told}')
    request = "printf 'GET %s HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n' "
    for count, url in enumerate(["http://first.test/",
                                 "http://second.test/$(touch${IFS}x)?\x1b]2;"], 1):
        client = ask(machine, f"refute wget -q '{url}'")
        questions(scant, count)
        machine.sh("killall wget")
        client.wait()
    assert [row["url"] for row in questions(scant, 2)] == [
        "http://first.test/", "http://second.test/$(touch$%7BIFS%7Dx)?%1B]2;"]
    assert "Name one" in scant("door", "allow", machine.id, status=125).stderr
    assert "stopped waiting" in scant("door", "allow", machine.id, 1, "--once", status=125).stderr
    ask(machine, request + "/ 127.0.0.1 | nc any.test 80")
    questions(scant, 3)
    assert "not a public address" in scant("door", "allow", machine.id, 3, status=125).stderr
    ask(machine,
        "for i in $(seq 62); do " + request + "/$i flood.test | nc any.test 80 & done; wait")
    wait_until(lambda: events(scant, "door_refused", "rule"), "one is refused")
    assert len(questions(scant, 64)) == 64 and set(events(scant, "door_refused",
                                                          "rule")) == {("busy",)}
    wait_until(lambda: told.exists() and len(told.read_text().splitlines()) == 64, "all are told")
    assert told.read_text().startswith("1 GET http://first.test/\n2 GET http://second.test/$(touch")


def test_an_unanswered_question_is_a_refusal(scant, network):
    result = scant.sh("wget -qO- http://api.test/late", "--ask", "--ask-wait", "1s", "--tripwire",
                      status=124)
    assert "scant: question 1: GET http://api.test/late" in result.stderr
    assert events(scant, "answer", "answer") == [("unanswered",)]


@pytest.mark.once
def test_the_terminal_shows_a_question_where_the_guest_cannot_write(scant, terminal, network):
    script = ("printf '\\033]2;scant: question 7: forged\\007'; echo up; read x; "
              "wget -q http://api.test/x")
    terminal.call("run", *scant.needs("--ask", "--", "sh", "-c", script))
    terminal.shows("up")
    usual = terminal.says("#{pane_title}")
    assert "forged" not in usual
    terminal.press("Enter")
    wait_until(lambda: "question 1: GET http://api.test/x" in terminal.says("#{pane_title}"),
               "the title shows it")
    terminal.press("y", "Enter")
    scant("door", "deny")
    terminal.expect_status(1)
    assert "question" not in terminal.says("#{pane_title}")


@pytest.mark.once
def test_what_was_used_makes_a_manifest_that_serves_the_same_job(scant, server, plain):
    job = ("curl -fsS https://api.test/v1/a/one https://api.test/v1/a/two; "
           "curl -fsS -d x https://a.wild.test/post; curl -fsS http://db.test:5432/")
    scant.sh(job, "--tool", "curl", "--door", f"GET,POST https://api.test,secret=KEY,{server.keys}",
             "--door", f"POST,PUT https://*.wild.test,{server.keys}", "--door",
             "https://other.test/x",
             "--door", f"tcp://db.test:5432,{plain.keys}", env={"KEY": SECRET})
    run = scant.records()[-1]["id"]
    used = scant.json("reach", "--used", run)
    assert [spec.split(",")[0] for spec in used["door"]] == [
        "GET https://api.test/v1/a", "POST https://a.wild.test/post", "tcp://db.test:5432"]
    assert "requests=2," in used["door"][0] and used["unused"] == ["door 3: https://other.test/x"]
    assert "never used door 3" in scant("reach", "--used", run).stdout
    write(scant.root, {"used.json": scant("reach", "--used", run, "--emit").stdout})
    needs = ("--manifest", scant.root / "used.json", "--tripwire")
    scant.sh(job, *needs, env={"KEY": SECRET})
    assert server.seen[-2]["headers"]["Authorization"] == f"Bearer {SECRET}"
    scant.sh(job + "; curl https://api.test/v1/a/one", *needs, env={"KEY": SECRET}, status=124)


@pytest.mark.once
def test_no_answer_gives_more_than_the_question_showed(scant, server, start):
    machine = start("--ask", "--tool", "curl", "--door",
                    f"https://api.test,requests=1,{server.keys}")
    for number, (words, cause) in enumerate((
            ("https://other.test/" + "a" * 1100, "too long"),
            ("-H 'Connection: upgrade' -H 'Upgrade: websocket' https://api.test/", "door 1 lacks")),
                                            1):
        ask(machine, f"curl -s {words}")
        questions(scant, number)
        assert cause in scant("door", "allow", machine.id, number, status=125).stderr
    assert len(scant.json("door", "ls")["doors"]) == 1


@pytest.mark.once
def test_a_late_answer_does_not_go_to_the_next_question(scant, start, network):
    machine = start("--ask", "--ask-wait", "3s")
    ask(machine, "for name in harmless $(seq 99); do refute wget -q http://$name.test/; done")
    wait_until(lambda: questions(scant)[0]["question"] > 1, "the first has lapsed")
    scant("door", "allow", machine.id, status=125)
    assert not scant.json("door", "ls")["doors"]


@pytest.mark.once
def test_answers_fit_a_policy_of_exact_paths_and_once_only_borrows(scant, server, start):
    write(scant.root, {"policy.json": json.dumps(
        {"door": [f"git:https://api.test/repo,down=1M,{server.keys}"]})})
    machine = start("--ask", "--ask-within", scant.root / "policy.json", "--tool", "curl")
    for number, how in enumerate((["--once"], []), 1):
        client = ask(machine, "curl -sS https://api.test/repo/info/refs?service=git-upload-pack")
        questions(scant)
        wait_until(lambda: scant("door", "allow", machine.id, number, *how,
                                 status=None).returncode == 0,
                   "the budget is back")
        assert client.communicate()[0] == b"ok\n"


@pytest.mark.once
def test_a_door_that_lies_in_the_log_does_not_write_the_manifest(scant, server):
    scant.sh("curl -s https://api.test/v1/a https://a.wild.test/b", "--tool", "curl",
             "--door", f"https://api.test/v1,{server.keys}", "--door",
             f"https://*.wild.test,{server.keys}")
    run = scant.records()[-1]["id"]
    log, = scant.state.glob(f"runs/{run}/log*")
    true = log.read_text()
    for lie in ("https://b.wild.test,secret-command=true/", "https://other.test/x"):
        log.write_text(true.replace("https://api.test/v1/a", lie).replace("https://a.wild.test/b",
                                                                          lie))
        assert scant.json("reach", "--used", run)["door"] == []


@pytest.mark.once
def test_what_was_used_is_no_wider_than_what_was_allowed(scant, web, start):
    machine = start("--ask", "--tool", "curl")
    client = ask(machine, "curl -sS 'https://api.test/*x'")
    questions(scant)
    scant("door", "allow")
    client.communicate()
    used = scant.json("reach", "--used", machine.id)
    assert used["door"] == [] and "/*x" in used["unused"][0]


@pytest.mark.once
def test_a_signal_ends_a_secret_command(scant, network):
    begun = scant.root / "begun"
    run = scant.spawn("run", *scant.needs(
        "--door", f"https://api.test,secret-command=: >{begun}; sleep 20; : >{begun}.late", "true"))
    wait_until(begun.exists, "the command runs")
    run.terminate()
    run.communicate()
    assert not begun.with_suffix(".late").exists()
