"""Unmodified clients in the guest, against real servers, with no proxy settings."""
import base64
import hashlib
import json
import shutil

import pytest

from door_support import PATTERN, SECRET, run, with_files
from site_support import write

pytest_plugins = ["door_support", "site_support"]

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]


@pytest.mark.slow_in_rig
def test_curl_git_and_a_database_client(scant, site):
    write(site.www / "files/large", PATTERN * 4)
    write(site.top / "source/README", "from the server\n")
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "first"],
                  ["clone", "--bare", ".", "../git/ours.git"],
                  ["clone", "--bare", ".", "../git/theirs.git"]):
        run(*GIT, *words, cwd=site.top / "source")
    site.start(9000, "/usr/sbin/fcgiwrap", "-s", "tcp:127.0.0.1:9000")
    site.start(6380, "redis-server", "--port", "6380", "--bind", "127.0.0.1", "--save", "")
    result = scant.sh(
        f"""
        curl -fsS https://api.test/files/large | sha256sum
        curl -sS -T /etc/passwd https://api.test/files/upload
        redis-cli -h db.test set greeting hello
        cd; git clone -q https://git.test/ours.git; cd ours; cat README
        {" ".join(GIT)} commit -q --allow-empty -m second
        git push 2>&1 && exit 1
        git ls-remote https://git.test/theirs.git 2>/dev/null && exit 1; true
        """, "--tool", "curl", "--tool", "git", "--tool", "redis-cli",
        "--door", f"https://api.test/files/,{site.keys}",
        "--door", f"git:https://git.test/ours.git,secret=TOKEN,{site.keys}",
        "--door", "tcp://db.test:6379,to=127.0.0.1:6380", env={"TOKEN": SECRET})
    assert result.stdout.startswith(hashlib.sha256(PATTERN * 4).hexdigest())
    assert "--door 'PUT https://api.test/files/upload'" in result.stdout
    assert "from the server\n" in result.stdout
    assert "remote: scant refused this request" in result.stdout
    assert run("redis-cli", "-p", "6380", "get", "greeting") == "hello\n"
    assert {" ".join(line.split()[:3]) for line in site.requests()} == {
        "GET api.test/files/large 200", "POST git.test/ours.git/git-upload-pack 200",
        "GET git.test/ours.git/info/refs?service=git-upload-pack 200"}


@pytest.mark.once
@pytest.mark.slow
def test_npm_and_nodes_fetch(scant, site):
    if not shutil.which("npm", path=scant.env["PATH"]):
        pytest.skip("npm is not installed")
    package = {"name": "@team/greeter", "version": "1.0.0"}
    write(site.top / "package/package.json", json.dumps(package))
    write(site.top / "package/index.js", "module.exports = 'hello from npm'")
    archive = write(site.www / "npm/greeter-1.0.0.tgz", b"")
    run("tar", "-czf", archive, "package", cwd=site.top)
    digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
    package["dist"] = {"tarball": f"https://npm.test/npm/{archive.name}",
                       "integrity": f"sha512-{digest}"}
    write(site.www / "npm/@team/greeter", json.dumps({
        "name": package["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}}))
    write(site.www / "api/data", "hello from fetch")
    write(scant.home / ".npmrc", "registry = https://npm.test/npm/\n")
    write(scant.workspace / ".npmrc", "registry=https://other.test/\n//npm.test/npm/:_authToken=x")
    write(scant.workspace / "package.json", '{"name": "mine", "version": "1.0.0"}')
    result = scant.sh(
        """
        npm install --silent @team/greeter
        node -e 'console.log(require("@team/greeter"))
                 fetch("https://api.test/api/data").then(r => r.text()).then(console.log)'
        npm publish 2>&1 && exit 1; true
        """, "--memory", "512M", "--tool", "node", "--tool", "npm",
        "--door", f"npm,secret=TOKEN,{site.keys}", "--door", f"https://api.test/api,{site.keys}",
        env={"TOKEN": SECRET})
    assert result.stdout.startswith("hello from npm\nhello from fetch\n")
    assert "403 Forbidden - PUT https://npm.test/npm/mine" in result.stdout
    assert set(site.requests()) <= {f"GET npm.test/npm/@team%2Fgreeter 200 Bearer {SECRET}",
                                    f"GET npm.test/npm/greeter-1.0.0.tgz 200 Bearer {SECRET}",
                                    f"GET npm.test/npm/mine 404 Bearer {SECRET}",
                                    "GET api.test/api/data 200 -"}


@pytest.mark.once
@pytest.mark.slow
def test_pip_through_a_mirror_with_a_password(scant, site):
    wheel = site.publish_wheel("pypi/packages", "greeter")
    write(site.www / "pypi/simple/greeter/index.html",
          f'<!DOCTYPE html><a href="../../packages/{wheel.name}">{wheel.name}</a>')
    write(scant.home / ".config/pip/pip.conf",
          "[global]\nindex_url = https://me:pass%40word@pip.test/pypi/simple/\n")
    result = scant.sh("pip3 install -q --target /tmp/t greeter; python3 /tmp/t/greeter.py; env",
                      "--tool", "python3", "--tool", "pip3", "--door", f"pypi,{site.keys}",
                      "--tripwire")
    assert result.stdout.startswith("hello from greeter\n")
    assert "PIP_INDEX_URL=https://pip.test/pypi/simple/\n" in result.stdout
    login = base64.b64encode(b"me:pass@word").decode()
    assert [line.split()[2:] for line in site.requests()] == [["200", "Basic", login]] * 2


@pytest.mark.once
def test_apt_over_http_and_https(scant, site, tmp_path):
    sources = ""
    for scheme in ("http", "https"):
        control = (f"Package: by-{scheme}\nVersion: 1\nArchitecture: all\n"
                   "Maintainer: test <test@example.com>\nDescription: a sample\n")
        write(site.top / scheme / "DEBIAN/control", control)
        deb = write(site.www / scheme / "sample+1.deb", b"")
        run("dpkg-deb", "--build", site.top / scheme, deb)
        index = write(site.www / scheme / "Packages", (
            f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\n"
            f"SHA256: {hashlib.sha256(deb.read_bytes()).hexdigest()}\n"))
        write(site.www / scheme / "Release", (
            "Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n"
            f" {hashlib.sha256(index.read_bytes()).hexdigest()} {index.stat().st_size} Packages\n"))
        sources += f"deb {scheme}://apt.test/{scheme} ./\n"
    write(tmp_path / "apt/sources.list", sources)
    settings = write(tmp_path / "apt/apt.conf", f'Dir::Etc "{tmp_path}/apt";')
    scant.prefix = with_files(tmp_path, hosts="127.0.0.1 apt.test\n")
    result = scant.sh(
        """
        cd /tmp; apt-get -qq --allow-insecure-repositories update
        apt-get -qq --allow-unauthenticated download by-http by-https; ls *.deb
        """, "--root", "--tool", "apt", "--door", "apt", "--tripwire",
        env={"APT_CONFIG": str(settings), "SSL_CERT_FILE": str(site.pki / "ca.pem")})
    assert result.stdout.split()[-2:] == ["by-http_1_all.deb", "by-https_1_all.deb"]
