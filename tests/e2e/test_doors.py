"""Doors as a real guest meets them, with BusyBox and curl."""
import base64
import hashlib
import select
import socket
from pathlib import Path

import pytest

from door_support import PATTERN, SECRET, Server, memory_holds, with_files
from harness import PATIENCE, wait_until

pytest_plugins = ["door_support"]

# BusyBox's nc cannot open a vsock socket, but a root guest can.
DIRECT = r"""
use Socket;
$SIG{PIPE} = "IGNORE";
for $port (0, 22, 80, 1023 .. 1030, 1064, 65535) {
    socket(my $s, 40, SOCK_STREAM, 0) or die "socket: $!";
    connect($s, pack("SSLLL", 40, 0, $port, 2, 0)) or next;
    syswrite($s, "GET /admin HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n");
    $line = <$s>;
    print "$port $line" if $line =~ /^HTTP/;
}
"""


def events(scant, name):
    return [line for line in scant.log() if line["event"] == name]


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in map(int, (task / "children").read_text().split()):
            yield child
            yield from descendants(child)


@pytest.mark.quick
def test_a_plain_client_finds_its_doors_and_nothing_else(scant, network):
    with Server() as server:
        result = scant.sh(
            f"""
            wget -qO- http://api.test/v1/ok
            wget -qO- http://a.b.wild.test:8080/ok
            wget -qO- http://exact.wild.test:8080/only-the-wildcard-allows-this
            wget -qO- http://192.0.2.7/ok
            wget -qO- 'http://api.test/bytes?3' 2>&1 | grep -o 403
            wget -qO- 'http://api.test/v1/bytes?3' | sha256sum
            refute wget -qO- http://other.test/
            refute nc 127.0.0.1 {server.server_port} </dev/null
            """, "--door", f"http://api.test/v1,{server.keys}",
            "--door", f"http://exact.wild.test:8080/x,{server.keys}",
            "--door", f"http://*.wild.test:8080,{server.keys}",
            "--door", f"http://192.0.2.7,{server.keys}")
    assert result.stdout.split() == ["ok"] * 4 + [
        "403", hashlib.sha256(PATTERN * 3).hexdigest(), "-"]
    assert "--door 'http://api.test/bytes'" in result.stderr
    assert "x other.test" in result.stderr
    assert [line["door"] for line in events(scant, "door_request")] == [1, 3, 3, 4, 1]
    assert [line["status"] for line in events(scant, "door_response")] == [200] * 5


def test_undeclared_names_cause_no_query_on_the_host(scant, network, tmp_path):
    scant.prefix = with_files(tmp_path, resolv_conf="nameserver 127.0.0.1\noptions timeout:1\n")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        process = scant.spawn_sh(
            """
            refute wget -qO- http://leak.other.test/; refute nslookup -type=txt leak.api.test
            refute wget -qO- --header 'Host: leak.other.test' http://api.test/
            nslookup api.test | grep -q 127.77; wget -qO- http://api.test/""",
            "--door", "http://api.test")
        resolver.settimeout(PATIENCE)
        asked = []
        while process.poll() is None:
            if select.select([resolver], [], [], 0.05)[0]:
                query, peer = resolver.recvfrom(512)
                asked.append(query[12:-4])
                resolver.sendto(query[:2] + b"\x81\x83" + query[4:], peer)
    # The last request shows that a query from the door would have been seen.
    assert set(asked) == {b"\3api\4test\0"}
    reports = events(scant, "undeclared_name")
    assert [(line["name"], line["guest_reported"]) for line in reports] == [
        ("leak.other.test", True), ("leak.api.test", True)]


def test_a_tripwire_trips_on_a_name_even_with_no_door(scant, network):
    result = scant.sh("nslookup leak.test || sleep 1000", "--tripwire", status=124)
    assert "leak.test" in result.stderr


def test_a_spent_budget_stops_the_run(scant, network):
    with Server() as server:
        result = scant.sh("wget -qO- 'http://api.test/bytes?100'; sleep 1000", "--door",
                          f"http://api.test,down=1M,{server.keys}", status=124, text=False)
    assert b"down=1 MiB" in result.stderr
    assert len(result.stdout) < 1 << 20
    assert events(scant, "door_response")[0]["down"] <= 1 << 20


def test_the_secret_is_nowhere_in_the_guest_the_stage_or_the_log(scant, server):
    process = scant.spawn_sh(
        """
        curl -sSi -H "Authorization: $KEY" https://api.test/echo https://api.test/gzip >got
        curl -sSN https://api.test/events | { read first; curl -sS https://api.test/go; cat; } >>got
        env >>got; sync; cat got; echo done; read _""",
        "--tool", "curl", "--door", f"https://api.test,secret=KEY,{server.keys}",
        env={"KEY": SECRET})
    output = b"".join(iter(lambda: process.stdout.readline() or pytest.fail("it ended"), b"done\n"))
    assert server.seen[0]["headers"]["Authorization"] == f"Bearer {SECRET}"
    assert b"data: two" in output
    masked = b"Bearer " + b"*" * len(SECRET)
    needles = [SECRET.encode(), SECRET.encode()[4:], base64.b64encode(SECRET.encode())[:-4], masked]
    found, searched = set(), 0
    for pid in descendants(process.pid):
        if Path(f"/proc/{pid}/comm").read_text() != "scant-door\n":
            held, size = memory_holds(pid, needles)
            found, searched = found | held, searched + size
    # Finding the masked echo shows that the search sees what the guest received.
    assert found == {masked} and searched >= 256 << 20
    output += b"".join(process.communicate(b"\n", timeout=PATIENCE))
    assert process.returncode == 0
    stored = b"".join(path.read_bytes() for path in scant.state.rglob("*") if path.is_file())
    for haystack in (output, stored):
        assert [needle for needle in needles if needle in haystack] == [masked]


def test_a_root_guest_gains_nothing_on_the_vsock_ports(scant, network):
    with Server() as server:
        result = scant.run("--root", "--tool", "perl", "--publish", "8000",
                           "--door", f"http://api.test/v1,secret=KEY,{server.keys}",
                           "--door", f"http://api.test/v2,{server.keys}",
                           "--", "perl", "-e", DIRECT, env={"KEY": SECRET})
        assert result.stdout.split() == ["1026", "HTTP/1.1", "403", "Forbidden"]
        assert server.seen == [] == events(scant, "door_request")


def test_a_published_port_leads_in_from_loopback_only(scant, network):
    process = scant.spawn_sh("nc -l -p 80 -e tr a-z A-Z; read _", "--root", "--publish", "8000:80")
    assert [line.split()[1] for line in Path("/proc/thread-self/net/tcp").read_text().splitlines()
            if line.split()[3] == "0A"] == ["0100007F:1F40"]

    def exchange():
        with socket.create_connection(("127.0.0.1", 8000), PATIENCE) as peer:
            try:
                peer.sendall(b"hello")
                peer.shutdown(socket.SHUT_WR)
                return peer.recv(100)
            except OSError:
                return None

    assert wait_until(exchange, "the guest listens") == b"HELLO"
    process.communicate(b"\n", timeout=PATIENCE)
    assert events(scant, "door_request")[-1]["method"] == "ACCEPT"
    with socket.create_server(("127.0.0.1", 8000)):
        assert "Address already in use" in scant.sh("true", "--publish", "8000", status=125).stderr


@pytest.mark.once
def test_a_secret_file_in_the_workspace_is_refused(scant, network):
    (scant.workspace / "key").write_text(SECRET)
    result = scant.sh("true", "--door", "https://api.test,secret-file=key", status=125)
    assert "is in the workspace" in result.stderr
