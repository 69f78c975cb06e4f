"""What a door keeps in and keeps out. There is no VM here: the test plays a hostile guest."""
import base64
import os
import random
import select
import signal
import socket
from pathlib import Path

import pytest

from door_support import PATTERN, SECRET, Server, ask, memory_holds, proxy_to, run, with_files
from harness import PATIENCE, wait_until

pytest_plugins = ["door_support"]
pytestmark = pytest.mark.once

MASK = "*" * len(SECRET)
# Reserved for documentation. It exists only on the loopback device of the test's own network.
PUBLIC = "203.0.113.9"


def test_the_real_credential_replaces_the_guests_and_never_comes_back(open_doors, server):
    doors = open_doors(f"https://api.test,secret=KEY,{server.keys}")
    assert "placeholder" in doors.environment["KEY"]
    own = {"Authorization": "Bearer stranger", "Cookie": "stranger", "X-Api-Key": "stranger"}
    reply = doors.ask("GET", "/echo?access_token=stranger", None, own)
    assert server.seen[0]["headers"].get_all("Authorization") == [f"Bearer {SECRET}"]
    assert "stranger" not in str(server.seen[0]["headers"]) + server.seen[0]["path"]
    assert f"Bearer {MASK}".encode() in reply.body
    assert (reply.getheader("X-Echo"), reply.getheader("Set-Cookie")) == (f"Bearer {MASK}", None)
    assert reply.getheader("X-Hop") is None
    reply = doors.ask("GET", "/gzip", None, {"Accept-Encoding": "gzip"})
    assert server.seen[1]["headers"].get_all("Accept-Encoding") == ["identity"]
    assert MASK.encode() in reply.body and not reply.getheader("Content-Encoding")


def test_doors_on_one_host_each_hold_only_their_own_secret(open_doors, server, tmp_path):
    (tmp_path / "token").write_text("second-secret-value\r\n")
    doors = open_doors(f"https://api.test/a,secret=KEY,header=x-api-key,{server.keys}",
                       f"https://api.test/b,secret-file={tmp_path}/token,user=me,{server.keys}")
    connection = doors.connect()
    bodies = b"".join(ask(connection, "GET", path).body for path in ("/b/echo", "/a/echo"))
    login = base64.b64encode(b"me:second-secret-value").decode()
    assert [(seen["headers"]["x-api-key"], seen["headers"]["Authorization"])
            for seen in server.seen] == [(None, f"Basic {login}"), (SECRET, None)]
    assert login.encode() not in bodies
    needles = [SECRET.encode(), b"second-secret-value", b"BEGIN EC PRIVATE KEY-----\nM"]
    held = [memory_holds(pid, needles, lambda line: ".so" not in line)[0] for pid in doors.pids()]
    assert held == [{needles[0], needles[2]}, {needles[1]}]
    for pid in doors.pids():
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        assert os.listdir(f"/proc/{pid}/root") == ["ca"]


def test_a_secret_goes_only_to_a_verified_server(open_doors, server, pki):
    pin = f"to=127.0.0.1:{server.server_port}"
    doors = open_doors(f"https://api.test,secret=KEY,{pin}", f"https://wrong.test,{server.keys}")
    for _ in range(2):
        assert b"For a private CA, add ca=FILE" in doors.ask("GET", "/").body
    assert doors.ask("GET", "/", host="wrong.test", port=1).status == 502
    assert server.seen == []
    assert "certificate" in doors.finish()["stderr"]
    doors = open_doors(f"https://api.test,{pin}", env={"SSL_CERT_FILE": str(pki / "ca.pem")})
    assert doors.ask("GET", "/").status == 200


def test_the_roots_are_found_where_only_fedora_keeps_them(open_doors, server, pki):
    script = ("mount -t tmpfs etc /etc; mkdir -p /etc/pki/ca-trust/extracted/pem; "
              f'cp {pki}/ca.pem /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem; exec "$@"')
    doors = open_doors(f"https://api.test,to=127.0.0.1:{server.server_port}",
                       prefix=["unshare", "--mount", "sh", "-ec", script, "sh"])
    assert doors.ask("GET", "/").status == 200


@pytest.mark.parametrize("days, purpose, message", [
    (-1, "serverAuth", "expired"), (1, "clientAuth", "intended purpose")])
def test_a_flawed_certificate_is_refused(open_doors, pki, tmp_path, days, purpose, message):
    for name in ("ca.pem", "server.key"):
        (tmp_path / name).symlink_to(pki / name)
    request = run("openssl", "req", "-new", "-key", "server.key", "-subj", "/O=test", "-addext",
                  "subjectAltName=DNS:api.test", "-addext", f"extendedKeyUsage={purpose}", cwd=pki)
    run("openssl", "x509", "-req", "-CA", "ca.pem", "-CAkey", "ca.key", "-days", days,
        "-copy_extensions", "copy", "-out", tmp_path / "server.pem", cwd=pki, input=request)
    with Server(tmp_path) as server:
        doors = open_doors(f"https://api.test,secret=KEY,{server.keys}")
        assert message in doors.ask("GET", "/").body.decode()
        assert server.seen == []


def test_a_secret_command_is_run_again_when_its_token_is_old(open_doors, server, tmp_path):
    token = tmp_path / "token"
    token.write_text("token-one\n")
    doors = open_doors(f"https://api.test,secret-command=test $PWD = / && cat {token},refresh=1ms,"
                       f"env=TOKEN,{server.keys}")
    assert "placeholder" in doors.environment["TOKEN"]
    assert doors.ask("GET", "/").status == 200
    token.write_text("token-two\n")
    assert b"token-two" not in doors.ask("GET", "/echo").body
    token.unlink()
    assert doors.ask("GET", "/").status == 502
    assert [seen["headers"]["Authorization"] for seen in server.seen] == [
        "Bearer token-one", "Bearer token-two"]
    assert "exited with status 1" in doors.finish()["stderr"]


@pytest.mark.parametrize("specs, flags, message", [
    (["https://api.test,secret=UNSET"], [], "UNSET, which is not set"),
    (["https://api.test,secret-command=exit 3"], [], "exited with status 3"),
    (["https://api.test,secret=KEY"], ["--env", "KEY"], "--env KEY would give the guest"),
    (["https://api.test,secret=KEY", "https://other.test,secret-command=echo $KEY"], [],
     "have the same secret"),
    (["https://other.test,secret-command=echo $KEY", "https://api.test,secret=KEY"], [],
     "have the same secret"),
])
def test_a_run_with_an_unsound_secret_does_not_start(open_doors, specs, flags, message):
    with pytest.raises(AssertionError, match=message):
        open_doors(*specs, flags=flags)


@pytest.mark.quick
def test_a_refusal_names_its_rule_and_a_door_that_would_allow_it(open_doors, server):
    doors = open_doors(f"https://api.test/v1,{server.keys}")
    reply = doors.ask("POST", "/v1/things?x=1", b"data")
    assert (reply.status, reply.getheader("Scant-Refused")) == (403, "method")
    assert reply.body.decode() == (
        "scant refused this request (rule: method): no door allows this method; the nearest allows "
        "GET,HEAD https://api.test/v1/.\n"
        "To allow it, start the run with: --door 'POST https://api.test/v1/things'\n")
    assert "1x POST https://api.test/v1/things (method)" in doors.finish()["stderr"]
    assert server.seen == []
    doors = open_doors(f"POST https://api.test/v1/things,{server.keys}")
    assert doors.ask("POST", "/v1/things?x=1", b"data").status == 200


SMUGGLED = b"GET /admin HTTP/1.1\r\nHost: api.test\r\n\r\n"
HOSTILE = [
    b"GET /v1/../admin HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /v1/%2e%2e%2fadmin HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /v1/\x1b[2J HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /admin\0/../v1 HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: other.test\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n",
    b"GET /v1 HTTP/1.0\r\n\r\n",
    b"GET https://other.test/v1 HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"CONNECT other.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nX: a\rAuthorization: b\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nContent-Length: 39\r\n\r\n" + SMUGGLED,
    b"POST /v1 HTTP/1.1\r\nHost: api.test\r\nContent-Length: 44\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + SMUGGLED,
    b"POST /v1 HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    b"GET /v1/" + b"a" * 9000 + b" HTTP/1.1\r\nHost: api.test\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nX: " + b"a" * 70000 + b"\r\n\r\n",
    b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nno colon\r\n\r\n",
]


def test_hostile_requests_never_reach_the_server(open_doors, server):
    doors = open_doors(f"GET,POST https://api.test/v1,websocket,{server.keys}",
                       f"https://other.test/v1,{server.keys}")
    for request in HOSTILE:
        with doors.socket(name="api.test") as guest:
            guest.sendall(request)
            assert guest.recv(12)[9:] in (b"403", b"400"), request[:80]
    assert server.seen == []
    # Bytes behind an upgrade that the server declines are a new request, and are checked as one.
    with doors.socket(name="api.test") as guest:
        guest.sendall(b"GET /v1 HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\n\r\n"
                      + SMUGGLED)
        text = b""
        while b"scant refused" not in text:
            text += guest.recv(4096) or pytest.fail(str(text))
    assert server.paths() == ["/v1"]
    wait_until(lambda: len(doors.log("door_refused")) == len(HOSTILE) + 1, "all are logged")
    assert "\x1b" not in doors.finish()["stderr"]


def test_damaged_requests_stay_within_the_rules(open_doors):
    seed = random.Random(5)
    pieces = [b"\r\n", b"\n", b"\r", b" ", b"\0", b"/..", b"%2e", b"%", b":", b"\t", b"?", SMUGGLED,
              b"Content-Length: 3\r\n", b"Transfer-Encoding: chunked\r\n",
              b"Upgrade: websocket\r\n"]
    samples = [b"POST /v1/x?a=b HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n"
               b"3\r\nabc\r\n0\r\n\r\n", b"GET /v1/x HTTP/1.1\r\nHost: api.test\r\nA: b\r\n\r\n"]
    with Server() as server:
        doors = open_doors(f"GET,POST http://api.test/v1,{server.keys}")
        for _ in range(1500):
            request = bytearray(seed.choice(samples))
            for _ in range(seed.randint(1, 3)):
                at = seed.randrange(len(request))
                request[at:at + seed.choice((0, 0, 1, 5))] = seed.choice(pieces)
            with doors.socket() as guest:
                guest.sendall(request)
                guest.shutdown(socket.SHUT_WR)
                try:
                    guest.makefile("rb").read()
                except ConnectionResetError:
                    pass
        logged = {line["url"] for line in doors.log("door_request")}
        assert len(server.seen) > 50
        for seen in server.seen:
            assert (seen["path"].split("?")[0] + "/").startswith("/v1/")
            assert seen["headers"].get_all("Host") == ["api.test"]
            assert "http://api.test" + seen["path"] in logged


def test_a_request_waits_until_it_is_in_the_log(open_doors, server):
    doors = open_doors(f"https://api.test,{server.keys}", flags=["--log-size", "4K"])
    connection = doors.connect()
    doors.process.send_signal(signal.SIGSTOP)
    connection.request("GET", "/ok")
    assert not select.select([], [], [], 0.5)[0] and server.seen == []
    doors.process.send_signal(signal.SIGCONT)
    assert connection.getresponse().read() == b"ok\n"
    with pytest.raises(OSError):
        ask(connection, "GET", "/too-long-for-the-log?" + "x" * 5000)
    assert doors.finish()["reason"] == "log"
    assert server.paths() == ["/ok"]


@pytest.mark.parametrize("budget", ["requests=3", "rate=3/1h"])
def test_a_budget_of_requests_trips_at_the_first_one_too_many(open_doors, server, budget):
    doors = open_doors(f"https://api.test,{budget},{server.keys}")
    assert [doors.ask("GET", "/").status for _ in range(3)] == [200] * 3
    with pytest.raises(OSError):
        doors.ask("GET", "/")
    outcome = doors.finish()
    assert (outcome["reason"], len(server.seen)) == ("budget", 3)
    assert budget in outcome["detail"]


def test_a_rate_recovers(open_doors, server):
    doors = open_doors(f"https://api.test,rate=1/20ms,{server.keys}")
    for _ in range(3):
        assert doors.ask("GET", "/").status == 200
        select.select([], [], [], 0.03)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_no_byte_passes_beyond_a_budget(open_doors, server, direction):
    doors = open_doors(f"GET,POST https://api.test,{direction}=3M,{server.keys}")
    connection, passed = doors.connect(), 0
    try:
        if direction == "up":
            ask(connection, "POST", "/sum", PATTERN * 8)
        connection.request("GET", "/bytes?8")
        reply = connection.getresponse()
        while part := reply.read1(65536):
            passed += len(part)
    except OSError:
        pass
    doors.process.wait(PATIENCE)
    outcome = doors.finish()
    assert outcome["reason"] == "budget"
    counted = outcome["totals"]["doors"][0][direction]
    assert 0 < passed + server.received <= counted <= 3 << 20 < counted + (256 << 10)
    last = doors.log("door_response")[-1]
    assert (last[direction], last["error"]) == (counted, "the run ended")


def test_what_a_killed_door_had_queued_is_not_delivered(open_doors):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        doors = open_doors(f"tcp://db.test:1,to=127.0.0.1:{listener.getsockname()[1]}")
        guest = doors.socket()
        guest.sendall(PATTERN[:250_000])
        peer = listener.accept()[0]
        peer.recv(1)
        queued = doors.finish()["totals"]["doors"][0]["up"]
        arrived = 0
        with pytest.raises(ConnectionResetError):
            while part := peer.recv(65536):
                arrived += len(part)
        assert arrived <= 8192 < queued


def test_a_tripwire_stops_at_the_first_refusal(open_doors, server):
    doors = open_doors(f"https://api.test/v1,{server.keys}", flags=["--tripwire"])
    assert doors.ask("GET", "/v1").status == 200
    with pytest.raises(OSError):
        doors.ask("GET", "/v2")
    assert doors.finish()["reason"] == "tripwire"
    assert doors.log("door_refused")[0]["url"] == "https://api.test/v2"


def test_a_name_must_resolve_to_a_public_address(open_doors, pki, tmp_path):
    for address in (PUBLIC, "10.9.8.7"):
        run("/bin/ip", "address", "add", address, "dev", "lo")
    prefix = with_files(tmp_path, resolv_conf="nameserver 127.0.0.1\n", hosts=(
        f"{PUBLIC} api.test\n127.0.0.1 other.test db.test\n10.9.8.7 npm.test a.wild.test\n"))
    with Server(pki, ("0.0.0.0", 443)) as server:
        doors = open_doors("https://api.test", "https://other.test", "https://*.wild.test",
                           "tcp://db.test:443", "npm", "https://git.test", prefix=prefix,
                           env={"SSL_CERT_FILE": str(pki / "ca.pem"),
                                "NPM_CONFIG_REGISTRY": "https://npm.test/"})
        refusal = doors.ask("GET", "/", host="other.test", port=1)
        assert refusal.status == 403
        assert b"--door 'https://other.test/,to=127.0.0.1:443'" in refusal.body
        assert doors.ask("GET", "/", host="a.wild.test", port=2).status == 403
        assert doors.socket(3).recv(1) == b""
        assert server.seen == []
        assert [line["rule"] for line in doors.log("door_refused")] == ["address"] * 3
        assert doors.ask("GET", "/").status == 200
        assert doors.ask("GET", "/", host="npm.test", port=4).status == 200, "the user's mirror"
        assert b"Could not resolve" in doors.ask("GET", "/", host="git.test", port=5).body


def test_the_hosts_proxy_is_honoured(open_doors, server, pki, tmp_path):
    prefix = with_files(tmp_path, resolv_conf="nameserver 127.0.0.1\n", hosts="10.9.8.7 npm.test\n")
    with proxy_to(server) as proxy:
        doors = open_doors("https://api.test,secret=KEY", "https://other.test", "https://npm.test",
                           prefix=prefix, env={
                               "HTTPS_PROXY": f"http://me:pw@127.0.0.1:{proxy.server_port}",
                               "NO_PROXY": "other.test", "SSL_CERT_FILE": str(pki / "ca.pem")})
        assert doors.ask("GET", "/ok").body == b"ok\n"
        assert doors.ask("GET", "/", host="other.test", port=1).status == 502
        assert doors.ask("GET", "/", host="npm.test", port=2).status == 403
        assert proxy.paths() == ["api.test:443"]
        assert "Authorization" not in proxy.seen[0]["headers"]
        assert "Proxy-Authorization" not in server.seen[0]["headers"]
