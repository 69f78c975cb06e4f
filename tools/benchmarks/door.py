"""A door beside nginx as a TLS reverse proxy, host side alone.

curl reaches each through a Unix socket, as the vsock device reaches a door. Both end TLS 1.3, log
the request, add a credential, and make a verified TLS connection to the same nginx on loopback. The
door also searches each reply for the secret. Rounds alternate, and each figure is a median.

Run alone, it prints its figures as JSON: python3 tools/benchmarks/door.py [BUILD_FOLDER]
"""
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

NAME = "bench.test"
SECRET = "sk-bench-7Qw9Zk2Lm4Xv8Rt6YpAb3Cd5Ef7Gh9Jk"
LARGE_MIB = 128
SMALL_REQUESTS = 1000
PARALLEL = 16

NGINX = """
daemon off; master_process off; pid {role}.pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    ssl_certificate server.pem; ssl_certificate_key server.key; ssl_protocols TLSv1.3;
    keepalive_requests 1000000; client_max_body_size 0; client_body_buffer_size 64k;
    {servers}
}}
"""
ORIGIN = """
    access_log off;
    server {{
        listen 127.0.0.1:{port} ssl; listen unix:{top}/direct.sock ssl;
        root www; dav_methods PUT;
    }}
"""
PROXY = """
    access_log access.log;
    upstream origin {{ server 127.0.0.1:{port}; keepalive 64; keepalive_requests 1000000; }}
    server {{
        listen unix:{top}/nginx.sock ssl;
        location / {{
            proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_set_header Authorization "Bearer {secret}";
            proxy_ssl_verify on; proxy_ssl_name {name}; proxy_ssl_protocols TLSv1.3;
            proxy_ssl_trusted_certificate server.pem;
            proxy_buffering off; proxy_request_buffering off;
            proxy_buffer_size 64k; proxy_buffers 4 64k;
        }}
    }}
"""


@contextlib.contextmanager
def running(argv: list[str], ready: Path) -> Iterator[int]:
    environment = {"PATH": os.environ["PATH"], "KEY": SECRET}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          env=environment) as process:
        try:
            while not ready.exists():
                if process.poll() is not None:
                    raise RuntimeError(f"{argv[0]} did not start")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.kill()


@contextlib.contextmanager
def servers(build: Path, top: Path) -> Iterator[dict[str, int]]:
    """Gives the process that serves each route."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={NAME}", "-addext",
                    f"subjectAltName=DNS:{NAME}", "-keyout", "server.key", "-out", "server.pem"],
                   cwd=top, check=True, capture_output=True)
    (top / "www").mkdir()
    (top / "www/small").write_bytes(b"x" * 100)
    (top / "www/large").write_bytes(os.urandom(1 << 20) * LARGE_MIB)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pids = {}
    with contextlib.ExitStack() as stack:
        for role, text in (("direct", ORIGIN), ("nginx", PROXY)):
            body = text.format(port=port, top=top, secret=SECRET, name=NAME)
            (top / f"{role}.conf").write_text(NGINX.format(role=role, servers=body))
            argv = ["/usr/sbin/nginx", "-p", str(top), "-c", f"{role}.conf"]
            pids[role] = stack.enter_context(running(argv, top / f"{role}.pid"))
        door = f"GET,PUT https://{NAME},secret=KEY,to=127.0.0.1:{port},ca={top}/server.pem"
        argv = [str(build / "tests/unit/doors/door-host"), str(top), "--no-workspace",
                "--door", door]
        pids["door"] = stack.enter_context(running(argv, top / "0.sock"))
        yield pids


def cpu_seconds(pid: int) -> float:
    """Of a process and its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def fetch(top: Path, route: str, path: str, *options: str) -> list[float]:
    """The seconds that each request took, by curl's own clock."""
    name, authority = ("0", "ca.pem") if route == "door" else (route, "server.pem")
    result = subprocess.run(
        ["curl", "--disable", "--fail", "--fail-early", "--no-progress-meter", "--noproxy", "*",
         "--unix-socket", str(top / f"{name}.sock"), "--cacert", str(top / authority),
         "--write-out", "%{stderr}%{time_total}\n", *options, f"https://{NAME}/{path}"],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True, timeout=600)
    return [float(line) for line in result.stderr.split()]


def one_round(top: Path, route: str, pid: int) -> dict[str, float]:
    small = f"small?[1-{SMALL_REQUESTS}]"
    start = time.monotonic()
    fetch(top, route, small, "--parallel", "--parallel-immediate", "--parallel-max", str(PARALLEL))
    rate = SMALL_REQUESTS / (time.monotonic() - start)
    cpu_before = cpu_seconds(pid)
    down = fetch(top, route, "large")[0]
    up = fetch(top, route, "copy", "--upload-file", str(top / "www/large"))[0]
    return {
        "download_mib_per_second": LARGE_MIB / down,
        "upload_mib_per_second": LARGE_MIB / up,
        "cpu_seconds_per_gib": (cpu_seconds(pid) - cpu_before) * 1024 / (2 * LARGE_MIB),
        "requests_per_second": rate,
        "latency_ms": 1000 * statistics.median(fetch(top, route, small)),
    }


def measure(build: Path, rounds: int = 5) -> dict[str, dict[str, float]]:
    """For each figure, the door's value, nginx's, and the ratio of the first to the second."""
    taken: dict[str, list[dict[str, float]]] = {"door": [], "nginx": [], "direct": []}
    with tempfile.TemporaryDirectory() as folder, servers(build.resolve(), Path(folder)) as pids:
        for _ in range(rounds):
            for route, results in taken.items():
                results.append(one_round(Path(folder), route, pids[route]))
    figures = {key: {route: statistics.median(result[key] for result in results)
                     for route, results in taken.items()} for key in taken["door"][0]}
    latency = figures.pop("latency_ms")
    figures["added_latency_ms"] = {route: latency[route] - latency["direct"] for route in latency}
    return {key: {"door": row["door"], "nginx": row["nginx"], "ratio": row["door"] / row["nginx"]}
            for key, row in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1] if len(sys.argv) > 1 else "build")), indent=2))
