"""`scant reach` and manifests. Nothing here starts a VM or makes a connection."""
import hashlib
import json
import subprocess

import jsonschema
import pytest

from harness import TOP

pytestmark = pytest.mark.once

SECRET = "sk-test-0123456789"
NEEDS = ["--door", "POST https://api.test/v1/,secret=KEY,header=x-api-key,requests=5,rate=2/s",
         "--door", "https://*.wild.test", "--door", "tcp://db.test:5432,to=127.0.0.1:5433",
         "--door", "go", "--publish", "8000:80", "--tool", "curl", "--env", "MODE=tëst 🙂",
         "--hide", "private/", "--cpus", "3", "--timeout", "10m", "--tripwire"]


def save(path, manifest):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(manifest))
    return path


@pytest.mark.quick
def test_reach_shows_all_that_a_run_could_touch(scant):
    for name, text in {".env": "KEY=1", "private/a.p12": "", "cert.pem": "-----BEGIN CERTIFICATE",
                       "deep/\x1b[2J.pem": "-----BEGIN EC PRIVATE KEY-----", "main.c": "",
                       ".npmrc": "//npm.test/:_authToken=abcdef"}.items():
        (scant.workspace / name).parent.mkdir(exist_ok=True)
        (scant.workspace / name).write_text(text)
    (scant.workspace / "link").symlink_to(scant.workspace / "private")
    reach = scant.json("reach", *NEEDS, env={"KEY": SECRET})
    assert reach["files"] == {"shown": 6, "hidden_count": 2, "hidden": [".env", "private/"]}
    assert (reach["shell"], reach["tools"], reach["variables"]) == (True, ["curl"], ["MODE"])
    assert [door["inspected"] for door in reach["doors"]] == [True, True, False] + [True] * 3 + [
        False]
    fingerprint = hashlib.sha256(SECRET.encode()).hexdigest()[:8]
    assert reach["doors"][0]["credential"]["fingerprint"] == fingerprint
    warnings = {(item.get("door", item.get("path")), item["kind"]) for item in reach["warnings"]}
    assert warnings == {
        (1, "writable"), (2, "wildcard"), (2, "url"), (3, "raw"), (7, "inward"),
        *((door, kind) for door in (4, 5, 6) for kind in ("fetcher", "url")),
        (".npmrc", "credential"), ("deep/\x1b[2J.pem", "credential")}

    text = scant("reach", *NEEDS, env={"KEY": SECRET}).stdout
    for part in ("POST /v1 and below", "budget: requests 5, rate 2/1s", fingerprint, "timeout 10m",
                 "tcp://db.test:5432, not inspected", "deep/\\x1b[2J.pem looks like", "boundary"):
        assert part in text
    assert SECRET not in text + json.dumps(reach)
    assert "with no shell" in scant("reach", "--image", "nothing").stdout
    assert not scant.records()


def test_reach_needs_no_secret_and_runs_no_command(scant, tmp_path):
    reach = scant.json("reach", "--door", "anthropic", "--image", "registry.test/not/stored",
                       "--door", f"https://api.test,secret-command=touch {tmp_path}/ran")
    assert [door["credential"]["fingerprint"] for door in reach["doors"]] == [None, None]
    assert "no_secret" in [warning["kind"] for warning in reach["warnings"]]
    assert reach["shell"] is None and not (tmp_path / "ran").exists()


def test_registry_presets_follow_the_users_settings_and_not_the_workspaces(scant):
    def targets(preset, **env):
        return [door["origin"] + rule["path"] + " " + ",".join(rule["methods"])
                for door in scant.json("reach", "--door", preset, env=env)["doors"]
                for rule in door["rules"]]

    (scant.workspace / ".npmrc").write_text("registry=https://workspace.test/\n")
    (scant.workspace / "pip.conf").write_text("[global]\nindex-url=https://workspace.test/\n")
    (scant.home / ".npmrc").write_text(
        '\ufeff;\r\nregistry="https://npm.test/all/"\r\n@team:registry=http://team.test:81\r\n')
    assert targets("npm") == ["https://npm.test/all GET,HEAD", "http://team.test:81/ GET,HEAD"]
    assert targets("npm", NPM_CONFIG_REGISTRY="https://env.test")[0] == "https://env.test/ GET,HEAD"
    assert targets("npm", npm_config_registry="https://workspace.test",
                   npm_lifecycle_event="test")[0] == "https://npm.test/all GET,HEAD"
    (scant.home / ".pip").mkdir()
    (scant.home / ".pip/pip.conf").write_text(
        "[global]\nindex-url: https://pypi.org/simple\n"
        "extra-index-url =\n    https://a.test/x/simple/\n    https://b.test/wheels\n")
    assert [target.split()[0] for target in targets("pypi")] == [
        "https://pypi.org/simple", "https://pypi.org/pypi",
        "https://a.test/x", "https://b.test/wheels", "https://files.pythonhosted.org/packages"]
    forbidden = scant.root / "forbidden.conf"
    forbidden.write_text("[global]\nindex-url=https://forbidden.test/\n")
    forbidden.chmod(0)
    scant.prefix = ["unshare", "--user"]  # so that root cannot read it either
    assert targets("pypi", PIP_CONFIG_FILE=str(forbidden))[0] == "https://pypi.org/simple GET,HEAD"


def test_an_emitted_manifest_fits_the_schema_and_gives_the_same_reach(scant):
    schema = json.loads((TOP / "docs/manifest.schema.json").read_text())
    assert schema == json.loads(scant("reach", "--schema").stdout), (
        "run: scant reach --schema >docs/manifest.schema.json")
    text = scant("reach", "--emit", *NEEDS).stdout
    jsonschema.validate(json.loads(text), schema)
    expected = scant.json("reach", *NEEDS)
    path = scant.root / "scant.json"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert scant.json("reach", "--manifest", path) == expected, encoding
        assert scant.json("reach", *NEEDS, "--within", path)["exceeds"] == [], encoding
    assert scant.json("reach", "--cpus", "1", "--manifest", path)["limits"]["cpus"] == 1


def test_paths_in_a_manifest_are_relative_to_it(scant):
    path = save(scant.root / "settings/scant.json",
                {"workspace": "../home", "tool": ["bin/x", "git"], "copy": ["ca.pem:/x"],
                 "door": ["https://api.test,secret-file=key,ca=ca.pem"]})
    (path.parent / "ca.pem").touch()
    reach = scant.json("reach", "--manifest", "../settings/scant.json")
    assert reach["workspace"] == str(scant.home)
    assert reach["tools"] == [str(path.parent / "bin/x"), "git"]
    assert reach["copies"] == [{"host": str(path.parent / "ca.pem"), "guest": "/x"}]
    assert reach["doors"][0]["ca"] == str(path.parent / "ca.pem")
    assert reach["doors"][0]["credential"]["from"] == str(path.parent / "key")


@pytest.mark.parametrize("text, message", [
    (b'{\n  "cpus": 1,\n  "doors": []\n}', '3:3: unknown key "doors". Did you mean "door"?'),
    (b'{"root": true,\r\n "root": false}', '2:2: "root" is given twice'),
    (b'{"manifest": "other.json"}', '1:2: unknown key "manifest"'),
    (b'{"root": "yes"}', '1:10: "root" must be true or false'),
    (b'{"memory": 512}', '1:12: "memory" must be a string'),
    (b'{"cpus": 1.5}', "1:10: '1.5' is not a whole number"),
    (b'{"tool": "git"}', '1:10: "tool" must be a list of strings'),
    (b'{"tool": ["a,]", null]}', '1:18: each item of "tool" must be a string'),
    (b'{"door": ["go",\n "https://a.test,upp=1M"]}', "2:2: unknown key 'upp'. Did you mean up?"),
    (b'{"name": "a\\u0000b"}', "1:12: no need can hold a NUL"),
    (b'{"root": true}\0{', "1:15: there is a NUL here"),
    (b'{"name": "\xe9"}', "1:11: this is not valid Unicode"),
    (b'{"root": true} // why', "1:16: this is not valid JSON: it cannot have comments"),
    (b'{"root": true,\n}\n', "remove the comma"),
    (b'{"tool": ["git",]}', "remove the comma"),
    (b'{"tool": ["git"]', "ends too soon"),
    (b'["root"]', "1:1: a manifest is an object"),
    (b'{"new": 1, "version": 2}', "has version 2, and this scant reads version 1"),
    (b" \n", "the manifest is empty"),
    (b"{}" + b" " * ((1 << 20) - 1), "larger than"),
], ids=range(20))
def test_a_bad_manifest_is_refused_with_the_place_and_the_fix(scant, text, message):
    (scant.root / "m.json").write_bytes(text)
    assert message in scant("reach", "--manifest", "../m.json", status=125).stderr


ALLOWED = {
    "hide": ["*.key", "!public.key"], "tool": ["git", "curl"], "env": ["MODE=test"],
    "timeout": "1h", "tripwire": True,
    "door": ["GET,POST https://api.test/v1,secret=KEY,requests=10", "https://*.wild.test",
             "https://api.test/v1/costly,rate=10/1m"],
}
REQUIRED = ["--hide", "*.key", "--timeout", "5m", "--tripwire"]


@pytest.mark.parametrize("needs, excess", [
    (["--tool", "git", "--read-only", "--hide", "more", "--memory", "512M"], None),
    (["--door", "https://api.test/v1/a,secret=KEY,requests=5", "--door", "https://a.wild.test/x",
      "--door", "POST https://api.test/v1/b,requests=5", "--hide", "!public.key"], None),
    (["--door", "https://api.test/v1/a,requests=5", "--door", "https://api.test/v1/b,requests=6"],
     "larger budget"),
    (["--door", "https://api.test/v1"], "larger budget"),
    (["--door", "https://api.test/v1/costly,rate=10/s"], "larger budget"),
    (["--door", "https://api.test/v10,requests=1"], "is not allowed"),
    (["--door", "PUT https://a.wild.test"], "is not allowed"),
    (["--door", "http://a.wild.test:443"], "is not allowed"),
    (["--door", "https://a.wild.test,to=10.0.0.1"], "another upstream"),
    (["--door", "https://a.wild.test,secret=KEY"], "credential"),
    (["--door", "https://a.wild.test,websocket"], "WebSocket"),
    (["--publish", "80"], "is not allowed"),
    (["--hide", "!secret.key"], "--hide"),
    (["--only", ".env"], "--only"),
    (["--workspace", "../home"], "the workspace"),
    (["--apply"], "--apply"),
    (["--root"], "--root"),
    (["--identity"], "--identity"),
    (["--continue", "other"], "--continue other"),
    (["--copy", "../home:/tmp/x"], "--copy"),
    (["--tool", "ssh"], "--tool ssh"),
    (["--env", "MODE=other"], "--env MODE"),
    (["--timeout", "2h"], "--timeout"),
])
def test_within_fails_for_needs_beyond_the_manifest(scant, needs, excess):
    path = save(scant.root / "allowed.json", ALLOWED)
    found = scant.json("reach", *REQUIRED, *needs, "--within", path, status=int(bool(excess)))
    assert [excess in line for line in found["exceeds"]] == [True] * bool(excess)


def test_a_subfolder_is_within_unless_apply_would_hold_what_is_in_it(scant):
    path = save(scant.root / "allowed.json", {"workspace": str(scant.workspace), "apply": True})
    for name, status in (("src", 0), (".git/hooks", 1), ("src/.vscode", 1)):
        (scant.workspace / name).mkdir(parents=True)
        scant("reach", "--workspace", name, "--apply", "--within", path, status=status)


def test_within_fails_when_a_restriction_is_left_out(scant):
    result = scant("reach", "--within", save(scant.root / "allowed.json", ALLOWED), status=1)
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [row[1] for row in rows if row[0] == "exceeds"] == ["--hide", "--timeout", "--tripwire"]


def test_the_start_path_links_no_tls_or_http_library(scant):
    libraries = subprocess.run(["ldd", scant.program], capture_output=True, text=True).stdout
    assert "libc.so" in libraries
    assert not any(name in libraries for name in ("gnutls", "curl", "microhttpd"))
