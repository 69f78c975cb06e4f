"""A stand-in for Kubernetes' API server, and pods by hand, so that what runs in a pod is tested
on each engine. cluster_fleets.py has the tests on a real one.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import http.server
import json
import re
import shutil
import ssl
import subprocess
import threading
import time
import urllib.parse
import uuid

import pytest

from door_support import run
from harness import BUILD, ENGINE, IN_RIG, TOP

ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
TOKEN = "the-pods-own-token"


def is_selected(item, selector):
    labels = item["metadata"].get("labels", {})
    for key, sign, value in re.findall(r"([\w/]+)(!=|=| in )?(\(.*?\)|[^,]*)", selector):
        if not {"": key in labels, "=": labels.get(key) == value, "!=": labels.get(key) != value,
                " in ": labels.get(key) in value[1:-1].split(",")}[sign]:
            return False
    return True


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        api, url = self.server, urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        kind, _, name = url.path.rpartition("/namespaces/own/")[2].partition("/")
        items = api.objects.setdefault(kind, {})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}
        if "watch" in query:
            api.changed.wait_for(lambda: api.leases != int(query["resourceVersion"]),
                                 int(query["timeoutSeconds"]))
            return 200, {}
        if self.command in ("POST", "PUT"):
            item = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.command == "POST" and item["metadata"]["name"] in items:
                return 409, {}
            item["metadata"].update(uid=str(uuid.uuid4()),
                                    creationTimestamp=time.strftime("%FT%TZ", time.gmtime()))
            if "dryRun" not in query:
                items[item["metadata"]["name"]] = item
            api.leases += kind == "leases"
            return 201, item
        if name:
            return (200, items[name]) if name in items else (404, {})
        found = [item for item in items.values()
                 if is_selected(item, query.get("labelSelector", ""))]
        for item in found if self.command == "DELETE" else ():
            del items[item["metadata"]["name"]]
            api.leases += kind == "leases"
        return 200, {"items": found, "metadata": {"resourceVersion": str(api.leases)}}

    def do_GET(self):
        self.server.is_reachable.wait()
        with self.server.changed:
            status, reply = self.answer()
            data = json.dumps(reply).encode()
            self.server.changed.notify_all()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_DELETE = do_GET


class Api(http.server.ThreadingHTTPServer):
    def __init__(self, scant):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scant, self.objects, self.leases, self.pods = scant, {}, 0, 0
        self.changed, self.is_reachable = threading.Condition(), threading.Event()
        self.is_reachable.set()
        account = scant.root / "account"
        account.mkdir()
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=api", "-addext", "subjectAltName=IP:127.0.0.1",
            "-keyout", "../api.key", "-out", "ca.crt", cwd=account)
        (account / "token").write_text(TOKEN)
        (account / "namespace").write_text("own")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(account / "ca.crt", scant.root / "api.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        private = "" if IN_RIG else "mount -t tmpfs run /run; "  # a rig's has the tests' folders
        self.inside = ["sh", "-ec", f'{private}mkdir -p {ACCOUNT}; '
                       f'mount --bind "$0" {ACCOUNT}; exec "$@"', str(account)]
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1",
                    "KUBERNETES_SERVICE_PORT": str(self.server_port)}

    def handle_error(self, *_):
        """Pods hang up on their watches."""

    def fleet(self, *words, spawn=False, **options):
        """With no kubectl in sight, which might know of a real cluster."""
        self.scant.prefix = ["unshare", "--mount", *self.inside, "env", "PATH=/nowhere"]
        try:
            return (self.scant.spawn if spawn else self.scant)("fleet", *words, env=self.env,
                                                               **options)
        finally:
            self.scant.prefix = []

    def launch(self, tasks, *words, policy=None, **options):
        (self.scant.root / "policy.json").write_text(
            json.dumps({"cpus": 1, "memory": "256M", **(policy or {})}))
        emulator = ["--emulator"] if ENGINE != "kvm" else ["--kvm-resource", "example.test/kvm"]
        return self.fleet("run", "--name", "own", "--pod-image", "image", "--pod-lease", "10m",
                          "--policy", self.scant.root / "policy.json", "--tasks", "-", *emulator,
                          *words,
                          input="".join(f"{json.dumps(task)}\n" for task in tasks), **options)

    def start_pod(self, index, **env):
        """Its state folder is its `state`."""
        spec = self.objects["jobs"]["scant-own"]["spec"]["template"]["spec"]
        self.pods += 1
        home = self.scant.root / f"pod-{self.pods}"
        home.mkdir()
        pod = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", *self.inside,
             "/usr/bin/python3", "-IS", TOP / "tests/e2e/under_profile.py",
             TOP / "images/seccomp.json", *spec["containers"][0]["command"]],
            env={**self.scant.env, **self.env, "PATH": f"{BUILD}:{self.scant.env['PATH']}",
                 "HOME": home, "XDG_STATE_HOME": home, "JOB_COMPLETION_INDEX": str(index),
                 "SCANT_POD": home.name, "SCANT_NODE": "node", **env},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        pod.state = home / "scant"
        self.scant.started.append(pod)
        return pod

    def run_pod(self, index, status=0, **env):
        pod = self.start_pod(index, **env)
        said = pod.stdout.read().decode()
        assert pod.wait() == status, said
        return said

    def maps(self, part):
        return [item for item in self.objects["configmaps"].values()
                if item["metadata"]["labels"]["scant/part"] == part]


@pytest.fixture
def api(scant, network):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    with Api(scant) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.is_reachable.set()
        server.shutdown()
