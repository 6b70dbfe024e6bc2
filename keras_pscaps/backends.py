"""The few things that `keras.ops` cannot do alike on TensorFlow, JAX and PyTorch."""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import keras

from keras_pscaps.errors import InputError

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]

BACKEND: str = keras.backend.backend()
_MOST_ROWS_UNROLLED = 16
_GPU_REMEDIES = {
    "tensorflow": "Install them with `pip install 'tensorflow[and-cuda]'`.",
    "jax": "Install them with `pip install 'jax[cuda12]'`.",
    "torch": "Install a build of PyTorch for CUDA.",
}

# Registered names are part of the `.keras` format: never change the package or a class name.
serializable = keras.saving.register_keras_serializable(package="keras_pscaps")


class NeedsTensorFlowError(ImportError):
    """The feature cannot work without TensorFlow."""


def check_channels_last() -> None:
    if keras.config.image_data_format() != "channels_last":
        raise InputError(
            "Keras is set to channels_first, and these models take images with their channels "
            'last. Set "image_data_format" to "channels_last" in keras.json, or call '
            '`keras.config.set_image_data_format("channels_last")` first.'
        )


def import_tensorflow(feature: str) -> Any:
    try:
        import tensorflow
    except ImportError as error:
        raise NeedsTensorFlowError(
            f"{feature} needs TensorFlow, which cannot be imported. Run `pip install tensorflow`, "
            "or work on NumPy arrays from `data.arrays(split)`."
        ) from error
    return tensorflow


def let_idle_threads_sleep() -> None:
    """TensorFlow's threads spin between ops. This has no effect once it has run its first op."""
    if BACKEND == "tensorflow" and not has_gpu():
        from tensorflow.core.protobuf.config_pb2 import ConfigProto
        from tensorflow.python.eager.context import context

        # TensorFlow 2 has no public way to this option.
        config = context()._config = context()._config or ConfigProto()
        config.experimental.disable_thread_spinning = True


def require_tensorflow_backend(feature: str) -> Any:
    if BACKEND != "tensorflow":
        raise NeedsTensorFlowError(
            f"{feature} needs the TensorFlow backend, and Keras is on {BACKEND!r}. Save the model "
            "as a .keras file and load it with KERAS_BACKEND=tensorflow."
        )
    return import_tensorflow(feature)


def has_gpu() -> bool:
    """Whether Keras computes on one, which it does not if the user has hidden it."""
    if BACKEND == "tensorflow":
        return bool(import_tensorflow("This backend").config.get_visible_devices("GPU"))
    if BACKEND == "jax":
        import jax

        return jax.default_backend() == "gpu"
    return keras.ops.zeros(()).device.type != "cpu"


def device_line() -> str:
    """What a run says of the device that it trains on."""
    line = f"Training on {'a GPU' if has_gpu() else 'the CPU'}, with {BACKEND}."
    if has_gpu() or _is_gpu_hidden() or not _has_nvidia_gpu():
        return line
    return (
        f"{line} This machine has an NVIDIA GPU, but {BACKEND} lacks the CUDA libraries to use it. "
        f"{_GPU_REMEDIES[BACKEND]}"
    )


def _is_gpu_hidden() -> bool:
    if BACKEND == "tensorflow" and import_tensorflow(BACKEND).config.list_physical_devices("GPU"):
        return True
    forced = {os.environ.get(name) for name in ("JAX_PLATFORMS", "KERAS_TORCH_DEVICE")}
    return "cpu" in forced or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _has_nvidia_gpu() -> bool:
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return b"GPU" in listed.stdout


def compile_inference(function: Callable[..., Any], model: keras.Model) -> Callable[..., Any]:
    """Speeds up a function of tensors that reads `model`'s weights as they are at each call."""
    if BACKEND == "tensorflow":
        import tensorflow as tf

        # TensorFlow counts traces by code object, and would warn of many short-lived functions.
        return tf.function(partial(function), reduce_retracing=True, autograph=False)
    if BACKEND == "jax":
        import jax

        @jax.jit
        def with_weights(values: list[Tensor], *inputs: Tensor) -> Any:
            with keras.StatelessScope(list(zip(model.variables, values, strict=True))):
                return function(*inputs)

        return lambda *inputs: with_weights([v.value for v in model.variables], *inputs)
    import torch

    return torch.no_grad()(function)


def with_constant_weights(function: Callable[..., Any], model: keras.Model) -> Callable[..., Any]:
    """Makes a function see `model`'s present weights as constants, once it is traced.

    Runtimes then lay the kernels out once. And given one image and a kernel that is a variable,
    oneDNN falls back on its reference convolution, which is many times slower.
    """
    values = [(variable, variable.numpy()) for variable in model.variables]

    def frozen(*inputs: Tensor) -> Any:
        with keras.StatelessScope([(v, keras.ops.convert_to_tensor(x)) for v, x in values]):
            return function(*inputs)

    return frozen


def map_rows(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Stacks `function(row)`. Many rows take turns, so that the graph and its memory stay small."""
    if rows.shape[0] <= _MOST_ROWS_UNROLLED:
        return keras.ops.stack([function(rows[index]) for index in range(rows.shape[0])])
    if BACKEND == "tensorflow":
        return import_tensorflow("This backend").map_fn(function, rows, parallel_iterations=1)
    return keras.ops.map(function, rows)


def pullback(
    function: Callable[[Tensor], Tensor], inputs: Tensor
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Returns `function(inputs)`, and a map from an output gradient to the input gradient."""
    if BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            outputs = function(inputs)
        return outputs, lambda upstream: tape.gradient(outputs, inputs, upstream)
    if BACKEND == "jax":
        import jax

        outputs, backward = jax.vjp(function, inputs)
        return outputs, lambda upstream: backward(upstream)[0]
    import torch

    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        outputs = function(inputs)
    return outputs.detach(), lambda upstream: torch.autograd.grad(
        outputs, inputs, upstream, retain_graph=True
    )[0]
