"""The docs' links lead somewhere, and their reference pages name all that the program has."""

import re

import pytest

from rig.paths import DEPLOY, ROOT
from rig.saltgate import Saltgate

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each relative link, as the file and the anchor that it names."""
    targets = [one.partition("#") for one in re.findall(r"]\((?!https?:)([^)\s]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def section(name, heading):
    return (ROOT / "docs" / name).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def options(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def commands():
    listed = Saltgate({}).run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {to for to, _ in links(readme)} == set()


def test_the_reference_has_each_command_with_its_own_options():
    assert "status" in commands()
    for command in commands():
        own = Saltgate({}).run(command, "--help").stdout.partition("Options:\n")[2].partition("\n\n")[0]
        flags = set(re.findall(r"^ {2,6}(?:-\w, )?(--[a-z-]+)", own, re.MULTILINE)) - {"--help"}
        text = section("commands.md", command)
        assert text, command
        assert flags - options(text) == set(), command


def test_the_reference_has_each_reason_under_its_action():
    declared = re.findall(r"reasons!\(\s*(\w+):([^)]+)\)", (ROOT / "src/model/decision.rs").read_text())
    assert declared
    for action, names in declared:
        reasons = {re.sub(r"\B[A-Z]", r"_\g<0>", name).lower() for name in re.findall(r"\w+", names)}
        first_cells = re.findall(r"^\| (.*?) \|", section("reasons.md", action.lower()), re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == reasons


def test_the_reference_has_each_option_of_the_set_up_script():
    usage = (DEPLOY / "setup-master.sh").read_text().partition("<<'USAGE'")[2].partition("\nUSAGE")[0]
    assert options(section("setup-master.md", "Options")) == options(usage)
