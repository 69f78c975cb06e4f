"""--containers: podman, Docker and compose in the guest, with a registry behind a door."""
import pytest

from container_support import LARGE, busybox_layer, host_entries
from harness import PATIENCE, strict
from processes import Held, assert_nothing_left
from trees import write

pytest_plugins = ["door_support", "container_support"]

COMPOSE = """
version: "2.4"
services:
  web:
    image: registry.test/team/box:1
    command: sh -c 'mkdir /www; echo served > /www/page; exec httpd -f -p 80 -h /www'
    ports: ["8080:80"]
  client:
    image: registry.test/team/box:1
    mem_limit: 64m
    volumes: [".:/project"]
    command: sh /project/client.sh
"""
CLIENT = """
exec > /project/seen 2>&1
until wget -qO- http://web/page; do sleep 1; done
curl -sS https://api.test/allowed/ok
curl -so /dev/null -w '%{http_code}\\n' https://api.test/other
curl -s https://other.test/ || echo "no name $?"
curl -s http://198.51.100.7/ || echo "no route $?"
cat /sys/fs/cgroup/memory.max
grep -c '^overlay / ' /proc/mounts
echo done
"""


@pytest.fixture
def box(registry):
    registry.push("team/box:1", busybox_layer(*host_entries("/usr/bin/curl")))
    return registry


@pytest.fixture(params=[
    pytest.param("podman", marks=pytest.mark.slow_in_rig),
    pytest.param("podman-socket", marks=pytest.mark.slow),
    pytest.param("docker", marks=pytest.mark.slow)])
def engine(request):
    """The tools, and the compose program. Ask for it before `network`."""
    if request.param == "docker":
        return (request.getfixturevalue("docker"), "iptables", "docker-compose"), "docker-compose"
    compose = "podman-compose" if request.param == "podman" else "docker-compose"
    return ("podman", compose), compose


def test_two_services_reach_each_other_and_the_doors_and_nothing_else(scant, engine, box, server):
    tools, compose = engine
    write(scant.workspace, {"docker-compose.yml": COMPOSE, "client.sh": CLIENT})
    process = scant.spawn_sh(
        f"""
        timeout {PATIENCE} {compose} up -d > /tmp/log 2>&1 ||
            {{ cat /tmp/log /run/scant/containers.log >&2; exit 1; }}
        timeout {PATIENCE // 2} sh -c 'until grep -qs done seen; do sleep 1; done' ||
            {{ cat /tmp/log seen >&2; {compose} logs >&2; exit 1; }}
        cat seen; wget -qO- http://127.0.0.1:8080/page; echo end; read x
        """, *LARGE, "--containers", *(f"--tool={tool}" for tool in tools), *box.door,
        "--door", f"https://api.test/allowed,{server.keys}", "--env", "COMPOSE_HTTP_TIMEOUT=900")
    seen = list(iter(lambda: process.stdout.readline().decode() or pytest.fail(
        process.stderr.read().decode()), "end\n"))
    assert seen[-9:] == ["served\n", "ok\n", "403\n", "no name 6\n", "no route 7\n",
                         f"{64 << 20}\n", "1\n", "done\n", "served\n"]
    assert server.paths() == ["/allowed/ok"]
    helpers = Held(process.pid)
    scant("kill", "--all")
    helpers.assert_gone()
    assert process.wait() == 124 and b"other.test" in process.stderr.read()
    assert_nothing_left(scant)


@pytest.mark.once
def test_a_registry_door_only_pulls_and_only_from_its_repository(scant, box):
    result = scant.run("--tool", "curl", "--door", f"registry:registry.test/team/box,{box.keys}",
                       "--",
                       *strict("""
        ask() { curl -so /dev/null -w '%{http_code} ' "$@"; }
        ask https://registry.test/v2/; ask https://registry.test/v2/team/box/tags/list
        ask https://registry.test/v2/_catalog; ask https://registry.test/v2/team/boxes/tags/list
        ask -X POST https://registry.test/v2/team/box/blobs/uploads/
        """))
    assert result.stdout == "200 200 403 403 403 "


@pytest.mark.once
def test_the_doors_of_well_known_registries(scant):
    def origins(spec, **env):
        return {door["origin"]: door
                for door in scant.json("reach", "--door", spec, env=env)["doors"]}

    hub = origins("registry:docker.io/python,secret=TOKEN,user=me", TOKEN="a-token")
    assert [name for name, door in hub.items() if door["credential"]] == ["https://auth.docker.io"]
    assert "/v2/library/python" in [rule["path"]
                                    for rule in hub["https://registry-1.docker.io"]["rules"]]
    assert "https://*.data.mcr.microsoft.com" in origins("registry:mcr.microsoft.com")
    assert list(origins("registry:localhost:5000,to=127.0.0.1:5000")) == ["http://localhost:5000"]
    assert list(origins("registry:http://plain.test")) == ["http://plain.test"]
    for spec in ("registry:", "registry:ghcr.io/team/app:1", "registry:*.example.com", "registry"):
        assert "registry" in scant("reach", "--door", spec, status=125).stderr


@pytest.mark.once
def test_rights_show_in_reach_and_are_held_to_a_policy(scant):
    shown = scant("reach", "--containers").stdout
    assert "sudo gives root" in shown and "containers" in shown
    for allowed, needs, status in (
            ("", "--sudo", 1), ("", "--user=root", 1), ('"sudo": true', "--containers", 1),
            ('"root": true', "--sudo", 0), ('"containers": true', "--sudo", 0),
            ('"user": "dev"', "--user=dev", 0), ('"user": "dev"', "--user=0", 1)):
        write(scant.root, {"policy.json": "{" + allowed + "}"})
        scant("reach", "--within", scant.root / "policy.json", needs, status=status)
