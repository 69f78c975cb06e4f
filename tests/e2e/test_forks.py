"""Forks: what each has of its own, and what a family shares."""
import hashlib
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from agent_support import run_processes
from door_support import SECRET, Server
from harness import PATIENCE, wait_until
from processes import Orphanage, assert_nothing_left
from trees import GUEST_GIT, repository, write

pytest_plugins = ["agent_support", "door_support"]


@pytest.mark.quick
def test_each_fork_is_a_run_of_its_own_and_sees_nothing_of_its_siblings(scant, start):
    write(scant.workspace, {"host": "host\n"})
    vm = start()
    vm.sh("echo parent | tee /tmp/disk file /dev/shm/memory")
    forks = vm.fork(2)
    family = [vm, *forks]
    for number, member in enumerate(family):
        member.sh(f"echo {number} | tee -a /tmp/disk file /dev/shm/memory host >own{number}; sync")
    for number, member in enumerate(family):
        seen = member.sh("cat /tmp/disk file host own*; tail -n 1 /dev/shm/memory").stdout.split()
        assert seen == ["parent", f"{number}"] * 2 + ["host"] + [f"{number}"] * 3
        assert member.changes() == {"file": "added", "host": "modified", f"own{number}": "added"}
    own = [member.sh("head -c 16 /dev/urandom | xxd -p; date +%s").stdout.split()
           for member in family]
    assert len({chance for chance, _ in own}) == 3 and abs(int(own[-1][1]) - time.time()) < 600

    lines = (vm.record()["folder"] / "log.jsonl").read_text().splitlines()
    for fork in forks:
        origin = fork.log()[0]["origin"]
        made, = [line for line in lines if f'"event":"fork","run":"{fork.id}"' in line]
        assert origin["run"] == fork.record()["parent"] == vm.id
        assert origin["hash"] == hashlib.sha256(made.encode()).hexdigest()
    scant("kill", forks[0].id)
    vm.exec("true")
    scant("apply", forks[1].id)
    assert (scant.workspace / "file").read_text() == "parent\n2\n"


@pytest.mark.parametrize("how", ["kill", "halt", "kill -9"])
def test_a_family_ends_with_its_first_run(scant, start, how):
    with Orphanage() as orphanage:
        vm = start()
        first = run_processes(scant)[0]
        child, = vm.fork()
        grandchild, = child.fork()
        racing = scant.spawn("fork", child.id, "--count", "2")
        if how == "kill -9":
            os.kill(first, signal.SIGKILL)
        else:
            scant(*([how] if how == "halt" else [how, vm.id]))
            assert grandchild.record()["stop"]["reason"] in ("parent", "halt")
        racing.wait(PATIENCE)
        orphanage.assert_empty()
    scant("resume")
    assert_nothing_left(scant)


def test_a_family_shares_its_budgets_and_each_has_its_own_doors(scant, start, server):
    scant.env["KEY"] = SECRET
    vm = start("--tool", "curl", "--door", f"https://api.test/v1,{server.keys},requests=4,"
               "secret=KEY", "--door", f"https://other.test,{server.keys}")
    ask = "curl -sS https://api.test/v1/ok"
    vm.sh(ask)
    vm.save("first")
    forks = vm.fork(2)
    for member in (*forks, vm):
        assert member.sh(ask).stdout == "ok\n"
    assert len({member.sh("cat $SSL_CERT_FILE").stdout for member in (vm, *forks)}) == 3
    assert [event["event"] for event in forks[0].log()].count("door_request") == 1
    forks[0].sh(ask, status=None)
    scant("rollback", vm.id, "first")
    assert vm.sh("curl -sS https://other.test/ok").stdout == "ok\n"
    vm.sh(ask, status=None)
    assert server.paths().count("/v1/ok") == 4
    assert {request["headers"]["Authorization"] for request in server.seen[:4]} == {
        f"Bearer {SECRET}"}
    wait_until(lambda: vm.record()["state"] != "running", "the run is closed")
    assert [member.record()["stop"]["reason"] for member in (vm, *forks)] == [
        "budget", "budget", "parent"]


@pytest.mark.once
@pytest.mark.slow
def test_a_fork_ends_with_the_lease_of_its_family_and_can_renew_it(scant, start):
    vm = start("--lease", "10s")
    fork, = vm.fork()
    began = time.monotonic()
    while time.monotonic() < began + 11:
        scant("renew", fork.id)
        time.sleep(0.5)
    assert vm.record()["state"] == "running"
    wait_until(lambda: vm.record()["state"] != "running", "the lease has lapsed")
    assert fork.record()["stop"]["reason"] in ("lease", "parent")


@pytest.mark.once
def test_a_family_has_one_deadline(scant, start):
    vm = start("--timeout", "8s")
    wait_until(lambda: scant("fork", vm.id, status=None).returncode != 0 or time.sleep(3),
               "the time is up")
    wait_until(lambda: vm.record()["state"] != "running", "the run is closed")
    assert {run["stop"]["reason"] for run in scant.records()} <= {"timeout", "parent"}


@pytest.mark.kvm
def test_connections_are_reset_in_a_fork_and_a_port_stays_with_the_parent(scant, start, network):
    with Server() as server:
        vm = start("--door", f"http://api.test,{server.keys}", "--publish", "8000:8000")
        vm.sh("echo parent >/tmp/index.html; httpd -p 8000 -h /tmp; "
              "(wget -qO /tmp/body http://api.test/events || :; echo >/tmp/ended) >/dev/null "
              "2>&1 & "
              "until grep -qs one /tmp/body; do sleep 0.1; done")
        fork, = vm.fork()
        ended = "until [ -e /tmp/ended ]; do sleep 0.1; done; cat /tmp/body"
        assert "two" not in fork.sh("echo fork >/tmp/index.html; " + ended).stdout
        server.go.set()
        assert "two" in vm.sh(ended).stdout and server.paths() == ["/events"]
        assert fork.sh("wget -qO- http://api.test/ok").stdout == "ok\n"
    with socket.create_connection(("127.0.0.1", 8000), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert connection.makefile().read().endswith("parent\n")


def test_a_fork_is_watched_as_its_parent_is(scant, start):
    vm = start("--decoys", "--watch")
    fork, = vm.fork()
    fork.sh("base64 ~/.aws/credentials >loot")
    scant("kill", vm.id)
    rules = [{finding["rule"] for finding in scant.json("report", run.id, status=None)["findings"]}
             for run in (vm, fork)]
    assert rules == [set(), {"decoy-opened", "decoy-staged"}]


@pytest.mark.slow_in_rig
def test_forks_of_a_repository_commit_apart(scant, start):
    repository(scant.workspace, {"file": "host\n"})
    vm = start("--tool", "git")
    vm.sh(GUEST_GIT + "echo one >file; git commit -qam One")
    for word, fork in zip(("Left", "Right"), vm.fork(2)):
        assert fork.sh(GUEST_GIT + f"echo {word} >file; git commit -qam {word}; git fsck; "
                       "git log --format=%s").stdout.split() == [word, "One", "First"]


@pytest.mark.kvm
@pytest.mark.slow_in_rig
def test_three_forks_of_postgresql_commit_an_open_transaction_differently(scant, start):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs:
        pytest.skip("this host has no PostgreSQL; tools/sysroot ARCH postgresql adds it to a rig's")
    needs = ("--tool", "postgresql", "--memory", "384M", "--env", f"PATH={programs}:/usr/bin:/bin",
             "--env", "PGDATABASE=postgres", "--env", "PGDATA=/workspace/db")
    vm = start(*needs)
    vm.sh("""initdb --no-sync --no-locale --wal-segsize=1; pg_ctl -t 900 -l /tmp/log start
        psql -c 'create table t (word text primary key); create extension amcheck'
        mkfifo /tmp/in; psql <>/tmp/in >/tmp/out 2>&1 &
        echo "begin; insert into t values ('open');" >/tmp/in
        until grep -q INSERT /tmp/out; do sleep 0.2; done""")
    forks = vm.fork(3)
    for number, fork in enumerate(forks):
        assert fork.sh(f"""echo "insert into t values ('fork{number}'); commit;" >/tmp/in
            until grep -q COMMIT /tmp/out; do sleep 0.2; done
            pg_amcheck --heapallindexed -r public.t; psql -Atc 'select * from t'
            pg_ctl -t 900 stop >&2; echo >fork{number}""").stdout == f"open\nfork{number}\n"
        assert {path for path in fork.changes() if not path.startswith("db")} == {f"fork{number}"}
    assert vm.sh("psql -Atc 'select count(*) from t'").stdout == "0\n"
    scant("kill", vm.id)
    scant("apply", forks[1].id)
    assert scant.sh("chmod 700 db; pg_ctl -t 900 start >&2; psql -Atc 'select * from t'",
                    *needs).stdout == "open\nfork1\n"
