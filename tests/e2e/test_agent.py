"""`scant agent`, and the options for unattended runs."""
import json
import os
import shutil
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest

import agent_mocks
from agent_support import npm_package
from door_support import SECRET, Server, proxy_to, run
from harness import PATIENCE, wait_until

pytest_plugins = ["door_support", "site_support", "terminal_support"]

Agent = namedtuple("Agent", "package version door host variable header mock words")
TASK = "Mend the notes."
AGENTS = {
    "claude": Agent("@anthropic-ai/claude-code", "2.1.358", "anthropic", "api.anthropic.com",
                    "ANTHROPIC_API_KEY", "x-api-key", agent_mocks.Anthropic, ["-p", TASK]),
    "codex": Agent("@openai/codex", "0.177.3", "openai", "api.openai.com", "OPENAI_API_KEY",
                   "Authorization", agent_mocks.OpenAI, ["exec", TASK]),
    "gemini": Agent("@google/gemini-cli", "0.72.0", "gemini", "generativelanguage.googleapis.com",
                    "GEMINI_API_KEY", "x-goog-api-key", agent_mocks.Gemini,
                    ["-m", "gemini-2.5-flash", "-p", TASK]),
}


@pytest.fixture(params=AGENTS)
def installed(request, scant):
    """The name of a real agent that is on PATH. Ask for it before `network`."""
    agent = AGENTS[request.param]
    prefix = npm_package(agent.package, agent.version)
    scant.env["PATH"] = f"{prefix}/bin:{Path(shutil.which('node')).parent}:{scant.env['PATH']}"
    scant.env[agent.variable] = SECRET
    return request.param


@pytest.fixture
def mock(installed, network, pki, tmp_path):
    folder = shutil.copytree(pki, tmp_path / "pki")
    run("openssl", "req", "-x509", "-key", "server.key", "-out", "server.pem", "-subj", "/O=test",
        "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE",
        "-addext", f"subjectAltName=DNS:{AGENTS[installed].host}", cwd=folder)
    with Server(folder, handler=AGENTS[installed].mock) as server:
        yield server


@pytest.mark.slow
def test_a_real_agent_does_a_task_and_never_has_the_key(scant, installed, mock):
    agent, result = AGENTS[installed], scant.root / "result.json"
    (scant.workspace / "notes.txt").write_text("broken\n")
    (scant.workspace / "task.sh").write_text(agent_mocks.SCRIPT)
    run("git", "init", "-q", scant.workspace)
    needs = scant.needs("--memory", "2G", "--door", f"{agent.door},{mock.keys}", "--timeout", "30m")
    done = scant("agent", installed, *needs, "--result", result, "--", *agent.words,
                 timeout=7 * PATIENCE)
    print(done.stdout, done.stderr)

    assert "".join(agent_mocks.CLOSING) in done.stdout
    assert {seen["headers"][agent.header].split()[-1] for seen in mock.seen} == {SECRET}
    told = json.dumps([seen.get("body") for seen in mock.seen])
    assert f"{agent.variable}=" in told, "the guest's variables did not reach the mock"
    assert SECRET not in told + done.stdout + done.stderr
    assert "-broken\n+mended\n" in scant("diff").stdout
    assert (scant.workspace / "notes.txt").read_text() == "broken\n"
    outcome = json.loads(result.read_text())
    assert (outcome["status"], outcome["stop"]["reason"]) == (0, "exit")
    assert outcome["doors"]["doors"][0]["requests"] >= 2
    assert not outcome["doors"]["undeclared_names"], "it tried to reach another host"


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["claude"], indirect=True)
def test_ask_once_then_pin(scant, installed, mock, site, pki, monkeypatch):
    monkeypatch.setattr(agent_mocks.Anthropic, "script", (
        "npm install --no-audit --no-update-notifier --registry https://npm.test/npm.test greeter"))
    site.publish_to_npm("npm.test", "greeter", {"index.js": ""})
    (scant.workspace / "package.json").write_text("{}")
    needs = scant.needs("--memory", "2G", "--cpus", "2", "--env", "BASH_DEFAULT_TIMEOUT_MS=3000000")
    with proxy_to(namedtuple("Nginx", "server_port")(443)) as proxy:
        scant.env.update(HTTPS_PROXY=f"http://127.0.0.1:{proxy.server_port}",
                         SSL_CERT_FILE=str(pki / "ca.pem"))
        process = scant.spawn("agent", "claude", *needs, "--ask", "--tool", "npm", "--door",
                              f"anthropic,{mock.keys}", "--", "-p", TASK, stdin=subprocess.DEVNULL)
        asked = wait_until(lambda: [question for run in scant.json("ps")
                                    for question in run.get("questions", [])], "it asks",
                           7 * PATIENCE)
        assert [question["url"] for question in asked] == ["https://npm.test/npm.test/greeter"]
        assert not proxy.seen
        scant("door", "allow")
        assert "".join(agent_mocks.CLOSING).encode() in process.communicate()[0]
        assert "node_modules/greeter" in scant("diff").stdout
        manifest = scant.root / "pinned.json"
        manifest.write_text(scant("reach", "--used", scant.records()[0]["id"], "--emit").stdout)
        scant("agent", "claude", *needs, "--manifest", manifest, "--tripwire", "--", "-p", TASK,
              timeout=7 * PATIENCE)
    assert "node_modules/greeter" in scant("diff").stdout and len(site.requests()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["claude"], indirect=True)
def test_claude_fetches_a_declared_page_from_behind_a_gateway(scant, installed, server, pki,
                                                              monkeypatch):
    monkeypatch.setattr(agent_mocks.Anthropic, "call",
                        ("WebFetch", {"url": "https://other.test/page", "prompt": "Read it."}))
    del scant.env["ANTHROPIC_API_KEY"]
    with Server(pki, handler=agent_mocks.Anthropic) as gateway:
        scant("agent", "claude", *scant.needs(
            "--memory", "2G", "--tripwire", "--door", f"anthropic,{gateway.keys}",
            "--door", f"https://other.test,{server.keys}"), "--", "-p", TASK, timeout=7 * PATIENCE,
            env={"ANTHROPIC_BASE_URL": "https://gateway.test/llm", "ANTHROPIC_AUTH_TOKEN": SECRET})
    assert server.paths() == ["/page"]
    assert {(seen["path"][:16], seen["headers"]["Authorization"]) for seen in gateway.seen} == {
        ("/llm/v1/messages", f"Bearer {SECRET}")}


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["codex"], indirect=True)
def test_codex_as_its_own_installer_lays_it_out(scant, installed, network):
    package = next(npm_package(*AGENTS["codex"][:2]).glob("**/codex-package.json")).parent
    release = scant.root / "standalone/release"
    shutil.copytree(package, release)
    (scant.root / "bin").mkdir()
    (scant.root / "bin/codex").symlink_to(release / "bin/codex")
    programs = sorted(str(path) for path in release.rglob("*") if path.is_file())
    result = scant.sh(f"codex --version >&2; find {release} -type f", "--tool",
                      scant.root / "bin/codex",
                      "--memory", "1G")
    assert sorted(result.stdout.splitlines()) == programs and len(programs) > 2


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["claude"], indirect=True)
def test_a_real_agent_is_detached_and_worked_beside(scant, installed, mock, terminal, monkeypatch):
    monkeypatch.setattr(agent_mocks.Anthropic, "script",
                        "echo mended >notes.txt; until [ -e /tmp/go ]; do sleep 1; done")
    (scant.workspace / "notes.txt").write_text("broken\n")
    run("git", "init", "-q", scant.workspace)
    needs = scant.needs("--memory", "2G", "--door", f"anthropic,{mock.keys}", "--name", "mender")
    scant("agent", "claude", "--detach", *needs, "--", TASK, timeout=7 * PATIENCE)
    try:
        before = terminal.settings()
        terminal.call("attach", "mender")
        terminal.shows("".join(agent_mocks.OPENING), patience=7 * PATIENCE)
        terminal.press("C-]", "d")
        terminal.expect_status(0)

        wait_until(lambda: "+mended" in scant("diff", "mender").stdout, "the agent has written",
                   patience=3 * PATIENCE)
        assert "claude" in scant("exec", "mender", "--", "ps", "-A").stdout
        scant("apply", "mender")
        assert (scant.workspace / "notes.txt").read_text() == "mended\n"

        terminal.call("attach", "mender")
        terminal.shows("".join(agent_mocks.OPENING))
        assert "".join(agent_mocks.CLOSING) not in terminal.screen()
        scant("exec", "mender", "touch", "/tmp/go")
        terminal.shows("".join(agent_mocks.CLOSING), patience=3 * PATIENCE)
        terminal.press("C-]", "C-]", "C-]")
        terminal.expect_status(124)
        assert scant.records()[0]["stop"]["reason"] == "keys" and terminal.settings() == before
    finally:
        scant("kill", "--all")


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["claude", "codex"], indirect=True)
@pytest.mark.parametrize("is_killed", [False, True], ids=["ended", "killed"])
def test_a_real_agent_goes_on_with_its_conversation(scant, installed, mock, is_killed, monkeypatch):
    agent = AGENTS[installed]
    monkeypatch.setattr(agent_mocks.Mock, "script",
                        "echo mended >notes.txt" + "; sleep 9999" * is_killed)
    run("git", "init", "-q", scant.workspace)
    needs = scant.needs("--memory", "2G", "--door", f"{agent.door},{mock.keys}", "--name", "mender")
    first = scant.spawn("agent", installed, *needs, "--", *agent.words, stdin=subprocess.DEVNULL)
    if is_killed:
        wait_until(lambda: first.poll() is not None or "+mended" in scant(
            "diff", "mender", status=None).stdout, "the agent has written", patience=7 * PATIENCE)
        scant("kill", "mender")
    said = first.communicate()
    assert first.returncode == (124 if is_killed else 0), said

    mock.seen.clear()
    monkeypatch.setattr(agent_mocks.Mock, "script", "true")
    scant("agent", installed, *needs, "--continue", "mender", "--", agent.words[0], "And now?",
          timeout=7 * PATIENCE)
    sent = [json.dumps(seen.get("body")) for seen in mock.seen]
    earlier = [TASK] if is_killed else [TASK, "".join(agent_mocks.CLOSING)]
    assert any(all(words in body for words in [*earlier, "And now?"]) for body in sent)
    assert [change["path"] for change in scant.json("diff")["changes"]] == ["notes.txt"]


@pytest.mark.once
def test_a_preset_brings_its_needs_and_yields_to_the_users(scant, network):
    stand_in = scant.root / "bin" / "claude"
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\necho "$@"; git --version; $SHELL -c "echo bash"; cd\n'
                        "cat .claude/settings.json .claude.json; env\n")
    stand_in.chmod(0o755)
    (scant.root / "mine").write_text("my settings\n")
    (scant.root / "needs.json").write_text('{"version": 1, "timeout": "9m"}')
    assert "npm install -g @anthropic-ai" in scant("agent", "claude", status=125).stderr
    assert "claude, codex, gemini" in scant("agent", "other", status=125).stderr
    scant.env["PATH"] = f"{stand_in.parent}:{scant.env['PATH']}"
    words = ["agent", "claude", *scant.needs("--manifest", scant.root / "needs.json", "--copy",
                                             f"{scant.root}/mine:~/.claude/settings.json")]
    assert "ANTHROPIC_API_KEY" in scant(*words, status=125).stderr

    shown = scant(*words, "--", "-p", "task", env={"ANTHROPIC_API_KEY": SECRET}).stdout
    assert shown.startswith("--dangerously-skip-permissions -p task\ngit version")
    assert "\nbash\nmy settings\n" in shown and "hasCompletedOnboarding" in shown
    assert "ANTHROPIC_API_KEY=" in shown and SECRET not in shown
    assert f'"{scant.workspace}": {{"hasTrust' in shown
    assert "--continue RUN" in scant(*words, "--", "--continue", status=125).stderr
    plan = scant.log()[0]["plan"]
    assert plan["limits"]["timeout_seconds"] == 540
    assert [door["preset"] for door in plan["doors"]] == ["anthropic"]


@pytest.mark.once
def test_an_unattended_run_leaves_its_result_and_output_and_then_calls_the_hook(scant):
    result, seen = scant.root / "result.json", scant.root / "seen"
    hook = f"(pwd; echo $SCANT_RUN $SCANT_STATUS $SCANT_STOP; cat {result}) >{seen}; exit 9"
    done = scant.sh("echo out; echo err >&2; touch new; exit 3", "--result", result,
                    "--keep-output", "--on-exit", hook, status=3)
    assert done.stdout == "out\n" and "--on-exit command ended with status 9" in done.stderr
    outcome = json.loads(result.read_text())
    assert seen.read_text() == f"/\n{outcome['id']} 3 exit\n{result.read_text()}"
    assert outcome["state"] == "ended" and "new" in json.dumps(outcome["changes"])
    assert outcome["log"]["hash"] in scant("verify").stdout
    kept = {name: (Path(file["path"]).read_text(), file["bytes"], file["cut"])
            for name, file in outcome["output"].items()}
    assert kept == {"stdout": ("out\n", 4, False), "stderr": ("err\n", 4, False)}

    os.unlink(seen)
    scant.run("--result", result, "--on-exit", hook, "--cpus", "0", "true", status=125)
    assert json.loads(result.read_text())["state"] == "refused" and not seen.exists()
    assert "--result" in scant.run("--result", "/nosuch/x", "true", status=125).stderr
    assert len(scant.records()) == 1


@pytest.mark.slow
@pytest.mark.once
def test_kept_output_is_capped_and_the_stream_is_not(scant):
    most = 256 << 20
    process = scant.spawn("run", *scant.needs("--keep-output", "head", "-c", most + 1, "/dev/zero"))
    assert sum(map(len, iter(lambda: process.stdout.read(1 << 20), b""))) == most + 1
    assert process.wait(PATIENCE) == 0 and b"only the start" in process.stderr.read()
    kept = scant.records()[0]["output"]["stdout"]
    assert (kept["bytes"], kept["cut"], os.path.getsize(kept["path"])) == (most, True, most)
