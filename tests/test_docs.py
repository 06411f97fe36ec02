"""Runs each page's `sh` and `python` blocks in order, in an empty folder.

A block that needs the network, a GPU, a server or minutes is marked `console` instead. A block
after a line that ends in `name`: is saved under that name. They are slow, so only .ci/run asks for
them, with `-m docs`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RELEASED = "0ee5ea8"
RUNNABLE = ("sh", "python")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def has_runnable_block(page):
    blocks = BLOCK.findall(page.read_text())
    return any(language in RUNNABLE and not name for name, language, _ in blocks)


def local_links(page):
    return re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text()))


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", list(filter(has_runnable_block, PAGES)), ids=lambda page: page.name
)
def test_the_blocks_run(page, tmp_path):
    run_blocks(page.read_text(), tmp_path)


@pytest.mark.docs
@pytest.mark.parametrize(
    "name", ["data", "logs", "models", "results", "serving", "training", "tuned"]
)
def test_the_released_manuals_blocks_still_run(name, tmp_path):
    command = ["git", "show", f"{RELEASED}:docs/{name}.md"]
    page = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if page.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASED}")
    assert any(language in RUNNABLE for _, language, _ in BLOCK.findall(page.stdout))
    run_blocks(page.stdout, tmp_path)


def run_blocks(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    for name, language, text in BLOCK.findall(page):
        if name:
            (tmp_path / name).write_text(text)
        elif language in RUNNABLE:
            program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            result = subprocess.run(
                [*program, text], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert result.returncode == 0, text + result.stderr[-3000:]


@pytest.mark.parametrize("page", list(filter(local_links, PAGES)), ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target in local_links(page):
        assert (page.parent / target).exists(), target
