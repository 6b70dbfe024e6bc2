"""Runs the manual's examples: `python` blocks, and `keras-pscaps` lines in `sh` blocks.

A `console` block must open by saying what it needs. It is run only if that is the user's photos.
"""

import doctest
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapes
from helpers import ROOT, save_image

import keras_pscaps as kp
from keras_pscaps.training import engines
from keras_pscaps.training.detector import made_scores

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


@pytest.fixture
def own_photos(monkeypatch, no_reports):
    """Files of the names that the guide uses, and runs that are whole but for their steps."""
    resolved = kp.TrainConfig.resolved

    def small(config):
        network = {} if config.from_model else {"backbone": "paper", "depth": 1}
        return resolved(replace(config, epochs=1, **network))

    monkeypatch.setattr(kp.TrainConfig, "resolved", small)
    monkeypatch.setattr(engines.FitEngine, "run_epoch", lambda *_: {"loss": 1.0})
    monkeypatch.setattr(made_scores, "_SCENES", 1)
    shapes.save_class_folders(Path("parts"), count=9)
    Path("more").mkdir()
    Path("parts/triangle").rename("more/triangle")
    shapes.draw(shapes.crowd(0))[0].save("tray.jpg")


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["$ keras-pscaps ", ">>> "], ids=["commands", "python"])
def test_the_detectors_steps_in_the_readme_and_the_guide(prompt, own_photos, cli):
    def steps(page):
        own = [code for _, code in blocks_of(page) if code.startswith("# Needs your own photos")]
        return [x.removeprefix(prompt) for x in "".join(own).splitlines() if x.startswith(prompt)]

    guide, namespace = steps(ROOT / "docs/photos.md"), {}
    assert set() < set(steps(ROOT / "README.md")) <= set(guide)
    for line in guide:
        if prompt == ">>> ":
            exec(line, namespace)
        else:
            status, _, messages = cli(*shlex.split(line))
            assert status == 0, messages
    assert kp.Detector("run2").info["class_names"] == ["disc", "square", "triangle"]
    assert Path("tray.png").exists() or any(Path("pictures").iterdir())


def test_the_examples_in_docstrings():
    modules = [module for name, module in sys.modules.items() if name.startswith("keras_pscaps.")]
    with_examples = [m for m in modules if m.__file__ and ">>> " in Path(m.__file__).read_text()]
    outcomes = [doctest.testmod(module, extraglobs={"np": np}) for module in with_examples]
    assert outcomes and all(one.attempted and not one.failed for one in outcomes)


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
