"""Each preset with the real clients that it is for, against a server on loopback."""
import hashlib
import json
import shutil
import socket
import threading
from pathlib import Path

import pytest

from agent_support import conda_package, npm_package
from door_support import SECRET, run, with_files
from site_support import write

pytest_plugins = ["door_support", "site_support"]
slow = pytest.mark.slow
LARGE = ("--cpus", "2", "--memory", "1G", "--tripwire")


def doors(scant, spec, **env):
    return {door["origin"]: door for door in scant.json("reach", "--door", spec, env=env)["doors"]}


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


JS_CLIENTS = {
    "npm": (None, "npm install"),
    "yarn-1": (("yarn", "1.22.22"), "yarn add"),
    "yarn-4": (("@yarnpkg/cli-dist", "4.19.0"), "YARN_NODE_LINKER=node-modules yarn add"),
    "pnpm": (("pnpm", "11.29.1"), "pnpm add"),
    "corepack": (("corepack", "0.36.0"), "COREPACK_INTEGRITY_KEYS=0 corepack pnpm@9.0.0"),
}


@pytest.fixture(params=JS_CLIENTS)
def js_client(request, scant):
    """Its name. Ask for it before `network`."""
    package = JS_CLIENTS[request.param][0]
    node = conda_package("nodejs=24") / "bin" if request.param in ("pnpm",
                                                                   "corepack") else "/usr/bin"
    scant.env["PATH"] = f"{npm_package(*package) / 'bin' if package else node}:{node}:/usr/bin:/bin"
    return request.param


@slow
def test_each_javascript_client_finds_the_registry_and_the_scopes(scant, js_client, site):
    site.publish_to_npm("npm.test", "open", {"index.js": "console.log('open')"})
    site.publish_to_npm("other.test", "@team/own", {"index.js": "console.log('own')"})
    site.publish_to_npm("npm.test", "pnpm", {"bin/pnpm.cjs": "console.log('open\\nown')"},
                        version="9.0.0", bin={"pnpm": "bin/pnpm.cjs"})
    write(scant.home / ".npmrc", "registry=https://npm.test/npm.test/\n"
          "@team:registry=https://other.test/other.test/\n//other.test/:_authToken=${TOKEN}\n")
    line = JS_CLIENTS[js_client][1]
    if js_client != "corepack":
        line += """ open @team/own >&2; node -e 'require("open"); require("@team/own")'"""
    result = scant.sh("mkdir /tmp/p; cd /tmp/p; echo {} > package.json; " + line, *LARGE,
                      "--tool", js_client.split("-")[0], "--tool", "node",
                      "--door", f"npm,secret=TOKEN,{site.keys}", env={"TOKEN": SECRET})
    assert result.stdout == "open\nown\n"
    for request in site.requests():
        assert (SECRET in request) == ("team" in request) == ("GET other.test/" in request)


@pytest.mark.once
def test_a_secret_goes_to_the_registry_that_it_is_for(scant):
    write(scant.home / ".npmrc",
          "registry=https://npm.test/ # ours\n@team:registry=https://npm.pkg.github.com")
    refused = scant("reach", "--door", "npm,secret=TOKEN", status=125).stderr
    assert "for= and one of: npm.test, npm.pkg.github.com" in refused
    found = doors(scant, "npm,secret=TOKEN,for=npm.pkg.github.com")
    assert {name: bool(door["credential"]) for name, door in found.items()} == {
        "https://npm.test": False, "https://npm.pkg.github.com": True,
        "https://pkg-npm.githubusercontent.com": False}
    assert not found["https://pkg-npm.githubusercontent.com"]["may_be_private"]
    (scant.home / ".npmrc").unlink()
    assert list(doors(scant, "npm", PATH="/nonexistent")) == ["https://registry.yarnpkg.com"]


@pytest.fixture
def uv():
    return conda_package("uv") / "bin/uv"


def write_index(site, folder, name, link):
    write(site.www / folder / name / "index.html",
          f'<!DOCTYPE html><a href="{link}">{Path(link).name}</a>')


@slow
def test_uv_is_told_of_extra_indexes(scant, uv, site):
    for folder, name in (("main", "first"), ("extra", "second")):
        write_index(site, f"{folder}/simple", name,
                    f"../../{site.publish_wheel(folder, name).name}")
    result = scant.sh("uv pip install -q --target /tmp/t first second; cd /tmp/t; "
                      "python3 -c 'import first, second'", *LARGE, "--tool", uv, "--tool",
                      "python3",
                      "--door", f"pypi,{site.keys}",
                      env={"PIP_INDEX_URL": "https://pip.test/main/simple",
                           "PIP_EXTRA_INDEX_URL": "https://other.test/extra/simple"})
    assert result.stdout == "hello from first\nhello from second\n"


@slow
@needs_program("poetry")
def test_poetry_reads_pypis_json(scant, site):
    wheel = site.publish_wheel("packages", "greeter")
    digest = {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
    file = {"filename": wheel.name, "url": f"https://files.pythonhosted.org/packages/{wheel.name}"}
    write(site.www / "simple/greeter/index.html", json.dumps(
        {"name": "greeter", "versions": ["1.0"], "files": [{**file, "hashes": digest}]}))
    write(site.www / "pypi/greeter/1.0/json", json.dumps({
        "info": {"name": "greeter", "version": "1.0", "summary": "", "requires_dist": [],
                 "requires_python": None, "platform": None, "yanked": False},
        "urls": [{**file, "digests": digest, "packagetype": "bdist_wheel"}]}))
    write(scant.workspace / "pyproject.toml", '[tool.poetry]\nname = "mine"\nversion = "1"\n'
          'description = ""\nauthors = []\n[tool.poetry.dependencies]\n'
          'python = "^3"\ngreeter = "*"\n')
    result = scant.sh("poetry lock >&2; cat poetry.lock", *LARGE, "--tool", "poetry",
                      "--door", f"pypi,{site.keys}")
    assert digest["sha256"] in result.stdout


def publish_to_maven(site):
    pom = ("<project><modelVersion>4.0.0</modelVersion><groupId>{}</groupId>"
           "<artifactId>{}</artifactId>"
           "<version>1</version><packaging>pom</packaging>{}</project>")
    write(site.www / "maven2/test/parent/1/parent-1.pom", pom.format("test", "parent", ""))
    return pom.format("test", "mine",
                      "<parent><groupId>test</groupId><artifactId>parent</artifactId>"
                      "<version>1</version><relativePath/></parent>")


@slow
@needs_program("mvn")
def test_maven_trusts_the_run(scant, site):
    write(scant.workspace / "pom.xml", publish_to_maven(site))
    result = scant.sh("mvn -B validate", *LARGE, "--tool", "mvn", "--door", f"maven,{site.keys}")
    assert "BUILD SUCCESS" in result.stdout
    assert "GET repo.maven.apache.org/maven2/test/parent/1/parent-1.pom 200 -" in site.requests()


@slow
@needs_program("gradle")
def test_gradle_trusts_the_run(scant, site):
    publish_to_maven(site)
    write(scant.workspace / "build.gradle", """
        repositories { maven { url 'https://repo.maven.apache.org/maven2' } }
        configurations { wanted }
        dependencies { wanted 'test:parent:1@pom' }
        task show { doLast { println configurations.wanted.singleFile.name } }""")
    result = scant.sh("gradle --no-daemon -q show", "--cpus", "2", "--memory", "2G", "--tool",
                      "gradle",
                      "--door", f"maven,{site.keys}")
    assert "parent-1.pom" in result.stdout


@slow
@needs_program("gem")
def test_rubygems_installs(scant, site):
    write(site.top / "gem/greeter.gemspec", 'Gem::Specification.new("greeter", "1.0") { |s| '
          's.summary = "x"; s.authors = ["test"]; s.files = ["lib/greeter.rb"] }')
    write(site.top / "gem/lib/greeter.rb", "puts 'hello from a gem'")
    write(site.www / "gems/none", "")
    run("gem", "build", "-o", site.www / "gems/greeter-1.0.gem", cwd=site.top / "gem")
    run("gem", "generate_index", "-d", site.www)
    result = scant.sh("gem install -N --user-install greeter >&2; ruby -e 'require \"greeter\"'",
                      *LARGE, "--tool", "ruby", "--door", f"rubygems,{site.keys}")
    assert result.stdout == "hello from a gem\n"


@slow
@needs_program("micromamba")
def test_conda_installs_from_the_users_channel(scant, site):
    facts = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": [],
             "noarch": "generic", "subdir": "noarch"}
    for name, text in {"info/index.json": json.dumps(facts), "info/files": "share/greeting\n",
                       "share/greeting": "hello from conda\n"}.items():
        write(site.top / "conda" / name, text)
    archive = write(site.www / "channel/noarch/greeter-1-0.tar.bz2", b"")
    run("tar", "-cjf", archive, "info/index.json", "info/files", "share", cwd=site.top / "conda")
    facts.update(sha256=hashlib.sha256(archive.read_bytes()).hexdigest(),
                 size=archive.stat().st_size)
    write(archive.parent / "repodata.json", json.dumps({"packages": {archive.name: facts}}))
    write(scant.home / ".condarc", "channels: ['https://other.test/channel']\n")
    result = scant.sh("micromamba create -qy -p /tmp/e greeter >&2; cat /tmp/e/share/greeting",
                      *LARGE, "--tool", "micromamba", "--door", f"conda,{site.keys}")
    assert result.stdout == "hello from conda\n"
    assert list(doors(scant, "conda:https://a.test/x")) == ["https://a.test"]


def test_gnu_wget_trusts_the_system_store_and_a_built_image_does_not_keep_it(scant, site):
    write(site.www / "file", "fetched\n")
    scant("image", "build", "fetcher", *scant.needs(
        "--tool", "wget", "--door", f"https://api.test,{site.keys}", "--", "sh", "-ec",
        "env -i /usr/bin/wget -qO- https://api.test/file > ~/got; "
        "sed -n 2p /run/scant/ca.pem > ~/line"))
    result = scant.sh("cat ~/got; refute grep -qFf ~/line /etc/ssl/certs/ca-certificates.crt",
                      "--image", "fetcher")
    scant("image", "rm", "fetcher")
    assert result.stdout == "fetched\n"


def make_key(home, name):
    gpg = ("gpg", "--homedir", home, "--batch", "--passphrase", "")
    run(*gpg, "--quick-generate-key", f"{name}@example.com", "ed25519")
    run(*gpg, "--export", "-o", home / f"{name}.gpg", f"{name}@example.com")
    return gpg


@pytest.mark.once
def test_apt_keeps_mirror_lists_keys_and_architectures(scant, site, tmp_path):
    keys = tmp_path / "keys"
    keys.mkdir(0o700)
    try:
        gpg = make_key(keys, "right")
        make_key(keys, "wrong")
        for name in ("one", "two", "three"):
            suite = site.www / name / "dists/stable"
            index = write(suite / "main/binary-i386/Packages", (
                f"Package: {name}\nVersion: 1\nArchitecture: all\nFilename: x.deb\nSize: 1\n"))
            write(suite / "Release", (
                "Date: Sat, 01 Jan 2000 00:00:00 UTC\nSuite: stable\nComponents: main\n"
                f"Architectures: i386\nSHA256:\n {hashlib.sha256(index.read_bytes()).hexdigest()} "
                f"{index.stat().st_size} main/binary-i386/Packages\n"))
            run(*gpg, "-u", "right@example.com", "--clearsign", "-o", suite / "InRelease",
                suite / "Release")
        inline = run(*gpg, "--export", "--armor", "right@example.com")
    finally:
        run("gpgconf", "--homedir", keys, "--kill", "gpg-agent")
    write(tmp_path / "mirrors.list", "# a comment\nhttp://apt.test/one\tpriority:1\n")
    write(tmp_path / "apt/sources.list",
          f"# first\n\ndeb [arch=i386 signed-by={keys}/right.gpg] "
          f"mirror+file:{tmp_path}/mirrors.list stable main\n"
          f"deb [ signed-by={keys}/wrong.gpg arch=i386 ] http://apt.test/three stable main\n")
    write(tmp_path / "apt/sources.list.d/more.sources",
          "# a comment\n\nTypes: deb\nURIs: http://apt.test/off\nSuites: x\nComponents: y\n"
          "Enabled: no\n\n"
          "Types: deb\nURIs: http://apt.test/two\nSuites: stable\nSigned-By:\n"
          + "".join(f" {line or '.'}\n" for line in inline.splitlines())
          + "Components: main\nArchitectures: i386\n")
    settings = write(tmp_path / "apt/apt.conf", f'Dir::Etc "{tmp_path}/apt";')
    scant.prefix = with_files(tmp_path, hosts="127.0.0.1 apt.test\n")
    result = scant.sh("refute apt-get -qq update; "
                      "apt-cache pkgnames | grep -xE 'one|two|three' | sort",
                      "--root", "--tool", "apt", "--door", "apt", "--tripwire",
                      env={"APT_CONFIG": str(settings)})
    assert result.stdout == "one\ntwo\n"
    assert "three stable InRelease' is not signed" in result.stderr


@pytest.mark.once
def test_a_gateways_key_goes_only_to_the_gateway(scant):
    for preset, variable, url in (("anthropic", "ANTHROPIC_BASE_URL", "/llm/v1/messages"),
                                  ("openai", "OPENAI_BASE_URL", "/llm/responses"),
                                  ("gemini", "GOOGLE_GEMINI_BASE_URL", "/llm/v1beta/models")):
        found = doors(scant, preset, **{variable: "https://gateway.test/llm/"})
        assert list(found) == ["https://gateway.test"]
        assert found["https://gateway.test"]["rules"][0]["path"] == url
    door = doors(scant, "anthropic", ANTHROPIC_BASE_URL="http://localhost:4000",
                 ANTHROPIC_AUTH_TOKEN=SECRET)["http://localhost:4000"]
    assert (door["to"], door["credential"]["from"], door["credential"]["scheme"]) == (
        "127.0.0.1:4000", "ANTHROPIC_AUTH_TOKEN", "Bearer")
    door = doors(scant, "anthropic", ANTHROPIC_AUTH_TOKEN=SECRET)["https://api.anthropic.com"]
    assert not door["may_be_private"] and door["credential"]["from"] == "ANTHROPIC_API_KEY"
    for preset, switch in (("anthropic", "CLAUDE_CODE_USE_BEDROCK"),
                           ("gemini", "GOOGLE_GENAI_USE_VERTEXAI")):
        assert switch in scant("reach", "--door", preset, env={switch: "1"}, status=125).stderr
        scant("reach", "--door", preset, env={switch: "false"})


def test_a_door_resolves_a_name_from_inside_its_jail(scant, site, tmp_path):
    dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    dns.bind(("127.0.0.1", 53))
    asked = []

    def answer():
        while (query := dns.recvfrom(512))[0]:
            packet, peer = query
            end = packet.index(0, 12) + 5
            asked.append(packet[12:end - 4])
            found = packet[end - 3] == 1
            record = b"\xc0\x0c\0\1\0\1\0\0\0\5\0\4\x7f\0\0\1" if found else b""
            dns.sendto(packet[:2] + b"\x81\x80\0\1\0" + bytes([found]) + bytes(4) + packet[12:end]
                       + record, peer)

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    write(site.www / "mirror/file", "resolved\n")
    scant.prefix = with_files(tmp_path, resolv_conf="nameserver 127.0.0.1\n")
    # The second is no mirror of the user's own, so a loopback address is refused it.
    result = scant.sh("wget -qO- http://npm.test/mirror/file; refute wget -q http://api.test/; "
                      "refute wget -q http://asked.test/", "--ask", "--ask-wait", "1s",
                      "--door", "npm", "--door", "http://api.test",
                      env={"NPM_CONFIG_REGISTRY": "http://npm.test/mirror"})
    dns.sendto(b"", ("127.0.0.1", 53))
    thread.join()
    dns.close()
    assert result.stdout == "resolved\n" and set(asked) == {b"\3npm\4test\0", b"\3api\4test\0"}
    assert "(address)" in result.stderr and "GET http://asked.test/" in result.stderr
