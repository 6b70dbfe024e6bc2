"""JAX and PyTorch, each in a process that cannot import TensorFlow."""

import importlib.metadata
import importlib.util
import os

import numpy as np
import pytest
from helpers import ROOT, assert_close, run_python, scores_of, shapes_data

import keras_pscaps as kp

pytestmark = pytest.mark.slow

WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None

import pathlib, numpy as np, pytest, shapes, keras_pscaps as kp
from keras_pscaps.training.run_folder import RunFolder
from helpers import keep_tensors_from_numpy, scores_of, shapes_data
keep_tensors_from_numpy()
assert pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]) == 0

images, labels = shapes_data(48)
np.savez("shapes.npz", images=images, labels=labels)
config = kp.TrainConfig("shapes.npz", epochs=4, batch_size=9, validation_split=0, depth=1)
assert kp.train(config, "run")["sa"] > 0.9
model = kp.build_model("gmp", num_classes=3, input_shape=(12, 12, 1), depth=1)
pairs = kp.make_scenes((images, labels), 3)
history = model.fit(images, labels, 8, 3, 0, [kp.Top2Evaluation(pairs)]).history
assert history["loss"][-1] < history["loss"][0]
assert history["ta"][-1] == kp.evaluate(model, images, labels)["ta"]
assert kp.Top2Accuracy()(pairs.labels, pairs.labels) == 1
model.save("gmp.keras")

config = shapes.quick_config(shapes.save_coco(pathlib.Path("boxes"), crowds=1), steps=4)
assert kp.train(config, "detector")["objects"] == 6
first, last = (row["loss"] for row in RunFolder("detector").read_history())
assert last < first
found = kp.detect(kp.load_model("mnist_any_angle"), np.load("seven.npy"))[0]
np.savez("found.npz", boxes=found.boxes, angles=found.angles)

models = {name: kp.load_model(name) for name in ("run", "gmp.keras", "mnist")}
np.savez("scores.npz", **{name: scores_of(m, images) for name, m in models.items()})
np.savez("maps.npz", **{name: kp.class_maps(m, images[:2]) for name, m in models.items()})

for needs_tensorflow in (lambda: kp.export(model, "served"), pairs.dataset):
    with pytest.raises(ImportError, match="needs (the )?TensorFlow"):
        needs_tensorflow()
"""


def environment_for(backend):
    if not importlib.util.find_spec(backend) and not os.environ.get("CI"):
        pytest.skip(f"{backend} is not installed")
    flags = os.environ["XLA_FLAGS"]
    # This halves the time that JAX compiles for. A later XLA has no such flag, and aborts on it.
    if backend == "jax" and importlib.metadata.version("jaxlib") == "0.10.2":
        flags += " --xla_cpu_use_fusion_emitters=false"
    return {"KERAS_BACKEND": backend, "XLA_FLAGS": flags}


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_parity_training_and_portable_files(backend, digits):
    environment = environment_for(backend)
    np.save("seven.npy", seven := np.rot90(digits[0][digits[1] == 7][0]))
    files = [
        "models/test_parity.py",
        "layers/test_contract.py",
        "layers/test_matrix_capsule.py::test_parity_with_gradients[3]",
    ]
    run_python(WITHOUT_TENSORFLOW, *(ROOT / "tests" / f for f in files), **environment)
    found = kp.detect(kp.load_model("mnist_any_angle"), seven)[0]
    for name, values in np.load("found.npz").items():
        assert_close(values, getattr(found, name), 0.1)
    images = shapes_data(48)[0]
    for name, scores in np.load("scores.npz").items():
        model = kp.load_model(name)
        assert_close(scores_of(model, images), scores, 1e-4)
        assert_close(kp.class_maps(model, images[:2]), np.load("maps.npz")[name], 1e-4)


def test_the_core_needs_only_keras_numpy_and_a_backend():
    code = """
import sys
for name in ("tensorflow", "PIL", "matplotlib", "tqdm", "requests", "jinja2", "filelock"):
    sys.modules[name] = None
import keras_pscaps as kp
print(kp.evaluate(kp.load_model("mnist"), kp.load_dataset("mnist_sample").split("test").sample(20)))
"""
    assert "'sa': 1.0" in run_python(code, **environment_for("jax"))
