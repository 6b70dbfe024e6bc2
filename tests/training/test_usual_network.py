"""Which network and plan a detector from class folders gets when the user names none."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.training.detector.choosing import detection_task
from keras_pscaps.training.run_folder import RunFolder


def task_for(names, **options):
    rng = np.random.default_rng(0)
    for name in names:
        Path("parts", name).mkdir(parents=True)
        Image.fromarray(rng.integers(256, size=(96, 96, 3), dtype="uint8")).save(
            f"parts/{name}/1.png"
        )
    config = kp.TrainConfig("parts", task="detect", validation_split=0, **options)
    return detection_task(config.resolved(), RunFolder("run"), None, print, False)


@pytest.mark.parametrize(
    ("names", "size", "backbone"),
    [
        (["a", "b", "c", "d", "_not"], "standard", "mobilenet_twin"),
        (["a", "b", "c", "d", "e"], "standard", "mobilenet"),
        (["a", "b"], "small", "mobilenet"),
    ],
)
def test_only_a_few_classes_at_the_standard_size_get_the_twin(names, size, backbone):
    assert task_for(names, size=size).usual_network() == ("votes", backbone)


def test_a_small_run_narrows_its_scenes_and_keeps_its_objects_at_full_size():
    model = task_for(["a", "b"], size="small", backbone_weights="random").first_model()
    plan = kp.model_info(model)["plan"]
    assert (plan["object_size"], plan["tile"], plan["scenes"]) == (64, 160, 2500)
