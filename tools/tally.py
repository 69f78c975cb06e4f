"""Adds up the parts of tools/test from the folder of their results, and prints the closing line."""
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

Outcome = tuple[str, str]  # "passed", "failed" or "skipped", and what it was


def linters(log: Path) -> Iterator[Outcome]:
    words = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
    for verdict, name in re.findall(r"^(PASS|FAIL|SKIP) (.+)$", log.read_text(), re.MULTILINE):
        yield words[verdict], name


def unit_tests(log: Path) -> Iterator[Outcome]:
    """cmocka names each failure or skip twice: where it happens, and in its summary."""
    words = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    for line in log.read_text().splitlines():
        program = json.loads(line)
        found = re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] (\w+)$", program["stdout"], re.MULTILINE)
        for verdict, name in dict.fromkeys(found):
            yield words[verdict], f"{program['name']}: {name}"
        if not found or program["returncode"] != 0:
            yield "passed" if program["returncode"] == 0 else "failed", program["name"]


def end_to_end(report: Path) -> Iterator[Outcome]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{report.stem}: {case.get('name')}"
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skip is not None:
            yield "skipped", f"{name}: {skip.get('message')}"
        else:
            yield "passed", name


def host_build(status: Path) -> Outcome:
    """77 says that this machine cannot have that host."""
    code, log = int(status.read_text()), status.with_suffix(".log")
    if code == 77:
        return "skipped", f"{status.stem}: {log.read_text().splitlines()[-1]}"
    return ("failed", f"{status.stem}: see {log}") if code else ("passed", status.stem)


def outcomes(status: Path) -> list[Outcome]:
    """A part that failed, or gave no results, counts as a failure even if it names none."""
    if status.stem.endswith("-build") or int(status.read_text()) == 77:
        return [host_build(status)]
    read, suffix = {"lint": (linters, ".log"), "unit": (unit_tests, ".json"),
                    "sanitized": (unit_tests, ".json")}.get(status.stem, (end_to_end, ".xml"))
    source = status.with_suffix(suffix)
    found = list(read(source)) if source.exists() else []
    if not found or (int(status.read_text()) != 0 and "failed" not in dict(found)):
        found.append(("failed", f"{status.stem}: see {status.with_suffix('.log')}"))
    return found


def main() -> int:
    counts: Counter[str] = Counter()
    for status in sorted(Path(sys.argv[1]).glob("*.status")):
        for verdict, name in outcomes(status):
            counts[verdict] += 1
            if verdict != "passed":
                print(f"{verdict}: {name}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
