"""The threat model's evidence must not go missing when a test is renamed or removed."""
import re

import pytest

from harness import TOP


@pytest.mark.once
def test_each_promise_names_tests_that_exist():
    promises = (TOP / "docs/security.md").read_text().split("\n## ")[1]
    rows = re.findall(r"^\| (?!what holds).* \| (.*) \|$", promises, re.M)
    sources = "".join(path.read_text() for path in TOP.glob("tests/**/test_*")
                      if path.suffix in (".c", ".py"))
    defined = set(re.findall(r"(?:^def |TEST\(|cmocka_unit_test\w*\()(\w+)", sources, re.M))
    assert len(rows) > 6
    for row in rows:
        named = set(re.findall(r"`(\w+)`", row))
        assert named and named <= defined, row
