"""One nginx, which serves files and registries and fronts git's own HTTP backend. Its access log
shows what reached it.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import base64
import hashlib
import json
import socket
import subprocess
import zipfile

import pytest

from door_support import SECRET, run
from harness import wait_until

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    log_format short '$request_method $host$request_uri $status $http_authorization';
    access_log access.log short;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    types {{ text/html html; }}
    ssl_certificate {pki}/server.pem; ssl_certificate_key {pki}/server.key;
    server {{
        listen 127.0.0.1:443 ssl; listen 127.0.0.1:80; root www;
        try_files /tarballs$uri /versions$uri $uri $uri/index.html =404;
    }}
    server {{
        listen 127.0.0.1:443 ssl; server_name git.test;
        location / {{
            if ($http_authorization != "Basic {login}") {{ return 401; }}
            fastcgi_pass 127.0.0.1:9000;
            fastcgi_param SCRIPT_FILENAME {backend};
            fastcgi_param GIT_PROJECT_ROOT {top}/git;
            fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param REMOTE_USER anyone;
            fastcgi_param PATH_INFO $uri;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param CONTENT_TYPE $content_type;
            fastcgi_param CONTENT_LENGTH $content_length;
        }}
    }}
}}
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Site:
    def __init__(self, top, pki):
        self.top, self.www, self.pki = top, top / "www", pki
        self.keys = f"to=127.0.0.1:443,ca={pki}/ca.pem"
        self.servers, self.versions = [], {}
        write(top / "nginx.conf", NGINX.format(
            pki=pki, top=top, backend=run("git", "--exec-path").strip() + "/git-http-backend",
            login=base64.b64encode(f"x-access-token:{SECRET}".encode()).decode()))

    def start(self, port, *argv):
        self.servers.append(subprocess.Popen(argv, cwd=self.top, stdout=subprocess.DEVNULL))
        wait_until(lambda: listens(port), f"{argv[0]} listens")

    def publish_to_npm(self, host, name, files, **fields):
        """Version 1.0.0, in the registry at https://HOST/HOST/."""
        package = {"name": name, "version": "1.0.0", **fields}
        source = self.top / "packages" / name
        for path, content in {"package.json": json.dumps(package), **files}.items():
            write(source / "package" / path, content)
        run("tar", "-czf", "packed.tgz", "package", cwd=source)
        return self.publish_packed(host, package, (source / "packed.tgz").read_bytes())

    def publish_packed(self, host, package, data):
        name = package["name"]
        place = f"{host}/{name}/-/{name.split('/')[-1]}-{package['version']}.tgz"
        archive = write(self.www / "tarballs" / place, data)
        digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
        package["dist"] = {"tarball": f"https://{host}/{place}", "integrity": f"sha512-{digest}",
                           "shasum": hashlib.sha1(archive.read_bytes()).hexdigest()}
        write(self.www / "versions" / host / name / package["version"], json.dumps(package))
        versions = self.versions.setdefault((host, name), {})
        versions[package["version"]] = package
        write(self.www / host / name, json.dumps({
            "name": name, "dist-tags": {"latest": package["version"]},
            "time": dict.fromkeys(versions, "2020-01-01T00:00:00.000Z"), "versions": versions}))
        return package

    def publish_wheel(self, folder, name, files=None):
        """Unless it has other files, a module that prints its name. Returns the wheel."""
        wheel = write(self.www / folder / f"{name}-1.0-py3-none-any.whl", b"")
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in (files or {f"{name}.py": f"print('hello from {name}')"}).items():
                archive.writestr(path, text)
            for file, text in {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
                               "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
                                        "Tag: py3-none-any\n", "RECORD": ""}.items():
                archive.writestr(f"{name}-1.0.dist-info/{file}", text)
        return wheel

    def requests(self):
        return (self.top / "access.log").read_text().splitlines()


@pytest.fixture
def site(network, pki, tmp_path):
    instance = Site(tmp_path / "site", pki)
    try:
        instance.start(443, "/usr/sbin/nginx", "-p", instance.top, "-c", "nginx.conf")
        yield instance
    finally:
        for server in instance.servers:
            server.kill()
            server.wait()
