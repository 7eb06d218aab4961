"""The manual's samples run, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from foothill._cli import main
from foothill.suite import arguments

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
GUIDES = ["getting-started", "ci", "porting", "pytorch-tests", "saving-memory"]


def samples(page):
    return re.findall(r"(?<!<!-- not run -->\n)```python\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `foothill` command in a block of shell, or in a cell of a table."""
    text = page.read_text().replace("\\\n", "")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    lines += re.findall(r"\| `(foothill run --[^`]*)` \|", text)
    found = (re.match(r"(?:\w+=\S+ )*foothill (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: page.name)
def test_samples_run(page, command, tmp_path):
    source = "\n".join(samples(page))
    tests = re.findall(r"^def (test_\w+)\(\)", source, re.MULTILINE)
    script = tmp_path / "samples.py"
    script.write_text("\n".join([source, *(f"{test}()" for test in tests)]))
    run = [sys.executable, "-m", "foothill", "run", "--devices", "2", "--"]
    assert "Traceback" not in command(*run, sys.executable, script, cwd=tmp_path).stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_have_real_flags(page):
    for words in commands(page):
        if words[0] == "suite":
            assert arguments.parser().parse_args(words[1:]).command == words[1]
        else:
            assert main._parser().parse_args(words).action == words[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_opens_with_a_sentence(page):
    assert re.match(r"# .*\n\n[^#|<\-]", prose(page))


def test_the_chinese_page_has_the_commands_of_the_readme():
    assert commands(ROOT / "README.zh.md") == commands(ROOT / "README.md")


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_can_be_followed(name, command, plain_environment, tmp_path):
    """Saves its files and runs its commands. A block right after a command is what that prints."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {"PATH": f"{Path(sys.executable).parent}:{plain_environment['PATH']}"}
    text = (ROOT / "docs" / f"{name}.md").read_text()
    printed = None
    for before, language, block in re.findall(r"(.*?)```(\w*)\n(.*?)```", text, re.DOTALL):
        if file := re.search(r"Save this as `(.*?)`", before):
            (tmp_path / file[1]).parent.mkdir(exist_ok=True)
            (tmp_path / file[1]).write_text(block)
        elif language == "sh" and not before.endswith("<!-- not run -->\n"):
            printed = command("sh", "-ec", block, cwd=tmp_path, env=env).stdout
        elif not language and not before.strip():
            assert printed == block
    assert printed is not None
