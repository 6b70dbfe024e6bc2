"""The public names load lazily, and the commands keep the flags in `released/flags.txt`."""

import subprocess
import sys

import pytest
from helpers import ROOT, command_parsers

import keras_pscaps as kp

REGISTERED = """
import keras
names = ("PSCapsule", "MarginLoss", "Top2Accuracy", "ConvMuon")
assert all(keras.saving.get_registered_object(f"keras_pscaps>{name}") for name in names)
"""
NO_FRAMEWORK = """
import sys, keras_pscaps.cli.main
assert not {"keras", "tensorflow"} & set(sys.modules)
"""


def test_every_public_name_loads():
    assert all(getattr(kp, name) for name in kp.__all__)


@pytest.mark.slow
@pytest.mark.parametrize(
    "first",
    [NO_FRAMEWORK, "import keras, keras_pscaps", "from keras_pscaps.routing import squash"],
    ids=["package first", "keras first", "a module that imports keras"],
)
def test_keras_knows_our_classes_in_any_order_of_import(first):
    subprocess.run([sys.executable, "-c", first + REGISTERED], check=True)


def test_every_released_command_and_flag():
    lines = (ROOT / "tests/released/flags.txt").read_text().splitlines()
    for command, *flags in map(str.split, lines):
        actions = command_parsers()[command]._actions
        assert set(flags) <= {flag for action in actions for flag in action.option_strings}
