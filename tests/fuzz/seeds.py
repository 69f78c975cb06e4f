"""Writes a target's first inputs to a folder: seeds.py TARGET FOLDER.

Each function is named for its target and yields inputs, in the form that the target's first comment
gives. An input that once showed a fault stays here, with a word on what it was."""
import bz2
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import ssl
import struct
import sys
import tarfile
from pathlib import Path

from seeds_guest import agent, blk, fuse, journal, mmio, steps, vhost_user, vsock  # noqa: F401


def terminal():
    yield "plain\r\n\t\u00e9\u20ac\U0001f600\u202e\x9b"
    yield "\033[1;31mred\033[m\033[2J\033[?1049;25h\033[?7l\033[2 q\033[4h\033(0\0337"
    yield "\033]52;c;aGk=\a\033P+q\033\\\033[6n\033[c\033[>1u\033[21t"
    yield "\033[" + "1;" * 70 + "m"


def door_spec():
    yield "GET,POST https://a.test:8443/v1/../%7e,websocket,idle=1h30m,rate=10/s,requests=5,up=1.5M"
    yield "$K=user:password-1\nhttps://*.a.test,secret=K,header=basic,env=E,down=2GiB\n+80:8080"
    yield "$K=0123456789\nhttp://a.test,secret=K,header=X-Key: token,to=127.0.0.1:1\ntcp://b.test:1"
    yield ">0123456789\nhttps://a.test,secret-file=~/.npmrc,user=me,ca=.npmrc,to=[64:ff9b::a00:1]"
    yield "PUT https://a.test/a,secret-command=echo a,,b,refresh=5m\nhttps://*.a.test"
    yield "anthropic\nopenai\ngemini\ncrates\ngo\ngit:https://a.test/r.git\napt"
    yield ">registry=https://u:password1@a.test/n/|@s:registry=https://b.test/|;c\nnpm"
    yield ">[global]|index_url = https://a.test/simple|extra-index-url:| http://b.test/+s\npypi"
    yield "$PIP_INDEX_URL=https://t%40:password1@10.0.0.1/x\n$PIP_TRUSTED_HOST=a\npypi,user=u"
    yield "$npm_lifecycle_event=t\n$NPM_CONFIG_REGISTRY=http://localhost:1\nnpm"
    yield "$K=0123456789\nhttps://*.test.a,secret=K\nhttps://b.test.a,secret=K\ntcp://c.test:443"
    yield "".join(f"+{port}\n" for port in range(1, 34))
    yield "$LISTED=b.test, *.a.test,.c *\nhttps://x.a.test\ntcp://d.test:1\nhttps://d.test:2"
    yield from ("https://[::1]", "tcp://*.a.test:1", "http://a.localhost", "http://a.test,ca=/",
                "https://a.test,refresh=1m", "PUT https://a.test,websocket",
                "https://a.test\ntcp://a.test:443")
    for keys in "user=u,header=x-key", "header=Host", "env=E":
        yield f"$K=0123456789\nhttps://a.test,{keys},secret=K"


def door_request():
    yield ("a.test\nPOST\n/v1/x?key=1&a=%41\nHost:a.test\nContent-Length:5\nCookie:a\nX:\n\n"
           "abab-secret-abab")
    yield "\nGET\n/x/./y/z/..\nHost:A.b.test.:443\nUpgrade:websocket\nAccept-Encoding:br\n\nabab"
    yield "\nPUT\n/x/%252e%252e/a?_method=GET\nHost:c.b.test\nTransfer-Encoding:chunked\nExpect:1\n"
    yield "g.test\nGET\n/r.git/info/refs?service=git-upload-pack\nHost:g.test\n\nYWJhYi1zZWNyZXQ"
    yield "\nDELETE\n/v1/\u00e9?a=\u00e9\nHost:a.test\nConnection:x, y\nX:1\n"
    yield "a.test\nGET\n/v2?a+%5fmethod=1\nHost:a.test\nUpgrade:websocket\nContent-Length:0\n"
    yield "\nPOST\n/r.git/git-upload-pack\nHost:g.test\n"


def answer(status, body="", *fields):
    return "\r\n".join([f"\1HTTP/1.1 {status} A", f"Content-Length: {len(body)}", *fields, "",
                        body])


FOLDED = "\1HTTP/1.1 200 A\r\n folded: 1\r\n\r\n"


def door_server():
    def ask(line, *fields, body=""):
        return "\r\n".join([f"{line} HTTP/1.1", "Host: a.b.test:443", *fields, "", body])

    secret, name = "abab-secret-abab", "a.b.test\n"
    yield name + ask("GET /v1/a") + ask("HEAD /v1") + answer(200, secret, f"X: {secret}") * 2
    yield name + ask("POST /v1", "Content-Length: 2", body="ab") + answer(404, "", "Set-Cookie: a")
    yield (name + ask("POST /v1?a", "Transfer-Encoding: chunked", "Expect: 100-continue",
                      body="1\r\na\r\n0\r\n\r\n") + "\1HTTP/1.1 200 A\r\nConnection: x\r\nX: 1\r\n"
           "Transfer-Encoding: chunked\r\n\r\n4\r\nabab\r\nc\r\n-secret-abab\r\n0\r\n\r\n")
    yield (name + ask("GET /v1", "Upgrade: websocket", "Connection: Upgrade", body="early")
           + f"\1HTTP/1.1 101 A\r\nUpgrade: websocket\r\n\r\n{secret}")
    yield name + ask("GET /v1", "Upgrade: websocket", "Connection: Upgrade") + "\1HTTP/1.1 101"
    yield name + ask("PUT /v2", "Content-Length: 1", body="a") + ask("GET /v1") + "\1nonsense"
    yield name + ask("GET /v1") * 2 + answer(200, "") + FOLDED
    yield "other.test\n" + ask("GET /v1") + "GET /v1 HTTP/1.1\r\nbroken"
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), hello, server_hostname="a.b.test").do_handshake()
    yield b"raw\n" + hello.read()


def registry():
    def named(text):
        return {"digest": "sha256:" + hashlib.sha256(text.encode()).hexdigest(), "size": len(text)}

    image = json.dumps({"config": named("{}"), "layers": [named("abcd"), named("abcd")]})
    index = json.dumps({"manifests": [{"platform": {"os": "other"}}, named(image)]})
    blobs = answer(200, "{}") + answer(200, "abcd")
    for answers in (
            answer(200, index) + answer(200, image) + blobs,
            answer(401, "", 'WWW-Authenticate: Bearer realm="http://localhost/t",service=a')
            + answer(200, '{"token": "t"}') + answer(307, "", "Location: http://127.0.0.2/a")
            + answer(200, image) + blobs,
            answer(429, "", "Retry-After: 99") + answer(200, image) + blobs[:-2] + answer(206,
                                                                                          "cd"),
            answer(200, image) + FOLDED,
            answer(404, '{"errors": [{"message": "a"}]}'),
            answer(401, "", "WWW-Authenticate: Basic"),
            answer(200, '{"manifests": [{"platform": {"os": "a", "architecture": "b"}}]}')):
        yield answers[1:]


def manifest():
    whole = {"$schema": "s", "version": 1, "workspace": ".", "hide": ["*.pem"], "only": ["src"],
             "apply": True, "allow": [".github"], "stage-size": "1G", "stage-files": 10,
             "image": "i", "tool": ["git", "./t"], "publish": ["80"], "tripwire": True,
             "door": ["POST https://a.test/v1,rate=1/s,secret=K,up=1M", "tcp://b.test:1"],
             "env": ["A=\U0001f600", "HOME"], "copy": ["a:~/b"], "root": True, "cpus": 4,
             "memory": "512M", "disk": "1G", "log-size": "1M", "timeout": "1h", "cpu-time": "90",
             "lease": "5m", "kill-file": "k", "require-drill": "1d", "engine": "kvm", "name": "n"}
    text = json.dumps(whole, ensure_ascii=False)
    small = '{"no-workspace": true, "door": ["https://*.a.test,websocket"], "timeout": "1m"}'
    yield from (text + "\1" + small, small + "\1" + text, text + "\1" + text, '{"tols": [1,],}')
    strict = json.dumps({"read-only": True, "watch": True, "decoys": True, "hide": ["a", "!b"],
                         "copy": ["b:/c"], "door": ["POST https://a.test/v1", "https://b.test/x"]})
    loose = json.dumps({"engine": "libvirt", "only": [".env"], "door": [
        "POST https://a.test/v1,to=127.0.0.1:1", "https://b.test/x,websocket"]})
    yield from (text + "\1" + strict, loose + "\1" + strict, strict + "\1" + loose)
    yield from ('{"version": 2}', '{"name": "\\u0000"}', '{"tool": [1]}', '{"memory": "1"}')
    for encoding in "utf-8-sig", "utf-16", "utf-16-be", "utf-32":
        yield '{"read-only": true,\r\n"env": ["A=\U0001f600"]}'.encode(encoding)


def tar(*entries, form=tarfile.PAX_FORMAT):
    """Each entry is a name, and the fields of a TarInfo that are not the usual."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=form) as archive:
        for name, fields in entries:
            member = tarfile.TarInfo(name)
            for key, value in fields.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(b"x" * member.size))
        size = archive.offset + 1024
    return out.getvalue()[:size]


def layer():
    folder = {"type": tarfile.DIRTYPE}
    small = tar(("a/", folder), ("a/f", {"size": 3}))
    yield from (small, gzip.compress(small, mtime=0), bz2.compress(small),
                lzma.compress(small, preset=0))
    yield tar(("s", {"type": tarfile.SYMTYPE, "linkname": "/l/../s2"}), ("s/x", {}), ("/l/y", {}))
    yield tar(("h", {"type": tarfile.LNKTYPE, "linkname": "l/f"}), ("d/.wh.f", {}), (".wh.h", {}))
    yield tar(("d/n/", folder), ("d/.wh..wh..opq", {}), ("c", {"type": tarfile.CHRTYPE}),
              ("../x", {}))
    yield tar(("f", {"pax_headers": {"SCHILY.xattr.user.a": "b", "uid": "70000", "mtime": "-1.5"}}))
    yield tar(("f", {"size": 1, "pax_headers": {"GNU.sparse.size": "9000000",
                                                "GNU.sparse.map": "9,1"}}))
    yield tar(("n" * 256, {}), form=tarfile.GNU_FORMAT)
    yield gzip.compress(tar(("f", {"size": 6 << 20})), mtime=0)


def git_index():
    for version, hash_size in (2, 20), (3, 32), (4, 20):
        index = b"DIRC" + struct.pack(">II", version, 2)
        for cut, name in (0, b".env"), (4, b"a/.env.x"):
            entry = bytes(40 + hash_size) + struct.pack(">H", len(name))
            if version == 4:
                index += entry + bytes([cut]) + name + b"\0"
            else:
                index += entry + name + bytes(8 - len(entry + name) % 8)
        yield b"*.pem\na/.env.x\n" + index
    yield from ("a/**/[b-c]?/\na/x/bb/f\n", "!/.env*\n.env\n", "./.env\n.env\n")
    for place in "own", "link", "../.git/modules/m", "../../other/.git/modules/m", "../../worktree":
        yield f"gitdir: {place}\n../outer/work/.git\n"


def template():
    yield from (b"", steps(1), steps(0, b"\x0a\0", 1 << 20))


def snapshot():
    for number, seed in enumerate(fuse()):
        requests = seed[1:]
        start = struct.pack("<BH", number % 2, len(requests)) + requests
        yield start + b"\0" + requests
        yield start + b"\3" + struct.pack("<HB", 200 + 50 * number, 1) + requests


def mcp():
    def request(method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"
    start = request("initialize", protocolVersion="2025-06-18")
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "progressToken": 1,
            "io.modelcontextprotocol/clientCapabilities": {}}
    yield start + request("tools/list") + request("ping") + '{"result": 1}\n[\n'
    yield request("server/discover", _meta=meta) + request("tools/list", _meta=meta, cursor="1")
    yield '{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}'
    yield '{"a": "<16M>", "id": 5}'
    for name, arguments, answer in [
            ("run", {"argv": ["a"], "stdin": "\0", "env": ["A=b"], "cwd": "/", "timeout": 1}, ""),
            ("run", {"argv": ["a"], "env": ["A=b"], "timeout": 1}, "\x1b\x9b\xff"),
            ("read_file", {"path": "a.gif"}, "GIF89a"), ("read_file", {"path": "a"}, "a\nb\nc"),
            ("read_file", {"path": "a", "offset": 1, "limit": 2, "encoding": "base64"}, "ab"),
            ("write_file", {"path": "a", "content": "aGk=", "encoding": "base64"}, ""),
            ("edit_file", {"path": "a", "old_text": "a", "new_text": "b", "replace_all": True}, ""),
            ("list_files", {"depth": 2}, "a/\n"), ("search", {"pattern": "a", "fixed": True}, "a:"),
            ("snapshot", {"name": "a", "replace": True}, ""), ("rollback", {"name": "a"}, ""),
            ("fork", {"count": 16, "fork": "a"}, ""), ("end_fork", {"fork": "a"}, ""),
            ("diff", {"stat": True}, "a"), ("reach", None, ""), ("reset", {}, "")]:
        yield start + request("tools/call", name=name, arguments=arguments) + "\1" + answer


def control():
    yield b"\0" + struct.pack("<IIIIQ16xQ", 1, 2, 0, 1, 0, 4) + b"a\0b\0"
    yield "\1"
    yield "\1\1\1workspace=/w\n\2\1hide=*.pem\n\0\0" "1\n"
    yield "\1\x38\0" "2\n\0\2secret\n\4\3\n"
    yield b"\2" + struct.pack("<IIQ", 0o100644, 1, 1) + b"ab" + bytes(16)


def survey():
    yield ('{"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "npm:b@1", '
           '"integrity": "sha512-a", "resolved": "https://a.test/a/-/a"}}}')
    yield '{"lockfileVersion": 1, "dependencies": {"a": {"dependencies": {"b": {"link": true}}}}}'
    yield "lockfileVersion: 5\npackages:\n  /a/1_b: {resolution: {tarball: x}}\n---\npackages: {}"
    yield '__metadata: {}\n"a@npm:1": {resolution: "a@npm:1", checksum: c}'
    yield '# yarn lockfile\n"a@npm:b@1", c:\n  version "1"\n  resolved "x"\n  integrity y\n'
    yield '[[package]]\nname = "a"\nversion = "1"\nsource = "x"\n[package.source]\ntype = "git"'
    yield "a[b]==1 ; c \\\n --hash=sha256:0 # d\n-r e\n-e .\n"
    yield ('.vscode/tasks.json\0{"tasks": [{"label": "a", "script": "s", "dependsOn": ["a"], '
           '"runOptions": {"runOn": "folderOpen"}, "command": "${workspaceFolder}/x", '
           '"args": [{"value": "b"}], "env": {"A": "b"}}]}\0.envrc\0x\0a.toml\0command\0')
    yield 'package.json\0{"gitHooks": {"a": ["b"]}}\0a.yml\0a: {run: b}\0.huskyrc\0{\0'


def serve():
    def request(line, body="", output="", **headers):
        headers = {"Host": "a.test", "X-Access-Token": "t", "Content-Type": "application/json",
                   "Content-Length": len(body), **headers}
        head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        return f"{line} HTTP/1.1\r\n{head}\r\n{body}\1{output}".encode("latin-1")

    def framed(*messages):
        return "".join("\0\0\0\0" + chr(len(text)) + text for text in map(json.dumps, messages))

    entry, process = "33188 1 2 3 0 0\0/a\0b\0", {"process": {"pid": 1}}
    yield request("POST /v2/sandboxes", json.dumps({
        "timeout": 5, "metadata": {"a": "b"}, "envVars": {"A": "b"},
        "network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["a"]}}))
    yield request("GET /v2/sandboxes?metadata=a%3Db&limit=1&state=running&nextToken=2&order=desc")
    for line in ("GET /snapshots", "GET /sandboxes/a/metrics", "DELETE /sandboxes/a", "GET /health",
                 "GET /files?path=a&username=root", *(f"POST /sandboxes/a/{action}" for action in (
                     "fork", "snapshots", "pause", "connect", "timeout"))):
        yield request(line, output="1 2 3 4 5 6")
    yield request("POST /process.Process/Start", framed({
        "process": {"cmd": "a", "args": ["b"], "envs": {}}, "pty": {"size": {"rows": 2}},
        "tag": "t"}), "out", Authorization="Basic cm9vdDo=")
    yield request("POST /process.Process/StreamInput", framed({"start": process}, {"data": {}}))
    yield request("POST /process.Process/Connect", framed(process))
    for name in ("List", "Update", "SendInput", "SendSignal", "CloseStdin"):
        yield request(f"POST /process.Process/{name}", json.dumps(process))
    yield request("POST /filesystem.Filesystem/WatchDir", framed({"path": "a"}), "\0ca\0wb\0")
    for name in ("Stat", "ListDir", "MakeDir", "Move", "Remove", "CreateWatcher"):
        yield request(f"POST /filesystem.Filesystem/{name}", "{}", entry)
    yield request("POST /files?path=a", gzip.compress(b"ab", mtime=0).decode("latin-1"), entry,
                  Content_Encoding="gzip")
    yield request("POST /files", '--bb\r\nContent-Disposition: form-data; name="file"; '
                  'filename="a"\r\n\r\nx\r\n--bb--\r\n', entry,
                  **{"Content-Type": "multipart/form-data; boundary=bb"})
    yield request("PUT /a", "b", "HTTP/1.0 200 OK\r\nA: b\r\n\r\nc", Host="80-a.a.test",
                  Origin="http://80-a.a.test")


if __name__ == "__main__":
    for number, seed in enumerate(globals()[sys.argv[1]]()):
        content = seed.encode() if isinstance(seed, str) else seed
        Path(sys.argv[2], f"seed-{number}").write_bytes(content)
