"""JAX and PyTorch, each in a process that cannot import TensorFlow."""

import importlib.util
import os

import numpy as np
import pytest
from helpers import ROOT, assert_close, run_python, scores_of, shapes_data

import keras_pscaps as kp

WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None

import numpy as np, pytest, keras_pscaps as kp
from helpers import scores_of, shallow_backbone, shapes_data
assert pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]]) == 0

images, labels = shapes_data(48)
np.savez("shapes.npz", images=images, labels=labels)
config = kp.TrainConfig("shapes.npz", epochs=8, batch_size=9, validation_split=0)
with shallow_backbone():
    assert kp.train(config, "run")["sa"] > 0.9
    model = kp.build_model("gmp", num_classes=3, input_shape=(12, 12, 1))
pairs = kp.make_scenes((images, labels), 3)
history = model.fit(images, labels, 8, 3, 0, [kp.Top2Evaluation(pairs)]).history
assert history["loss"][-1] < history["loss"][0]
assert history["ta"][-1] == kp.evaluate(model, images, labels)["ta"]
assert kp.Top2Accuracy()(pairs.labels, pairs.labels) == 1
model.save("gmp.keras")

models = {name: kp.load_model(name) for name in ("run", "gmp.keras", "mnist")}
np.savez("scores.npz", **{name: scores_of(m, images) for name, m in models.items()})
np.savez("maps.npz", **{name: kp.class_maps(m, images[:2]) for name, m in models.items()})

for needs_tensorflow in (lambda: kp.export(model, "served"), pairs.dataset):
    with pytest.raises(ImportError, match="needs (the )?TensorFlow"):
        needs_tensorflow()
"""


def require(backend):
    if not importlib.util.find_spec(backend) and not os.environ.get("CI"):
        pytest.skip(f"{backend} is not installed")


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_parity_training_and_portable_files(backend):
    require(backend)
    run_python(WITHOUT_TENSORFLOW, ROOT / "tests/test_parity.py", KERAS_BACKEND=backend)
    images = shapes_data(48)[0]
    for name, scores in np.load("scores.npz").items():
        model = kp.load_model(name)
        assert_close(scores_of(model, images), scores, 1e-4)
        assert_close(kp.class_maps(model, images[:2]), np.load("maps.npz")[name], 1e-4)


def test_the_core_needs_only_keras_numpy_and_a_backend():
    require("jax")
    code = """
import sys
for name in ("tensorflow", "PIL", "matplotlib", "tqdm", "requests", "jinja2", "filelock"):
    sys.modules[name] = None
import keras_pscaps as kp
print(kp.evaluate(kp.load_model("mnist"), kp.load_dataset("mnist_sample").split("test").sample(20)))
"""
    assert "'sa': 1.0" in run_python(code, KERAS_BACKEND="jax")
