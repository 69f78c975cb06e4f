"""The threat model's evidence, and the manual's links, must not go missing in a renaming."""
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


@pytest.mark.once
def test_each_link_in_the_manual_leads_somewhere():
    for page in [TOP / "README.md", *TOP.glob("docs/*.md")]:
        for name, place in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if place else []
            assert not place or place in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                                          for heading in headings], (page, name, place)
