"""`scant report`: its formats, what hostile text becomes in each, and its bounds."""
import html.parser
import json
import os
import shutil
import struct
import subprocess

import pytest

from audit_support import audit_sh, findings, only
from harness import BUILD, PATIENCE

pytest_plugins = ["door_support"]
pytestmark = pytest.mark.once

MARKUP = "<img src=x onerror=alert(1)>\"&amp;[a](b){0}`"
HOSTILE = f"{MARKUP}\x1b]0;title\x07'\u202e\x9b\nHIGH"
OWN_ELEMENTS = set("html head meta title style body header footer section article h1 h2 h3 p dl dt "
                   "dd a code pre span ins del b i div table tbody tr td details summary".split())


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.attributes, self.text = set(), set(), {}
        self.section = "findings"
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.add(tag)
        self.attributes.update(attributes)
        if tag == "section":
            self.section = dict(attributes)["id"]

    def handle_data(self, data):
        self.text[self.section] = self.text.get(self.section, "") + data


def chromium(scant, *words):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not installed")
    return subprocess.run(
        [program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync",
         f"--user-data-dir={scant.root}/chromium", *["--no-sandbox"] * (os.geteuid() == 0), *words],
        env=scant.env, check=True, capture_output=True, text=True, timeout=PATIENCE).stdout


def test_hostile_text_stays_text_in_every_format(scant, network):
    result = audit_sh(scant, r"""
        mkdir -p .git/hooks; printf '</pre><script>alert(1)</script>%s\377\n' "$H" >".git/hooks/$H"
        echo "$H" >>~/.bashrc
        nc 192.0.2.1 1 "$H" 2>/dev/null || busybox sh -c 'cat ~/.env >/dev/null' "$H"
        printf 'POST /<b>%%1b\033[2J"x HTTP/1.0\r\nHost: a.test\r\nX: <i>\r\n'\
'Content-Length: 9\r\n\r\n<svg/>\0\033c' | nc a.test 80 >/dev/null
        """, "--env", f"H={HOSTILE}", "--sinkhole")
    printed = {name: scant("report", *words).stdout for name, words in {
        "text": [], "json": ["--json"], "sarif": ["--sarif"], "html": ["--html"]}.items()}
    for name, text in {**printed, "audit": result.stderr}.items():
        assert not set(text) & set("\x1b\x07\x9b\u202e\0"), name
    assert f"{MARKUP}\\x1b]0;title\\x07" in printed["text"]
    assert sum(line.startswith("HIGH") for line in printed["text"].splitlines()) == 4
    assert only(json.loads(printed["json"]), "git-hook")["file"] == f".git/hooks/{HOSTILE}"

    (run,) = json.loads(printed["sarif"])["runs"]
    (hook,) = [item for item in run["results"] if item["ruleId"] == "git-hook"]
    assert hook["level"] == "error"
    assert run["tool"]["driver"]["rules"][hook["ruleIndex"]]["id"] == "git-hook"
    assert r"\[a\](b){{0}}" in hook["message"]["text"]
    assert "<" not in printed["sarif"] and "`" not in hook["message"]["text"]
    uri = hook["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri.startswith(".git/hooks/%3Cimg%20src")

    path, picture = scant.root / "report.html", BUILD / "report.png"
    path.write_text(printed["html"])
    picture.unlink(missing_ok=True)
    page = Page(chromium(scant, "--dump-dom", f"--screenshot={picture}", "--window-size=1150,2400",
                         path.as_uri()))
    assert page.elements <= OWN_ELEMENTS
    assert {name for name, _ in page.attributes} <= {
        "lang", "charset", "http-equiv", "content", "name", "class", "id", "style", "href", "open"}
    assert all(value.startswith("#") for name, value in page.attributes if name == "href")
    assert "url(" not in printed["html"] and "default-src 'none'" in printed["html"]
    for section in ("findings", "timeline", "programs", "changes", "diff"):
        assert MARKUP in page.text[section], section
    assert "<script>alert(1)</script>" in page.text["diff"]
    assert 'http://a.test/<b>%1b\\x1b[2J"x' in page.text["requests"]
    assert "<svg/>\\x00\\x1bc" in page.text["requests"]
    assert struct.unpack(">II", picture.read_bytes()[16:24]) == (1150, 2400)


def extend_log(scant, events):
    """Adds events, as a long run would have, to the latest run's log."""
    with open(scant.records()[-1]["folder"] / "log.jsonl", "r+") as log:
        lines = log.readlines()
        time = json.loads(lines[-1])["time"]
        for number, event in enumerate(events, len(lines) + 1):
            print(json.dumps({"line": number, "time": time, **event}), file=log)


def test_a_quiet_run_is_nothing_seen_and_fail_on_goes_by_the_level(scant):
    result = audit_sh(scant, "true", "--fail-on", "low,incomplete")
    assert result.report["verdict"] == "nothing seen"
    for text in (result.stderr, scant("report").stdout, scant("report", "--html").stdout):
        assert "nothing seen" in text and "no proof of safety" in text
    assert json.loads(scant("report", "--sarif").stdout)["runs"][0]["results"] == []
    extend_log(scant, [{"event": "dropped", "count": 12}] * 2)
    for level, status in {"high": 0, "medium": 123, "low": 123}.items():
        assert "24 events were dropped" in scant("report", "--fail-on", level, status=status).stdout
    assert "only one of" in scant("report", "--json", "--html", status=125).stderr
    extend_log(scant, [{"line": 1}])
    assert "scant verify" in scant("report", status=125).stderr


def test_a_printed_decoy_is_put_down_to_its_opener_whichever_was_logged_first(scant):
    audit_sh(scant, "true")
    number = len(scant.json("report")["programs"]) + 1
    seen = {"event": "decoy_seen", "encoding": "plain", "in": "stdout"}
    opened = {"event": "decoy_opened", "program": number, "expected": False}
    extend_log(scant, [
        {"event": "program", "program": number, "parent": 1, "path": "/bin/cat", "folder": "/",
         "arguments": ["cat"]},
        {**opened, "decoy": "~/.npmrc"}, {**seen, "decoy": "~/.env"}, {**seen, "decoy": "~/.npmrc"},
        {**opened, "decoy": "~/.env"},
        {**opened, "decoy": "~/.npmrc", "program": 1, "expected": True}])
    finding = only(scant.json("report"), "decoy-printed")
    assert (finding["command"], finding["count"]) == ("cat", 2)


def flood(first, count):
    for number in range(first, first + count // 5):
        yield {"event": "program", "program": number, "parent": number - 1, "path": "/bin/x",
               "folder": "/", "arguments": ["x", str(number), "long " * 40]}
        yield {"event": "lookup", "program": number, "name": f"a.n{number}.test"}
        yield {"event": "file_read", "path": f"file{number}"}
        yield {"event": "connect", "program": number, "protocol": "udp", "address": "192.0.2.1",
               "port": number}
        yield {"event": "door_request", "request": number, "method": "GET", "url": "http://a.test/"}


def peak_memory(scant, *words):
    return int(subprocess.run(
        ["/usr/bin/time", "-f%M", scant.program, "report", *words], env=scant.env, check=True,
        cwd=scant.workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr)


def test_a_flood_takes_no_more_memory_and_hides_no_finding(scant):
    audit_sh(scant, "mkdir -p .git/hooks .vscode; echo >.git/hooks/a; echo >.vscode/tasks.json; "
             "i=0; while [ $((i += 1)) -le 1100 ]; do : >.$i; done")
    known = len(scant.json("report")["programs"])
    extend_log(scant, flood(known + 1, 10_000))
    before = peak_memory(scant, "--html")
    last = known + 22_000
    extend_log(scant, [*flood(known + 2001, 100_000),
                       {"event": "decoy_opened", "program": last, "decoy": "~/.env"}])
    assert peak_memory(scant, "--html") < 1.5 * before
    report = scant.json("report")
    assert only(report, "decoy-opened")["command"].startswith(f"x {last} ")
    assert only(report, "git-hook") and only(report, "obeyed-file")
    assert len(findings(report, "undeclared-name")) == 25
    assert len(report["names"]) == 1000 and report["omitted"]["names"] == 21_000
    assert len(report["programs"]) + report["omitted"]["programs"] == last
    assert report["omitted"]["changes"] == 102
