"""The whole networks of other authors."""

import math

import numpy as np
import pytest
from helpers import assert_close, scores_of, shapes_data

import keras_pscaps as kp
from keras_pscaps.serving.formats import litert


@pytest.mark.parametrize(
    ("head", "shape", "classes", "count"),
    [
        ("sabour", (28, 28, 1), 10, 6_804_224),
        ("efficient", (28, 28, 1), 10, 161_824),
        ("em", (32, 32, 2), 5, 68_618),
    ],
)
def test_published_sizes(head, shape, classes, count):
    model = kp.build_model(head, num_classes=classes, input_shape=shape)
    assert sum(math.prod(weight.shape) for weight in model.trainable_weights) == count
    with pytest.raises(kp.InputError, match="fixed input size"):
        kp.evaluate(model, np.zeros((2, *shape)), [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"routing": "dynamic"}, "has EM routing"),
        ({"decoder": True}, "takes no decoder"),
        ({"depth": 1}, "has no backbone"),
        ({"input_shape": (16, 16, 1)}, "at least 17 pixels"),
    ],
)
def test_what_em_cannot_take(options, message):
    with pytest.raises(kp.InputError, match=message):
        kp.build_model("em", "mnist", **options)


@pytest.mark.parametrize(("recipe", "added"), [("tuned", [4, 4, 0]), ("paper", [0, 0, 0])])
def test_only_the_tuned_recipe_softens_em_routing(recipe, added):
    model = kp.build_model("em", "mnist", recipe=recipe)
    assert [layer.added_variance for layer in model.layers[-4:-1]] == added
    if recipe == "tuned":
        with_kernels = [layer.name for layer in model.layers if hasattr(layer, "kernel")]
        assert model.optimizer.muon_layers == with_kernels


@pytest.mark.slow
def test_they_work_in_compare_and_export():
    images, labels = shapes_data(60, side=17)
    np.savez("bars.npz", images=images, labels=labels)
    config = kp.TrainConfig("bars.npz", epochs=1, batch_size=4, iterations=1, validation_split=0)
    table = kp.compare(config, "both", ["efficient", "em"], overlap=True, affine=True, attack=True)[
        "table"
    ]
    assert table["efficient"]["sa"]["mean"] > 0.9
    assert {"overlap", "affine", "fgsm", "iterated_transferred"} < table["em"].keys()
    for head in table:
        model = kp.load_model(f"both/{head}_seed0")
        kp.export(model, f"{head}.onnx", "onnx", data=(images, labels))
        served = litert.load(kp.export(model, f"{head}.tflite", "litert"))
        assert_close(
            served(images[:3].astype("float32"))["scores"], scores_of(model, images[:3]), 1e-4
        )
