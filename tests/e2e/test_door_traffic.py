"""What passes through a door, and how. There is no VM here: the test plays the guest."""
import asyncio
import hashlib
import http.client
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.client import connect
from websockets.server import serve

from door_support import PATTERN, SECRET, Server, ask, run, server_context
from harness import PATIENCE, wait_until

pytest_plugins = ["door_support"]
pytestmark = pytest.mark.once


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@pytest.mark.quick
def test_one_connection_carries_every_kind_of_reply(open_doors, server):
    doors = open_doors(f"GET,POST,DELETE https://api.test/v1/,{server.keys}")
    connection = doors.connect()
    assert ask(connection, "GET", "/v1/@a%2fb/x?q=%2F&r").body == b"ok\n"
    assert ask(connection, "HEAD", "/v1/ok").getheader("Content-Length") == "3"
    assert ask(connection, "POST", "/v1/ok").status == 200
    assert ask(connection, "DELETE", "/v1/sum", b"x").body.decode() == hashlib.sha256(
        b"x").hexdigest()
    assert ask(connection, "PUT", "/v1/ok", PATTERN).status == 403
    for status in (204, 304, 404, 500, 302):
        reply = ask(connection, "GET", f"/v1/status?{status}")
        assert (reply.status, reply.body) == (status, b"" if status in (204, 304) else b"body")
    assert reply.getheader("Location") == "https://other.test/"
    assert ask(connection, "GET", "/v1/gzip").getheader("Content-Encoding") == "gzip"

    assert server.paths()[0] == "/v1/@a%2Fb/x?q=%2F&r"
    assert len(server.seen) == 10, "the redirect is the guest's to follow"
    assert len({request["peer"] for request in server.seen}) == 1, "upstream is kept alive too"
    totals = doors.finish()["totals"]["doors"][0]
    replies = doors.log("door_response")
    assert [reply["status"] for reply in replies] == [200] * 4 + [204, 304, 404, 500, 302, 200]
    assert (totals["requests"], totals["refused"]) == (10, 1)
    assert totals["down"] == sum(reply["down"] for reply in replies) > 0


def test_bodies_stream_both_ways(open_doors, server):
    doors = open_doors(f"GET,POST https://api.test,secret=KEY,{server.keys}")
    connection = doors.connect()
    connection.request("GET", "/events")
    reply = connection.getresponse()
    assert reply.readline() == b"data: one\n"
    server.go.set()
    assert reply.read() == b"\ndata: two\n\n"

    def parts():
        yield b"first"
        wait_until(lambda: server.received == 5, "the server has the first part")
        yield b"second"

    assert ask(connection, "POST", "/sum", parts()).body.decode() == hashlib.sha256(
        b"firstsecond").hexdigest()
    with pytest.raises(http.client.IncompleteRead):
        ask(connection, "GET", "/cut")


def test_large_transfers_take_bounded_memory(open_doors, server):
    doors = open_doors(f"GET,PUT https://api.test,secret=KEY,{server.keys}")
    copies, expected, got = 64, hashlib.sha256(), hashlib.sha256()
    for _ in range(copies):
        expected.update(PATTERN)
    connection = doors.connect()
    connection.request("GET", f"/bytes?{copies}")
    reply = connection.getresponse()
    while part := reply.read(1 << 20):
        got.update(part)
        assert server.sent - (copies * len(PATTERN) - reply.length) < 24 << 20, "no back-pressure"
    assert got.hexdigest() == expected.hexdigest()
    for headers in ({"Content-Length": copies * len(PATTERN)}, {}):
        reply = ask(connection, "PUT", "/sum", (PATTERN for _ in range(copies)), headers)
        assert reply.body.decode() == expected.hexdigest()
    assert peak_memory(doors.pids()[0]) < 32 << 20


def test_a_door_serves_512_connections_at_once_and_no_more(open_doors):
    with Server() as server:
        doors = open_doors(f"http://api.test,{server.keys}")
        connections = [doors.connect(tls=False) for _ in range(512)]
        for connection in connections:
            connection.request("GET", "/wait")
        wait_until(lambda: len(server.seen) == 512, "all have reached the server")
        assert doors.socket().recv(1) == b""
        server.go.set()
        for connection in connections:
            assert connection.getresponse().read() == b"ok\n"
            connection.close()
        assert peak_memory(doors.pids()[0]) < 256 << 20
        tasks = Path(f"/proc/{doors.pids()[0]}/task")
        wait_until(lambda: len(list(tasks.iterdir())) == 2, "the threads have ended")
        assert doors.ask("GET", "/ok", tls=False).status == 200


def test_parallel_tls_connections_keep_their_replies_apart(open_doors, server, pki, tmp_path):
    store = tmp_path / "store.pem"
    store.write_text(Path("/etc/ssl/certs/ca-certificates.crt").read_text()
                     + (pki / "ca.pem").read_text())
    doors = open_doors(f"POST https://api.test/a,secret=KEY,to=127.0.0.1:{server.server_port}",
                       f"POST https://api.test/b,{server.keys}", env={"SSL_CERT_FILE": str(store)})
    waiting = [doors.connect() for _ in range(30)]
    for connection in waiting:
        connection.request("POST", "/a/wait")
    wait_until(lambda: len(server.seen) == 30, "all have reached the server")
    assert peak_memory(doors.pids()[0]) < 64 << 20, "they share one copy of the store"

    def exchange(number):
        body = PATTERN[number:number * 1000]
        reply = doors.ask("POST", f"/{'ab'[number % 2]}/sum", body)
        assert reply.body.decode() == hashlib.sha256(body).hexdigest()

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(exchange, range(200)))
    assert [door["requests"] for door in doors.finish()["totals"]["doors"]] == [130, 100]


def test_slow_guests_and_servers_are_cut_off(open_doors, server):
    doors = open_doors(f"GET,POST https://api.test,idle=1s,{server.keys}")
    silent, stalled, dripping = (doors.socket(name="api.test") for _ in range(3))
    stalled.sendall(b"POST /sum HTTP/1.1\r\nHost: api.test\r\nContent-Length: 9\r\n\r\nhalf")
    dripping.sendall(b"GET / HTTP/1.1\r\nX: ")
    with pytest.raises(OSError):
        wait_until(lambda: not dripping.send(b"x"), "a head that never ends is cut off")
    assert silent.recv(1) == stalled.recv(1) == b""
    assert doors.ask("GET", "/wait").status == 504
    assert "made no progress" in doors.finish()["stderr"]


def test_certificates_are_strict_and_limited_to_the_declared_names(open_doors, server):
    doors = open_doors(f"https://api.test,{server.keys}", f"https://*.wild.test,{server.keys}",
                       "https://127.0.0.1:444")
    for host in ("a.wild.test", "b.deep.wild.test"):
        assert doors.ask("GET", "/ok", host=host, port=1).status == 200
        assert server.seen[-1]["headers"]["Host"] == host
    doors.socket(2, "127.0.0.1").close()
    for port, name in ((0, "other.test"), (1, "api.test"), (1, "wild.test")):
        with pytest.raises(OSError, match="mismatch"):
            doors.socket(port, name)
    authority = doors.folder / "ca.pem"
    run("openssl", "verify", "-x509_strict", "-CAfile", authority, authority)
    limits = run("openssl", "x509", "-noout", "-ext", "nameConstraints", "-in", authority)
    assert limits.split()[3:] == ["critical", "Permitted:", "DNS:api.test", "DNS:wild.test",
                                  "IP:127.0.0.1/255.255.255.255"]
    assert doors.environment["NODE_EXTRA_CA_CERTS"] == "/run/scant/ca.pem"


def test_websocket_is_carried_only_where_the_door_says_so(open_doors, pki):
    calls = []

    async def echo(peer):
        calls.append(peer.path)
        await peer.send(peer.request_headers.get("Authorization", "none"))
        async for message in peer:
            await peer.send(message)
            if message == "hang up":
                peer.transport.close()

    async def talk(doors, path, greeting):
        async with connect(f"wss://api.test{path}", sock=doors.socket(), ssl=doors.trust(),
                           server_hostname="api.test", ping_interval=None) as peer:
            assert await peer.recv() == greeting
            for message in ("ends in s", PATTERN, "hang up"):
                await peer.send(message)
                assert await peer.recv() == message
            await asyncio.wait_for(peer.wait_closed(), PATIENCE)

    async def main():
        async with serve(echo, "127.0.0.1", 0, ssl=server_context(pki),
                         ping_interval=None) as listener:
            keys = f"to=127.0.0.1:{listener.sockets[0].getsockname()[1]},ca={pki}/ca.pem"
            doors = open_doors(f"https://api.test/a,websocket,secret=KEY,{keys}",
                               f"https://api.test/b,websocket,{keys}", f"https://api.test,{keys}")
            await talk(doors, "/a", "Bearer " + "*" * len(SECRET))
            await talk(doors, "/b", "none")
            with pytest.raises(Exception, match="HTTP 403"):
                await talk(doors, "/c", None)
            return doors

    doors = asyncio.run(main())
    assert calls == ["/a", "/b"]
    assert "--door 'https://api.test/c,websocket'" in doors.finish()["stderr"]
    assert [reply["status"] for reply in doors.log("door_response")] == [101, 101]


@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 101 Swi"])
def test_a_server_that_hangs_up_on_an_upgrade_is_not_waited_for(open_doors, server, said):
    def hang_up(handler):
        handler.wfile.write(said)
        handler.close_connection = True

    server.RequestHandlerClass = type("Rude", (server.RequestHandlerClass,), {"serve_ok": hang_up})
    doors = open_doors(f"https://api.test,websocket,idle=30s,{server.keys}")
    assert doors.ask("GET", "/", None, {"Upgrade": "websocket"}).status == 502


def test_a_folded_first_header_does_not_continue_the_last_reply(open_doors, server):
    def fold(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n folded: 1\r\nContent-Length: 0\r\n\r\n")

    server.RequestHandlerClass = type("Rude", (server.RequestHandlerClass,), {"serve_fold": fold})
    doors = open_doors(f"https://api.test,{server.keys}")
    connection = doors.connect()
    for _ in range(3):
        assert ask(connection, "GET", "/ok").status == 200
        assert ask(connection, "GET", "/fold").status == 502


def test_a_server_may_decline_an_upgrade(open_doors, server):
    doors = open_doors(f"https://api.test,websocket,{server.keys}")
    connection = doors.connect()
    for status in (426, 200):
        reply = ask(connection, "GET", f"/status?{status}", None, {"Upgrade": "websocket"})
        assert (reply.status, reply.body) == (status, b"body")
    assert ask(connection, "GET", "/ok").status == 200


def test_a_raw_door_passes_bytes_and_half_close(open_doors):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        def answer():
            with listener.accept()[0] as peer:
                peer.sendall(b"hello" + peer.makefile("rb").read()[::-1])

        threading.Thread(target=answer, daemon=True).start()
        doors = open_doors(f"tcp://db.test:5432,to=127.0.0.1:{listener.getsockname()[1]}")
        guest = doors.socket()
        guest.sendall(PATTERN)
        guest.shutdown(socket.SHUT_WR)
        assert guest.makefile("rb").read() == b"hello" + PATTERN[::-1]
    assert doors.socket().recv(1) == b""
    outcome = doors.finish()
    assert outcome["totals"]["doors"][0]["down"] == len(PATTERN) + 5
    assert doors.log("door_request")[0]["url"] == "tcp://db.test:5432"
    assert "Couldn't connect" in outcome["stderr"]
