"""Runs the manual's examples: `python` blocks, and `keras-pscaps` lines in `sh` blocks.

A `console` block is not run, and must open by saying what it needs.
"""

import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, save_image

import keras_pscaps as kp

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *ROOT.glob("keras_pscaps/**/*.md")]


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def is_run(page):
    return any(language in ("sh", "python") for language, _ in blocks_of(page))


def shallow_model(build_model, head, *arguments, **options):
    """Tracing the full depth would be most of this test's time."""
    if head not in ("sabour", "efficient", "em") and not {"backbone", "weights"} & options.keys():
        options["depth"] = 1
    return build_model(head, *arguments, **options)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(filter(is_run, PAGES)), ids=lambda page: page.stem)
def test_examples(page, cli, folders, digits, monkeypatch):
    monkeypatch.setattr(kp, "build_model", partial(shallow_model, kp.build_model))
    images, labels = digits
    save_image(Path("scene.png"), np.hstack([images[labels == digit][0] for digit in (3, 8)]))
    namespace = {}
    for language, code in blocks_of(page):
        if language == "python":
            exec(code, namespace)
        for line in code.splitlines() if language == "sh" else []:
            program, *arguments = shlex.split(line)
            if arguments[0] in ("train", "compare") and not {"--from", "--resume"} & {*arguments}:
                arguments += ["--depth", 1]
            status, _, messages = cli(*arguments)
            assert (program, status) == ("keras-pscaps", 0), messages


def test_a_block_that_is_not_run_says_what_it_needs():
    for page in PAGES:
        for language, code in blocks_of(page):
            is_marked = language == "console" and code.startswith("# Needs ")
            assert is_marked or language in ("sh", "python", "text"), f"{page}: {code}"


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page}: {anchor}"
