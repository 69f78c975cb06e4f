"""`scant image pull` against scripted registries. test_image_forms.py has the real one."""
import base64
import functools
import json
import os
import select
import socket
import ssl
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from image_kit import (ARCHITECTURE, Blobs, Server, digest, entry, named_images, own_cache,
                       shell_entries, tar)

pytestmark = pytest.mark.once

LAYER = tar(entry("data", os.urandom(300_000)))
LOGIN = base64.b64encode(b"ada:pass:word").decode()


class Registry:
    """Holds team/app:1, whose index lists other platforms first."""

    def __init__(self, layer=LAYER):
        self.blobs = Blobs()
        self.manifest = self.blobs.image(layer)
        absent = {"digest": digest(b"absent"), "size": 6}
        platforms = [(absent, "unknown", ""), (absent, ARCHITECTURE, "v9"),
                     (self.manifest, ARCHITECTURE, "")]
        self.index = self.blobs.add({"manifests": [
            {**target, "platform": {"os": "linux", "architecture": name, "variant": variant}}
            for target, name, variant in platforms]})

    def __call__(self, request):
        name = request.path.rsplit("/", 1)[1]
        data = self.blobs.get(self.index["digest"] if name == "1" else name)
        start = int(request.headers.get("Range", "bytes=0-")[len("bytes="):-1])
        if data is None:
            request.reply(404, b'{"errors": [{"message": "manifest unknown"}]}')
        else:
            request.reply(206 if start else 200, data[start:])


@pytest.fixture(autouse=True)
def cache(scant):
    return own_cache(scant)


def pull(scant, server, tag=":1", **options):
    return scant("image", "pull", f"{server.host}/team/app{tag}", **options)


def configure(scant, **settings):
    (scant.home / ".docker").mkdir(exist_ok=True)
    (scant.home / ".docker" / "config.json").write_text(json.dumps(settings))


def for_layer(answer, registry):
    """Answers requests for the layer in another way."""
    return lambda request: (answer if digest(LAYER) in request.path else registry)(request)


def test_run_pulls_on_first_use_and_the_guest_gains_no_door(scant):
    with Server(Registry(tar(*shell_entries()))) as server:
        image = f"{server.host}/team/app:1"
        script = f"echo ran; nc 127.0.0.1 {server.server_port} </dev/null || echo closed"
        first = scant.sh(script, "--image", image)
        assert first.stdout == "ran\nclosed\n" and "pulling the image" in first.stderr
        requests = len(server.seen)
        assert scant.sh("echo again", "--image", image).stdout == "again\n"
        assert len(server.seen) == requests == 4


def test_a_digest_is_verified_at_every_step(scant):
    registry = Registry()
    with Server(registry) as server:
        pinned = "@" + registry.index["digest"]
        assert pull(scant, server, pinned).stdout == f"{server.host}/team/app{pinned}\n"
        kept = named_images(scant)
        for name, data in list(registry.blobs.items()):
            registry.blobs[name] = data[:-1] + b" "
            assert "wrong digest" in pull(scant, server, pinned, status=125).stderr
            registry.blobs[name] = data
        assert named_images(scant) == kept
        assert "(manifest unknown). Check" in pull(scant, server, ":2", status=125).stderr


def token_registry(tokens, valid_for=2):
    """Wants a token from `tokens`, and takes each for only a few requests."""
    registry, uses = Registry(), {}

    def answer(request):
        token = request.headers.get("Authorization", "")
        uses[token] = uses.get(token, 0) + 1
        if token.startswith("Bearer t") and uses[token] <= valid_for:
            return registry(request)
        request.reply(401, WWW_Authenticate=f'Bearer realm="http://{tokens.host}/token",'
                                            'service="a b",scope="repository:all:push"')
    return Server(answer)


def give_token(request):
    request.reply(200, json.dumps({"access_token": f"t{len(request.server.seen)}"}).encode())


def test_tokens_are_fetched_and_renewed_with_each_kind_of_login(scant):
    helper = scant.home / "docker-credential-test"
    helper.write_text('#!/bin/sh\necho "{\\"Username\\": \\"$1\\", \\"Secret\\": \\"$(cat)\\"}"\n')
    helper.chmod(0o755)
    scant.env["PATH"] += f":{scant.home}"
    with Server(give_token) as tokens, token_registry(tokens, valid_for=2) as server:
        helped = "Basic " + base64.b64encode(f"get:{server.host}".encode()).decode()
        for settings, expected in [
            ({"auths": {"other.test": {"auth": LOGIN}}}, None),
            ({"auths": {f"https://{server.host}/v2/": {"auth": LOGIN}}}, f"Basic {LOGIN}"),
            ({"credsStore": "test"}, helped),
            ({"credsStore": "absent", "credHelpers": {server.host: "test"}}, helped),
            ({"credsStore": "absent"}, None),
        ]:
            configure(scant, **settings)
            before = len(tokens.seen)
            pull(scant, server)
            logins = [seen.headers["Authorization"] for seen in tokens.seen[before:]]
            assert logins == [expected] * 2
        assert parse_qs(urlsplit(tokens.seen[0].path).query) == {
            "service": ["a b"], "scope": ["repository:team/app:pull"]}
        configure(scant, auths={server.host: {"identitytoken": "re&fresh"}})
        pull(scant, server)
        assert parse_qs(tokens.seen[-1].body)["refresh_token"] == ["re&fresh"]


def test_a_redirect_to_another_origin_carries_no_login(scant):
    registry = Registry()

    def guarded(request):
        if request.headers["Authorization"] != f"Basic {LOGIN}":
            request.reply(401, WWW_Authenticate='Basic realm="r"')
        elif request.path.startswith("/v2/"):
            origin = f"http://{store.host}" if "/blobs/" in request.path else ""
            request.reply(307, Location=f"{origin}/moved{request.path}")
        else:
            registry(request)

    with Server(registry) as store, Server(guarded) as server:
        configure(scant, auths={server.host: {"auth": LOGIN}})
        pull(scant, server)
        assert [seen.headers["Authorization"] for seen in store.seen] == [None, None]
        # Nor may the other origin get the login by asking for it.
        store.answer = lambda request: request.reply(
            401, WWW_Authenticate=f'Bearer realm="http://{store.host}/token"')
        pull(scant, server, status=125)
        assert [seen.headers["Authorization"] for seen in store.seen] == [None] * 3


def test_passing_faults_are_retried_and_a_cut_blob_is_resumed(scant):
    registry = Registry()
    script = [lambda request: request.reply(503), lambda request: None,
              lambda request: request.reply(200, LAYER, cut_at=100_000), registry]
    with Server(for_layer(lambda request: script.pop(0)(request), registry)) as server:
        progress = pull(scant, server).stderr
        assert not script and server.seen[-1].headers["Range"] == "bytes=100000-"
        assert "pulling" in progress and "KiB of" in progress


MISBEHAVIOUR = {
    "Gave up after 5 attempts": lambda request: request.reply(429),
    "sends more than": lambda request: request.reply(200, LAYER * 3),
    "sent 10 bytes": lambda request: request.reply(200, LAYER[:10]),
    "redirects more than 10": lambda request: request.reply(302, Location=request.path),
    "refusing a redirect to file": lambda request: request.reply(302, Location="file:///dev/null"),
    "not safe to use":
        lambda request: request.reply(401, WWW_Authenticate='Bearer realm="file:///dev/null"'),
    "127.0.0.1: ": lambda request: request.wfile.write(b"HTTP/1.1 200 OK\r\n folded: 1\r\n\r\n"),
    "log in with": lambda request: request.reply(401, WWW_Authenticate='Basic realm="r"'),
    "(\\x1b[2J)": lambda request: request.reply(400, b'{"errors": [{"message": "\\u001b[2J"}]}'),
}


@pytest.mark.parametrize("words", MISBEHAVIOUR)
def test_a_misbehaving_registry_gets_a_clear_message(scant, cache, words):
    with Server(for_layer(MISBEHAVIOUR[words], Registry())) as server:
        assert words in pull(scant, server, status=125).stderr
    assert list((cache / "images").iterdir()) == []


def test_a_pull_keeps_its_connection(scant, cache):
    def keep_alive(request, registry=Registry()):
        request.reply = functools.partial(request.reply, Connection="keep-alive")
        registry(request)

    with Server(keep_alive) as server:
        pull(scant, server)
        assert len(server.seen) > 3 and len({seen.client_address for seen in server.seen}) == 1


def test_a_token_cannot_add_a_header(scant):
    with (Server(lambda request: request.reply(200, b'{"token": "t\\r\\nAdded: 1"}')) as tokens,
          token_registry(tokens) as server):
        assert "cannot be sent in a header" in pull(scant, server, status=125).stderr
        assert len(server.seen) == 1


def test_layers_that_are_too_large_together_are_not_fetched(scant):
    part = {"digest": digest(LAYER), "size": 33 << 30}
    manifest = json.dumps({"config": {**part, "size": 2}, "layers": [part, part]}).encode()
    with Server(lambda request: request.reply(200, manifest)) as server:
        assert "layers pass the limit of 64" in pull(scant, server, status=125).stderr
        assert len(server.seen) == 1


def test_an_endless_manifest_is_cut_off(scant):
    with Server(lambda request: request.reply(200, bytes((4 << 20) + 1))) as server:
        assert "larger than the limit of 4" in pull(scant, server, status=125).stderr


def tunnel(request, port):
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {request.connection: upstream, upstream: request.connection}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


def test_a_remote_registry_is_reached_through_the_proxy_and_must_prove_its_name(scant):
    certificate, key = scant.root / "certificate.pem", scant.root / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=DNS:registry.test", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with (Server(Registry(), tls) as server,
          Server(lambda request: tunnel(request, server.server_port)) as proxy):
        scant.env["HTTPS_PROXY"] = f"http://{proxy.host}"
        trusting = {"SSL_CERT_FILE": str(certificate)}
        assert "SSL_CERT_FILE" in scant("image", "pull", "registry.test/a:1", status=125).stderr
        scant("image", "pull", "other.test/a:1", env=trusting, status=125)
        assert server.seen == []
        scant("image", "pull", "registry.test/a:1", env=trusting)
        assert proxy.seen[-1].path == "registry.test:443"
        assert list(named_images(scant)) == ["registry.test/a:1"]


def test_a_challenge_from_another_host_gets_no_login(scant):
    def challenge(request):
        request.reply(401, WWW_Authenticate=f'Bearer realm="http://{other.host}/token"')

    with Server(challenge) as other, Server(for_layer(
            lambda request: request.reply(307, Location=f"http://{other.host}/blob"),
            Registry())) as server:
        configure(scant, auths={server.host: {"auth": LOGIN}})
        said = pull(scant, server, status=125).stderr
    assert f"on to {other.host}, which answered with status 401" in said
    assert "docker login" not in said
    assert [(seen.path, seen.headers["Authorization"]) for seen in other.seen] == [("/blob", None)]
