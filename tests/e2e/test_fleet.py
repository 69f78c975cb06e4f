"""Fleets with no cluster: the objects, the list of tasks, and what runs in a pod."""
import base64
import hashlib
import io
import json
import re
import tarfile

import pytest

from agent_support import npm_package
from door_support import SECRET, run
from fleet_support import ACCOUNT, TOKEN
from harness import IN_RIG, TOP, wait_until
from site_support import write

pytest_plugins = ["door_support", "site_support", "fleet_support"]

POD = ["--pod-image", "registry.test/scant:1", "--dry-run"]
FOREVER = {"command": "echo ready; trap '' TERM; while :; do :; done"}


def dry_run(scant, tasks, *words, policy='{"door": ["npm"]}', **options):
    write(scant.workspace / "policy.json", policy)
    write(scant.workspace / "tasks", tasks)
    write(scant.home / ".npmrc", "registry=https://npm.test/\n")
    return scant("fleet", "run", *POD, "--policy", "policy.json", "--tasks", "tasks", *words,
                 **options)


def objects(result, kind):
    return [item for item in json.loads(result.stdout)["items"] if item["kind"] == kind]


def check_type(models, value, name, path):
    """Kubernetes' own client has a class for each type of its schema."""
    simple = {"string": str, "number": int, "boolean": bool, "IntOrString": (str, int)}
    if name in simple:
        assert isinstance(value, simple[name]), path
    elif inner := re.fullmatch(r"Array<(.*)>", name):
        assert isinstance(value, list), path
        for item in value:
            check_type(models, item, inner[1], path)
    elif inner := re.fullmatch(r"\{\s*\[key: string\]: (\w+);\s*\}", name):
        for item in value.values():
            check_type(models, item, inner[1], path)
    else:
        members = re.findall(r"^ +'(\w+)'(\??): (\{.*?\}|.*?);$",
                             (models / f"{name}.d.ts").read_text(),
                             re.MULTILINE | re.DOTALL)
        types = {key.lstrip("_"): inner for key, _, inner in members}
        assert {key for key, mark, _ in members if not mark} <= set(value) <= set(types), path
        for key, item in value.items():
            check_type(models, item, types[key], f"{path}.{key}")


@pytest.mark.once
def test_every_object_fits_the_schema_of_kubernetes_and_no_pod_is_privileged(scant):
    models = (npm_package("@kubernetes/client-node", "1.4.0")
              / "lib/node_modules/@kubernetes/client-node/dist/gen/models")
    write(scant.workspace / "base.json", '{"tool": ["npm"], "env": ["A=$(B)"]}')
    more = ["-n", "team", "--secret", "doors", "--pod", '{"nodeSelector": {"kvm": "yes"}}']
    results = [dry_run(scant, "npm:a", "--lease", "1h", *more),
               scant("fleet", "drill", *POD, *more),
               scant("fleet", "drill", "--schedule", "17 3 * * *", *POD, *more[:-1], "/dev/stdin",
                     input=more[-1]),
               scant("fleet", "serve", "--keys", "keys", "--tls", "tls", "--template",
                     "base=base.json", "--env", "C=$(SECRET)", *POD, *more)]
    items = [item for result in results for item in json.loads(result.stdout)["items"]]
    for item in items:
        check_type(models, item, "V1" + item["kind"], item["kind"])
    specs = [item["spec"].get("jobTemplate", item)["spec"]["template"]["spec"] for item in items
             if item["kind"] in ("Job", "DaemonSet", "CronJob", "StatefulSet")]
    assert len(specs) == 4 and {item["metadata"]["namespace"] for item in items} == {"team"}
    for spec in specs:
        assert spec["securityContext"]["runAsNonRoot"] and spec["nodeSelector"] == {"kvm": "yes"}
        assert spec["containers"][0]["securityContext"] == {
            "allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]}}
    assert "--env=C=$$(SECRET)" in specs[3]["containers"][0]["command"]
    with pytest.raises(AssertionError):
        check_type(models, {"spec": {"template": {}, "paralelism": 2}}, "V1Job", "")


@pytest.mark.once
def test_ten_thousand_tasks_fit_and_the_pod_has_room_for_the_largest(scant):
    tasks = "".join(f"npm:package-{number}@1.0.0\n" for number in range(9999))
    tasks += json.dumps({"command": ["true"], "needs": {"memory": "4G", "cpus": 3}})
    policy = '{"door": ["npm"], "memory": "4G", "cpus": 3}'
    result = dry_run(scant, tasks, "--memory", "512M", "--cpus", "1", "--jobs", "200",
                     policy=policy)
    (job,), maps = objects(result, "Job"), objects(result, "ConfigMap")
    assert (job["spec"]["completions"], job["spec"]["parallelism"]) == (10000, 200)
    assert sum(len(json.loads(item["data"]["json"])["tasks"]) for item in maps[1:]) == 10000
    assert max(len(json.dumps(item)) for item in maps) < 256 * 1024
    resources = job["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert resources["requests"]["cpu"] == "3"
    assert 4096 < int(resources["limits"]["memory"].removesuffix("Mi")) < 5120
    assert resources["limits"]["devices.kubevirt.io/kvm"] == "1"
    assert result.stdout == dry_run(scant, tasks, "--memory", "512M", "--cpus", "1", "--jobs",
                                    "200",
                                    policy=policy).stdout


@pytest.mark.once
def test_a_task_beyond_the_policy_refuses_the_whole_fleet(scant):
    policy = json.dumps({"door": ["npm", "https://api.test/v1/,secret=KEY"], "hide": ["keys"],
                         "tripwire": True, "timeout": "5m"})
    for task, said in (
            ("pypi:requests", "pypi.org"), ("git:https://git.test/a", "git.test"),
            ({"door": ["https://other.test"]}, "other.test"),
            ({"memory": "2G"}, "--memory is more"),
            ({"timeout": "6m"}, "--timeout is more"), ({"root": True}, "--root is not"),
            ({"door": ["https://api.test/v1/,secret=OTHER"]}, "credential"),
            ({"hide": ["!keys"]}, "hides less"), ({"engine": "qemu"}, "not for a run in a pod"),
            ({"mount": [f"{ACCOUNT}:/x"]}, "not for a run"), ({"env": ["KEY"]}, "of the pod's"),
            ({"tool": [ACCOUNT]}, "not in the pod's image"), ({"doors": []}, 'Did you mean "door"'),
            ({"tool": [f"/usr/..{ACCOUNT}"]}, "not in the pod's image"),
            ({"door": [f"https://api.test/v1/,secret-file={ACCOUNT}/token"]}, "secret-file"),
            ({"door": ["https://api.test/v1/,secret-command=true"]}, "a secret-command in a pod")):
        line = task if isinstance(task, str) else json.dumps({"command": "true", "needs": task})
        result = dry_run(scant, f"npm:a\n{line}\n", policy=policy, status=125)
        assert said in result.stderr and "tasks:2" in result.stderr and not result.stdout
    assert "not for a run in a pod" in dry_run(scant, "npm:a", status=125, policy=json.dumps(
        {"copy": [f"{ACCOUNT}:/x"]})).stderr


@pytest.mark.once
def test_a_list_of_tasks_however_it_was_saved(scant):
    task = {"name": "déjà vu", "command": "echo 'é' #1", "repository": None}
    text = f"npm:a@1.0.0\n{json.dumps(task, ensure_ascii=False)}\nnpm:@s/b\n"
    clean = dry_run(scant, text).stdout
    for data in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"),
                 text.replace("\n", "\r"), text.rstrip(),
                 f"# ours\n\n  npm:a@1.0.0  # why\n{json.dumps(task, indent=2)}\n"
                 "npm:@s/b\t\nnpm:@s/b\n"):
        assert dry_run(scant, data).stdout == clean
    for data, said in ((text.encode("latin-1"), "UTF-8"), ("", "no task"), ("[{}]", "jq"),
                       ("lodash", "npm:NAME"), ('\n{"command": "a",}', "tasks:2:"),
                       ('{"comand": "a"}', "unknown key"), ('{"command": [1]}', "list of strings"),
                       (text + text, "two tasks are called"), ("{}", "give a task"),
                       (json.dumps({"command": "x" * 65536}), "more than 64 KiB")):
        assert said in dry_run(scant, data, status=125).stderr


@pytest.mark.once
def test_the_profile_allows_all_that_a_jail_does_and_no_way_out_of_a_container():
    allowed = {name for rule in json.loads((TOP / "images/seccomp.json").read_text())["syscalls"]
               for name in rule["names"]}
    tables = "".join(path.read_text() for path in (TOP / "src/jail").glob("r*_*.c"))
    assert {"read", "ioctl"} < set(re.findall(r'[{(]"(\w+)"', tables)) <= allowed
    assert not allowed & {"ptrace", "setns", "unshare", "bpf", "keyctl", "io_uring_setup", "clone3"}


def test_a_result_comes_back_whole_and_once_and_its_guest_saw_nothing_of_the_pod(scant, api):
    script = (f"cat {ACCOUNT}/token /var{ACCOUNT}/token; env; printf '\\33]0;title\\7' >&2; "
              f"wget -qO- http://127.0.0.1:{api.server_port}/; exit 3")
    api.launch([{"name": "looks around", "command": script}, {"command": "true"}])
    assert "\33" not in api.run_pod(0)
    assert api.run_pod(0) == "" and len(api.maps("result")) == len(api.maps("piece")) == 1
    assert "--force to stop it and lose its results" in api.fleet("rm", "own", status=125).stderr
    report = json.loads(api.fleet("report", "own", "--json", "--fail-on", "incomplete",
                                  status=123).stdout)
    assert report["incomplete"] == ["looks around: The command failed with status 3",
                                    "task 1: It is not done yet"]
    text = api.fleet("report", "own").stdout
    assert text.startswith("Fleet own: incomplete") and "scant fleet report own --html" in text
    (record,) = scant.records()
    assert (record["fleet"], record["task"], record["status"]) == ("own", 0, 3)
    assert record["id"] == report["subjects"][0]["runs"][0] == scant.json("report",
                                                                          record["id"])["run"]["id"]
    assert scant.json("verify", record["id"])["complete"]
    with open(record["output"]["stdout"]["path"]) as file:
        seen = file.read()
    assert "HOME=" in seen and TOKEN not in seen and "KUBERNETES" not in seen
    rows = json.loads(api.fleet("ps", "own", "--json").stdout)
    assert [(row["state"], row["status"]) for row in rows] == [("done", 3), ("waiting", None)]
    assert "this very fleet" in api.launch([{"name": "looks around", "command": script},
                                            {"command": "true"}]).stderr
    assert "with other work" in api.launch([{"command": "true"}], status=125).stderr


@pytest.mark.slow_in_rig
def test_a_repository_gives_a_patch_and_its_recipe_is_held_to_the_policy(scant, api, site):
    site.start(9000, "/usr/sbin/fcgiwrap", "-s", "tcp:127.0.0.1:9000")
    source = site.top / "git/p.git"
    write(source / "notes", "one\n")
    write(source / "package.json", "{}")
    run("sh", "-ec", "git init -q; git add .; git -c user.name=a -c user.email=a@example.test "
        "commit -qm first", cwd=source)
    url = "https://git.test/p.git"
    door = f"git:{url},secret=TOKEN,{site.keys}"
    api.launch([{"repository": url, "command": r"printf 'two\33[2J\n' >>notes"},
                {"repository": url},
                {"repository": url, "command": "head -c 300000 /dev/urandom >large"}],
               "--door", door, "--result-size", "64K", policy={"door": [door]})
    assert "TOKEN" in api.run_pod(0, status=125)
    for index in range(3):
        api.run_pod(index, TOKEN=SECRET, NPM_CONFIG_REGISTRY="https://npm.test/")
    subjects = json.loads(api.fleet("report", "own", "--json").stdout)["subjects"]
    assert "beyond the policy, so nothing was run" in subjects[1]["incomplete"][0]
    assert "patch and output were left out" in subjects[2]["incomplete"][0]
    assert scant.json("verify", subjects[2]["runs"][0])["complete"]
    (name,) = subjects[0]["runs"]
    run("git", "apply", input=scant("diff", name).stdout, cwd=source)
    assert (source / "notes").read_text() == "one\ntwo\33[2J\n"
    assert "\33[2J" not in scant("diff", name, "--color", "always").stdout
    assert "notes" in scant("diff", "--stat", name).stdout
    assert "git apply" in scant("apply", name, status=125).stderr


def start_forever(api):
    pod = api.start_pod(0)
    wait_until(lambda: pod.poll()
               or any(path.read_text() for path in pod.state.glob("runs/*/stdout")),
               "the guest runs")
    assert pod.poll() is None, pod.stdout.read()
    return pod


def stop_reason(pod):
    (path,) = pod.state.glob("runs/*/record.json")
    return json.loads(path.read_text())["stop"]["reason"]


def test_a_halt_stops_the_guest_keeps_its_log_and_refuses_more_until_it_is_lifted(scant, api):
    api.launch([FOREVER])
    pod = start_forever(api)
    assert "no fleet called" in api.fleet("halt", "onw", status=125).stderr
    api.fleet("halt")
    assert pod.wait() == 75 and stop_reason(pod) == "halt"
    assert "halted, by the pod (the fleet is halted) at" in scant.run(
        "true", env={"XDG_STATE_HOME": pod.state.parent}, status=125).stderr
    assert api.objects["jobs"]["scant-own"]["spec"]["suspend"]
    assert "no guest was started" in api.run_pod(0, status=75)
    assert "has been halted" in api.launch([FOREVER], "--name", "other", status=125).stderr
    assert "has been halted" in api.fleet("resume", "own", status=125).stderr
    api.fleet("halt", "own")
    assert "a halt of its own" in api.fleet("resume").stderr
    api.run_pod(0, status=75)
    api.fleet("resume", "own")
    assert not api.objects["jobs"]["scant-own"]["spec"]["suspend"]
    assert "not done yet" in api.fleet("report", "own").stdout
    if not IN_RIG:  # where the two seconds for storing it can be too few
        assert [record["stop"]["reason"] for record in scant.records()] == ["halt"]
    pod = start_forever(api)
    api.fleet("rm", "own", "--force")
    assert pod.wait() == 76 and stop_reason(pod) == "lease"


@pytest.mark.once
def test_the_end_of_another_container_confirms_no_halt(api):
    api.launch([FOREVER])
    api.objects["pods"] = {"pod": {
        "metadata": {"name": "pod", "uid": "1", "labels": {"scant/fleet": "own",
                                                           "scant/part": "pod"}},
        "spec": {"nodeName": "node"},
        "status": {"containerStatuses": [{"name": "helper", "state": {"terminated": {}}},
                                         {"name": "scant", "state": {"running": {}}}]}}}
    assert "not confirmed: pod" in api.fleet("halt", "--deadline", "1s", status=1).stderr


def test_a_pod_that_is_cut_off_stops_by_itself(api):
    api.launch([FOREVER], "--pod-lease", "20s" if IN_RIG else "5s")
    pod = start_forever(api)
    api.is_reachable.clear()
    assert pod.wait() == 75 and b"could not be seen, so 1 run was stopped" in pod.stdout.read()


@pytest.mark.once
def test_a_fleet_whose_lease_has_lapsed_starts_no_guest(api):
    api.launch([{"command": "true"}], "--lease", "1h")
    api.objects["leases"]["scant-own"]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    assert "lease has lapsed" in api.run_pod(0, status=76)
    api.fleet("renew", "own")
    api.run_pod(0)


@pytest.mark.once
def test_a_pod_checks_the_policy_and_for_kvm_itself(api):
    api.launch([{"command": "true"}])
    (sheet,) = api.maps("tasks")
    sheet["data"]["json"] = sheet["data"]["json"].replace('"command"',
                                                          '"needs":["--root"],"command"')
    assert "beyond the policy" in api.run_pod(0, status=125)
    spec = api.objects["jobs"]["scant-own"]["spec"]["template"]["spec"]
    spec["containers"][0]["command"][-1] = "--engine=kvm"
    api.inside[2] = "[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm; " + api.inside[2]
    assert "has no KVM" in api.run_pod(0, status=125)
    assert "has no KVM" in api.fleet("ps", "own").stdout


@pytest.mark.once
def test_a_forged_result_is_not_taken_or_names_no_file_here(scant, api):
    api.launch([{"command": "true"}])
    api.run_pod(0)
    (head,), (piece,) = api.maps("result"), api.maps("piece")
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(piece["binaryData"]["piece"]))) as tar:
        files = {entry.name: tar.extractfile(entry).read() for entry in tar}
    (name,) = json.loads(head["data"]["json"])["logs"]

    def report_with(changes, is_hashed=True):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for path, data in {**files, **changes}.items():
                entry = tarfile.TarInfo(path)
                entry.size = 3 << 30 if data is None else len(data)
                tar.addfile(entry, data and io.BytesIO(data))
        piece["binaryData"]["piece"] = base64.b64encode(packed.getvalue()).decode()
        facts = {**json.loads(head["data"]["json"]), "size": len(packed.getvalue())}
        if is_hashed:
            facts["sha256"] = hashlib.sha256(packed.getvalue()).hexdigest()
            piece["metadata"]["name"] = f"scant-own.piece-0-{facts['sha256'][:16]}-0"
        head["data"]["json"] = json.dumps(facts)
        return json.loads(api.fleet("report", "own", "--json").stdout)["incomplete"]

    log = files[f"{name}/log.jsonl"]
    assert "do not have the hash" in report_with({}, is_hashed=False)[0]
    for changes, said in (({f"{name}/log.jsonl": log.replace(b"true", b"TRUE")}, "edited"),
                          ({f"{name}/log.jsonl": log[:log.rindex(b"\n{") + 1]},
                           "does not end with"),
                          ({f"{name}/record.json": b'{"state": "lost"}'}, "does not end with"),
                          ({f"{name}/record.json": None}, "is too large"),
                          ({"../escaped": b""}, "which no result has"),
                          ({f"{name}/stage": b""}, "which no result has")):
        assert said in report_with(changes)[0] and not scant.records()
    record = {**json.loads(files[f"{name}/record.json"]), "workspace": str(scant.workspace),
              "name": "mine", "repository": str(scant.home)}
    text = json.dumps(record)[:-1] + ', "output": {"stdout": {"path": "/yours"}}}'
    assert report_with({f"{name}/record.json": text.encode()}) == []
    assert "/yours" not in scant("ps", "-a", "--json").stdout
    (record,) = scant.records()
    assert (record["workspace"], record["name"], record.get("repository")) == (None, None, None)
