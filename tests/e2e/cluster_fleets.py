"""Fleets on a real Kubernetes. Only tools/cluster runs these, inside its namespaces.

The node has no KVM that works, so guests are emulated. Its pods share its network.
"""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from agent_support import conda_package, npm_package
from audit_support import gate, use_npm_mirror
from door_support import run
from fleet_support import ACCOUNT
from harness import BUILD, TOP, wait_until
from serve_support import KEY
from site_support import write

pytest_plugins = ["door_support", "site_support"]
pytestmark = pytest.mark.slow

IMAGE = "localhost/scant:" + re.search(r"version: '(.*)'", (TOP / "meson.build").read_text())[1]
RESISTING = {"command": "trap '' TERM; echo ready; while :; do :; done"}


@pytest.fixture
def network():
    """The cluster's own is private already."""
    assert "SCANT_CLUSTER" in os.environ, "run these with tools/cluster"


class Cluster:
    def __init__(self, scant, pki):
        self.scant, self.namespace = scant, f"test-{os.urandom(4).hex()}"
        scant.env.update(KUBECONFIG=os.environ["KUBECONFIG"])
        scant.env["PATH"] += f":{Path(shutil.which('kubectl')).parent}"
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("config", "set-context", "--current", "--namespace", self.namespace)
        pki.chmod(0o755)
        self.pod = ["--pod-image", IMAGE, "--emulator", "--pod", json.dumps({
            "hostNetwork": True, "volumes": [{"name": "pki", "hostPath": {"path": str(pki)}}],
            "containers": [{"name": "scant",
                            "volumeMounts": [{"name": "pki", "mountPath": str(pki)}]}]})]

    def kubectl(self, *words, **options):
        return run("kubectl", *words, **options)

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "-o", "json"))["items"]

    def launch(self, tasks, *words, policy=None, **options):
        write(self.scant.workspace / "policy.json",
              json.dumps({"cpus": 1, "memory": "256M", **(policy or {})}))
        write(self.scant.workspace / "tasks", "\n".join(
            task if isinstance(task, str) else json.dumps(task) for task in tasks))
        return self.scant("fleet", "run", "--name", "own", "--policy", "policy.json", "--tasks",
                          "tasks", "--jobs", "2", *self.pod, *words, **options)

    def report(self):
        return self.scant.json("fleet", "report", "own", "--wait", timeout=None)

    def await_guests(self, count):
        def said():
            return Path("/var/lib/kubelet/pods").glob(
                "*/volumes/*/home/.local/state/scant/runs/*/stdout")
        wait_until(lambda: len(guests()) == count
                   and sum(path.stat().st_size > 0 for path in said()) >= count,
                   "the guests are at work")


def e2b_client():
    return conda_package("nodejs=24") / "bin/node", npm_package("e2b",
                                                                "2.62.1") / "lib/node_modules"


def guests():
    """Seen from the node, whatever Kubernetes says."""
    return subprocess.run(["pgrep", "-r", "R,S,D,T", "^qemu-system"],
                          capture_output=True).stdout.split()


@pytest.fixture
def cluster(scant, network, pki):
    instance = Cluster(scant, pki)
    yield instance
    print(instance.kubectl("get", "pods,events"),
          instance.kubectl("logs", "-l", "scant/fleet", "--ignore-errors"))
    instance.kubectl("delete", "jobs,statefulsets,cronjobs,daemonsets,pods", "--all")
    wait_until(lambda: not guests(), "no guest is left")


def test_forty_audits_have_the_findings_of_the_same_batch_run_here(scant, cluster, site):
    scripts = ["cat ~/.npmrc ~/.aws/credentials", "echo >>~/.bashrc",
               "curl -s http://a.example.test/",
               "[ -z $CI ] || curl -s http://ci.example.test/", None, None, None, None]
    for number in range(40):
        script = scripts[number % len(scripts)]
        site.publish_to_npm("npm.test", f"p{number}", {"index.js": ""},
                            scripts={"install": script} if script else {})
    subjects, needs = [f"npm:p{number}@1.0.0" for number in range(40)], use_npm_mirror(scant, site)
    cluster.kubectl("create", "secret", "generic", "mirror",
                    "--from-literal=NPM_CONFIG_REGISTRY=https://npm.test/npm.test/")
    cluster.launch(subjects, *needs, "--secret", "mirror",
                   policy={"door": needs[1:], "memory": "512M", "timeout": "1h"})
    wait_until(lambda: scant.json("fleet", "ps")[0]["running"] == 2, "two run at once")
    there = cluster.report()
    print("sizes:", sorted(json.loads(item["data"]["json"])["size"]
                           for item in cluster.items("configmaps")
                           if ".result-" in item["metadata"]["name"]))
    assert max(job["spec"]["parallelism"] for job in cluster.items("jobs")) == 2
    assert json.loads(scant("fleet", "report", "own", "--sarif").stdout)["runs"][0]["results"]
    assert "npm:p39@1.0.0" in scant("fleet", "report", "own", "--html").stdout
    assert len(scant.records()) == 80
    assert scant.json("report",
                      there["subjects"][1]["runs"][0])["findings"][0]["rule"] == "startup-write"
    here = gate(scant, *subjects, *needs, "--jobs", "2").report

    def essence(report):
        return (sorted((finding["subject"], finding["fingerprint"], finding["only_in_ci"])
                       for finding in report["findings"]), report["incomplete"],
                [(subject["subject"], subject["verdict"]) for subject in report["subjects"]])

    assert essence(there) == essence(here) and len(here["findings"]) >= 20


def test_a_task_whose_pod_is_deleted_is_tried_again_and_counted_once(scant, cluster):
    cluster.launch([{"command": "echo ready; sleep 8"}, {"command": "echo ready; sleep 8; exit 7"}])
    cluster.await_guests(2)
    cluster.kubectl("delete", "pod", "-l", "batch.kubernetes.io/job-completion-index=0")
    report = cluster.report()
    assert [(subject["status"], len(subject["runs"])) for subject in report["subjects"]] == [(0, 1),
                                                                                             (7, 1)]
    assert [row["attempts"] for row in scant.json("fleet", "ps", "own")] == [2, 1]
    assert sorted(record["stop"]["reason"] for record in scant.records()) == ["exit", "exit",
                                                                              "sigterm"]
    assert scant.json("fleet", "ps")[0]["done"] == 2
    scant("fleet", "rm", "own")
    assert not cluster.kubectl("get", "jobs,leases,configmaps,roles,serviceaccounts", "-l",
                               "scant/fleet")


def test_a_halt_is_confirmed_and_a_node_that_is_cut_off_stops_by_itself(scant, cluster):
    lease = 10
    cluster.launch([RESISTING] * 3, "--pod-lease", f"{lease}s")
    cluster.await_guests(2)
    time.sleep(2 * lease)
    assert len(guests()) == 2
    outcome = scant.json("fleet", "halt", "--deadline", "5s")
    print("halt:", outcome)
    assert (outcome["confirmed"], outcome["unconfirmed"], guests()) == (2, [], [])
    assert "halted" in cluster.launch([RESISTING], "--name", "other", status=125).stderr
    wait_until(lambda: not cluster.items("pods"), "the pods are gone")
    scant("fleet", "resume")
    cluster.await_guests(2)
    server = int(Path("/run/kube-apiserver.pid").read_text())
    os.kill(server, signal.SIGSTOP)
    try:
        began = time.monotonic()
        wait_until(lambda: not guests(), "the guests are dead", lease)
        print("cut off:", time.monotonic() - began)
    finally:
        os.kill(server, signal.SIGCONT)
    cluster.await_guests(2)
    kubelet = int(Path("/run/kubelet.pid").read_text())
    os.kill(kubelet, signal.SIGSTOP)
    try:
        outcome = scant.json("fleet", "halt", "own", "--deadline", "3s", status=1)
        assert [row["node"] for row in outcome["unconfirmed"]] == ["node-1"] * 2 and not guests()
    finally:
        os.kill(kubelet, signal.SIGCONT)


def test_a_fleet_ends_when_its_operator_stops_renewing(scant, cluster):
    cluster.launch([RESISTING], "--lease", "10s")
    for _ in range(10):
        time.sleep(2)
        scant("fleet", "renew", "own")
    assert len(guests()) == 1
    assert "It could not be run" in cluster.report()["incomplete"][0] and not guests()
    assert "has ended" in scant("fleet", "renew", "own", status=125).stderr
    assert "goes on" in cluster.launch([RESISTING]).stderr
    cluster.await_guests(1)


def test_too_much_is_refused_before_any_pod_and_a_guest_has_no_token(scant, cluster):
    result = cluster.launch([{"command": "true"},
                             {"command": "true", "needs": {"door": ["https://a.test"]}}],
                            status=125)
    assert "beyond the policy" in result.stderr
    assert "no node offers" in scant("fleet", "run", "--policy", "policy.json", "--pod-image",
                                     IMAGE,
                                     "--tasks", "-", input='{"command": "true"}', status=125).stderr
    assert not cluster.kubectl("get", "pods,jobs,leases,configmaps", "-l", "scant/fleet")
    script = (f"cat /var{ACCOUNT}/token; find / -xdev -name token; env; "
              "nc -w 2 10.255.0.1 443 </dev/null && echo connected; echo ready; sleep 5")
    cluster.launch([{"command": script, "needs": {"root": True}}], policy={"root": True})
    cluster.await_guests(1)
    (pod,) = cluster.items("pods")
    token = cluster.kubectl("exec", pod["metadata"]["name"], "--", "cat", f"/var{ACCOUNT}/token")
    status = cluster.kubectl("exec", pod["metadata"]["name"], "--", "cat", "/proc/1/status")
    assert all(line in status for line in ("Uid:\t1000", "CapBnd:\t" + "0" * 16, "Seccomp:\t2"))
    for words in (["list", "secrets"], ["list", "configmaps"], ["create", "leases"],
                  ["delete", "leases"]):
        account = f"system:serviceaccount:{cluster.namespace}:scant-own"
        assert subprocess.call(["kubectl", "auth", "can-i", "-q", *words, "--as", account]) == 1
    cluster.report()
    seen = Path(scant.records()[0]["output"]["stdout"]["path"]).read_text()
    assert token and "ready" in seen and not re.search(f"{token}|token|connected|KUBERNETES", seen)


def test_ten_thousand_tasks_are_taken_by_the_cluster(scant, cluster):
    cluster.launch([{"command": f"echo {number}"} for number in range(10000)])
    wait_until(lambda: scant.json("fleet", "ps")[0]["done"] >= 2, "some are done")
    scant("fleet", "halt", "own")
    report = scant.json("fleet", "report", "own")
    assert len(report["subjects"]) == 10000 > len(report["incomplete"]) > 9900


def test_the_drill_passes_misses_a_deadline_of_nothing_and_runs_as_a_cron_job(scant, cluster):
    outcome = scant.json("fleet", "drill", *cluster.pod)
    print("drill:", outcome)
    assert (outcome["passed"], outcome["nodes"], outcome["confirmed"]) == (True, 1, 1)
    assert not scant.json("fleet", "drill", *cluster.pod, "--deadline", "1ms", status=1)["passed"]
    assert "Insufficient" in scant("fleet", "drill", *cluster.pod, "--kvm-resource",
                                   "example.test/kvm",
                                   status=1).stderr
    assert not cluster.kubectl("get", "daemonsets,leases,roles", "-l", "scant/fleet")
    scant("fleet", "drill", *cluster.pod, "--schedule", "0 0 29 2 *")
    cluster.kubectl("create", "job", "now", "--from", "cronjob/scant-drill")
    wait_until(lambda: cluster.items("jobs")[0]["status"].keys() & {"succeeded", "failed"},
               "it ends")
    assert "1 node passed" in cluster.kubectl("logs", "job/now")
    scant("fleet", "rm", "drill")


def test_a_full_quota_is_named_and_an_interrupted_drill_leaves_nothing(scant, cluster):
    cluster.kubectl("create", "quota", "none", "--hard=pods=0")
    wait_until(lambda: cluster.items("quota")[0]["status"].get("used"), "the quota holds")
    drill = scant.spawn("fleet", "drill", *cluster.pod)
    assert b"exceeded quota: none" in drill.stderr.readline()
    drill.send_signal(signal.SIGINT)
    assert drill.wait() == -signal.SIGINT
    assert not cluster.kubectl("get", "daemonsets,leases,roles", "-l", "scant/fleet")
    cluster.launch([{"command": "true"}])
    wait_until(lambda: "exceeded quota" in scant("fleet", "ps").stderr, "ps says why")
    cluster.kubectl("delete", "quota", "none")
    assert cluster.report()["subjects"][0]["status"] == 0
    cluster.launch([{"command": "true"}], "--name", "other", "--kvm-resource", "example.test/kvm")
    wait_until(lambda: "other is waiting, since a pod cannot start" in scant("fleet", "ps").stderr,
               "ps says why")


def test_the_first_example_of_e2b_runs_against_a_pod_which_drains_and_halts(scant, cluster):
    node, modules = e2b_client()
    (scant.workspace / "node_modules").symlink_to(modules)
    example = re.search(r"```js\n(.*?)```", (TOP / "docs/serve.md").read_text(), re.DOTALL)[1]
    cluster.kubectl("create", "secret", "generic", "e2b", f"--from-literal=keys={KEY}")
    assert scant("fleet", "serve", "--keys", "e2b", "--total-memory", "1G", "--cpus", "1",
                 *cluster.pod).stdout == f"http://scant-serve.{cluster.namespace}.svc:49982\n"

    def start(script):
        wait_until(lambda: scant.json("fleet", "ps")[0]["state"] == "serving", "it is ready")
        (endpoints,) = cluster.items("endpointslices")
        url = f"http://{endpoints['endpoints'][0]['addresses'][0]}:{endpoints['ports'][0]['port']}"
        return subprocess.Popen([node, "--input-type=module", "-e", script], cwd=scant.workspace,
                                text=True,
                                env={"E2B_API_URL": url, "E2B_SANDBOX_URL": url,
                                     "E2B_API_KEY": KEY},
                                stdout=subprocess.PIPE)

    assert start(example).communicate()[0].strip() == "Hello from scant"
    client = start(example.replace("echo", "sleep 10; echo"))
    wait_until(guests, "its sandbox runs")
    cluster.kubectl("delete", "pod", "--all", "--wait=false")
    assert cluster.items("endpointslices")[0]["endpoints"][0]["conditions"]["ready"]
    assert client.communicate()[0].strip() == "Hello from scant"
    wait_until(lambda: ["deletionTimestamp" in pod["metadata"] for pod in cluster.items("pods")]
               == [False],
               "there is a new pod")
    start(example.replace("await sandbox.kill();", "")).communicate()
    assert guests() and scant.json("fleet", "halt")["confirmed"] == 1 and not guests()


def test_the_guide(scant, cluster):
    blocks = re.findall(r"^```sh\n(.*?)^```", (TOP / "docs/guide-cluster.md").read_text(),
                        re.MULTILINE | re.DOTALL)
    write(scant.root / "pod.json", cluster.pod[-1])
    output = run("bash", "-ec", "exec 2>&1\n" + "".join(blocks), cwd=scant.workspace,
                 env={**scant.env, "PATH": f"{BUILD}:{scant.env['PATH']}",
                      "pod": " ".join([*cluster.pod[:-1], str(scant.root / "pod.json")])},
                 timeout=900)
    print(output)
    printed = sorted(Path(record["output"]["stdout"]["path"]).read_text()
                     for record in scant.records())
    assert printed[0] == "5050\n" and printed[1].startswith("git version")
    assert "5050\n" in output and printed[1] in output
    assert "1 node passed" in output and not cluster.items("jobs")


def test_the_image_is_the_same_each_time_and_runs_under_podman(tmp_path, network):
    image = Path(os.environ["SCANT_CLUSTER"]) / "scant.tar"
    run("unshare", "--mount", "sh", "-ec", 'umount -R /var/lib; umask 077; "$@"', "sh",
        TOP / "images/container", tmp_path / "again.tar")
    run("cmp", image, tmp_path / "again.tar")
    podman = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime",
              shutil.which("runc")]
    run(*podman, "load", "-i", image)
    assert run(*podman, "run", "--rm", "--network=none", "--cap-drop=all", "--ulimit=host",
               f"--security-opt=seccomp={TOP}/images/seccomp.json", IMAGE, "scant", "run",
               "--no-workspace",
               "--tool", "everyday", "--", "sh", "-c", "git --version; uname -r").count("\n") == 2


if __name__ == "__main__":  # while there is still a network
    e2b_client()
