"""The docs' `bash` blocks run as typed. `console` blocks need a network or real data, so they are only parsed."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from dqbench.cli import app

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    [
        ROOT / "README.md",
        *(p for f in ("docs", "adapters", "attacks", "reference_models") for p in (ROOT / f).glob("*.md")),
    ]
)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@every_page
def test_commands_work_and_links_lead_somewhere(page):
    for folder in ("adapters", "attacks", "reference_models"):
        Path(folder).symlink_to(ROOT / folder)
    for block in blocks(page, "python"):
        Path("mine.py").write_text(block)
        runpy.run_path("mine.py")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks(page, "bash"))
    done = subprocess.run(["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in "".join(blocks(page, "console")).replace("\\\n", "").splitlines():
        _, program, *words = shlex.split(line, comments=True)
        if program == "dqbench":
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_results_pages_are_current(shared):
    for path, text in runpy.run_path(str(ROOT / "reference_models/results.py"))["pages"]():
        assert path.read_text(encoding="utf-8") == text, "Run: python reference_models/results.py"


def test_the_architecture_page_names_the_folders():
    folders = {path.parent.name for path in ROOT.glob("dqbench/*/__init__.py")}
    assert set(re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)) == folders
