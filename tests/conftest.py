import gc
import importlib
import os
import pkgutil

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# The tests run few steps, so compiling them fast matters more than running them fast.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Two test processes share two cores, so more threads for an op would only wait or spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import keras
import pytest
from helpers import make_class_folders
from hypothesis import settings

import keras_pscaps as kp

# Tracing makes millions of lasting objects, which the collector would scan often.
gc.set_threshold(100_000)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# The package imports lazily, and a module first imported under a test's patch would keep the patch.
# The other backends are tested without TensorFlow, which the serving modules need.
if keras.backend.backend() == "tensorflow":
    for module in pkgutil.walk_packages(kp.__path__, "keras_pscaps."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_PSCAPS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def sample():
    return kp.load_dataset("mnist_sample")


@pytest.fixture(scope="session")
def digits(sample):
    """A few hundred test digits of every class."""
    return sample.split("test").sample(300).arrays()


@pytest.fixture(scope="session")
def mnist_model():
    return kp.load_model("mnist")


@pytest.fixture
def no_reports(monkeypatch):
    """Drawing its report is a third of a tiny run's time. A module's shared runs still do."""
    for task in ("classifier.task.ClassificationTask", "detector.box_task.DetectionTask"):
        monkeypatch.setattr(f"keras_pscaps.training.{task}.write_report", lambda *_: None)


@pytest.fixture
def folders(tmp_path):
    return make_class_folders(tmp_path / "photos")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its exit status, output and messages."""
    from keras_pscaps.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no process is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path not in slow, item.path.parent.name != "training"))
    items.sort(key=lambda item: item.path.name != "test_backends.py")
