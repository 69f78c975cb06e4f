"""Requests that their client gives up, doors that are full, and handshakes that are dropped."""
import threading

import pytest

from door_support import Handler, Server, events, run
from harness import PATIENCE, wait_until

pytest_plugins = ["door_support", "agent_support"]


class Silent(Handler):
    """Never answers, and counts the connections that it sees closed."""

    def serve_never(self):
        try:
            self.rfile.read(1)
        finally:
            self.close_connection = True
            self.server.closes.release()


GIVE_UP = """
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
/* Sends COUNT requests to slow.test, 50 at a time. Closes them when the server has had them. */
int main(int count, char **words) {
    static const char request[] = "GET /never HTTP/1.1\\r\\nHost: slow.test\\r\\n\\r\\n";
    struct addrinfo *door;
    int batch = atoi(words[2]), all[400];
    if (getaddrinfo("slow.test", "80", NULL, &door)) return 1;
    for (int left = atoi(words[1]); left > 0; left -= batch) {
        for (int i = 0; i < batch; i++) {
            all[i] = socket(AF_INET, SOCK_STREAM, 0);
            if (connect(all[i], door->ai_addr, door->ai_addrlen)) return 2;
            send(all[i], request, sizeof request - 1, MSG_NOSIGNAL);
        }
        if (write(1, "\\n", 1) != 1 || read(0, &count, 1) != 1) return 3;
        for (int i = 0; i < batch; i++) close(all[i]);
    }
}
"""


@pytest.fixture
def silent(scant, network):
    run("gcc", "-x", "c", "-o", scant.workspace / "give-up", "-", input=GIVE_UP)
    with Server(handler=Silent) as instance:
        instance.closes = threading.Semaphore(0)
        yield instance


@pytest.mark.parametrize("count", [pytest.param(400, marks=pytest.mark.slow_in_rig),
                                   pytest.param(5000, marks=pytest.mark.slow)])
def test_a_close_travels_upstream_and_frees_its_place(scant, silent, plain, count):
    process = scant.spawn_sh(
        f"./give-up {count} 50; wget -qO- http://api.test/; "
        "printf 'GET /wait HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n' | nc api.test 80 | tail -n 1",
        "--tool", "dash", "--door", f"http://slow.test,{silent.keys}",
        "--door", f"http://api.test,{plain.keys}")
    for sent in range(50, count + 1, 50):
        assert process.stdout.readline() == b"\n"
        wait_until(lambda: len(silent.seen) == sent, "the server has the requests")
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert all(silent.closes.acquire(timeout=PATIENCE) for _ in range(50))
    # A client that has only finished sending still gets its reply.
    wait_until(lambda: len(plain.seen) == 2, "the last request waits")
    plain.go.wait(0.5)
    plain.go.set()
    assert process.communicate()[0] == b"ok\nok\n"


@pytest.mark.slow_in_rig
def test_a_full_door_starves_no_other_and_is_logged(scant, silent, plain, start):
    machine = start("--tool", "dash", "--door", f"http://slow.test,{silent.keys}",
                    "--door", f"http://api.test,{plain.keys}")
    assert machine.spawn_sh("echo ready; ./give-up 400 400").stdout.readline() == b"\n"
    assert wait_until(lambda: events(scant, "door_full", "door"), "the limit is logged") == [(1,)]
    assert machine.sh("wget -qO- http://api.test/").stdout == "ok\n"
    wait_until(lambda: len(silent.seen) == 234, "the door has its share")


@pytest.mark.once
def test_a_dropped_handshake_is_explained(scant, server):
    result = scant.sh("curl -s https://other.test; "
                      "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x "
                      "-config /dev/null -keyout /dev/null -out /tmp/x 2>/dev/null; "
                      "refute curl -s --capath /tmp --cacert /tmp/x https://api.test",
                      "--tool", "curl", "--tool", "openssl", "--door",
                      f"https://api.test,{server.keys}",
                      "--door", f"https://other.test,{server.keys}")
    assert "must trust /run/scant/ca.pem" in result.stderr
    assert events(scant, "door_distrusted", "name") == [("api.test",)]
