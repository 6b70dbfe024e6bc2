import importlib

import pytest

from keras_pscaps.moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_released_path_gives_the_moved_module(old, new):
    found = importlib.import_module(f"keras_pscaps.{old}")
    assert found is importlib.import_module(f"keras_pscaps.{new}")


def test_the_evaluation_module_keeps_its_names():
    from keras_pscaps.evaluation import evaluate, scenes_for

    assert evaluate.__module__ == scenes_for.__module__ == "keras_pscaps.evaluation.classification"
