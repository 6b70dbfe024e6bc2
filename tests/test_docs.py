"""Runs the manual's examples: `python` blocks, and `keras-pscaps` lines in `sh` blocks."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, full_backbone, save_image, shallow_backbone

import keras_pscaps as kp
from keras_pscaps.models import loading

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *ROOT.glob("keras_pscaps/**/*.md")]


@pytest.fixture
def _shallow_unless_pretrained(monkeypatch):
    monkeypatch.setattr(loading, "build_model", full_backbone()(loading.build_model))
    with shallow_backbone():
        yield


@pytest.mark.usefixtures("_shallow_unless_pretrained")
@pytest.mark.parametrize("page", ["data", "training", "serving", "api", "scenes", "detection"])
def test_examples(page, cli, folders, digits):
    images, labels = digits
    save_image(Path("scene.png"), np.hstack([images[labels == digit][0] for digit in (3, 8)]))
    text = (ROOT / f"docs/{page}.md").read_text()
    blocks, namespace = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line)
            status, _, messages = cli(*arguments)
            assert (program, status) == ("keras-pscaps", 0), messages


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    f"{page}: {anchor}"
                )


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in kp.__all__ if f"`{name}`" not in page] == []
