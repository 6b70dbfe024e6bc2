"""From a recipe to a compiled model."""

import keras

from keras_pscaps.backends import BACKEND, has_gpu
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.metrics import Accuracy
from keras_pscaps.models.heads import HEADS
from keras_pscaps.models.info import ModelInfo, model_info
from keras_pscaps.optimizers import ConvMuon, CosineThenSteady
from keras_pscaps.recipes import Recipe

# A step of this small network is shorter than Python's overhead for launching it on a GPU.
_GPU_STEPS_PER_EXECUTION = 32


def compile_model(
    model: keras.Model,
    recipe: Recipe,
    total_steps: int | None = None,
    learning_rate: float | None = None,
    jit_compile: bool | str = "auto",
    steps_per_execution: int | None = None,
    loss: keras.losses.Loss | None = None,
) -> None:
    """Compiles with the head's own loss and accuracy, or else with `loss` alone."""
    if steps_per_execution is not None:
        check_count("steps_per_execution", steps_per_execution)
    info = model_info(model)
    optimizer = _optimizer(recipe, info, total_steps, learning_rate)
    if model.dtype_policy.name == "mixed_float16":
        # Keras would add this itself, but then not know to when it opens the saved model.
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    if jit_compile == "auto" and BACKEND == "tensorflow" and not has_gpu():
        jit_compile = False  # Keras would count a GPU that the user has hidden
    model.compile(
        optimizer=optimizer,
        loss=loss or HEADS[info["head"]].loss(recipe),
        metrics=None if loss else [Accuracy()],
        jit_compile=jit_compile,
        steps_per_execution=steps_per_execution or 1,
    )


def build_metrics(model: keras.Model) -> None:
    """For integer labels. TensorFlow traces a step three times if that step makes variables."""
    if len(shape := model.outputs[0].shape) == 2:
        model.compute_metrics(None, keras.ops.zeros((1,), "int32"), keras.ops.zeros((1, shape[1])))
        model.reset_metrics()


def fit_to_machine(model: keras.Model, xla: bool | None, one_device: bool) -> None:
    """Sets how a compiled model runs here, whatever machine it was compiled or saved on.

    This is for epochs that end with their data: Keras rounds `steps_per_epoch` up to whole calls.
    """
    # Under PyTorch, Keras has neither XLA nor several steps in a call.
    gpu = has_gpu() and BACKEND != "torch"
    model.steps_per_execution = _GPU_STEPS_PER_EXECUTION if gpu and one_device else 1
    # JAX has only XLA, and Keras does not compile a distributed step with it.
    by_default = BACKEND == "jax" or (gpu and one_device)
    model.jit_compile = by_default if xla is None else xla
    model.train_function = None


def _optimizer(
    recipe: Recipe, info: ModelInfo, total_steps: int | None, learning_rate: float | None
) -> keras.optimizers.Optimizer:
    check_choice("optimizer", recipe.optimizer, ("adam", "muon"))
    if learning_rate is not None and not learning_rate > 0:
        raise InputError(f"`learning_rate` must be above zero. Received: {learning_rate!r}")
    head, routing = info["head"], info["routing"]
    rate = learning_rate or recipe.learning_rate * recipe.head_rate(head, routing)
    if total_steps is not None:
        check_count("total_steps", total_steps)
    if total_steps is not None and recipe.peak_learning_rate is not None:
        peak = learning_rate or recipe.peak_learning_rate * recipe.head_rate(head, routing)
        warmup_steps = max(1, round(recipe.warmup * total_steps))
        rate = CosineThenSteady(
            peak / 25,
            decay_steps=max(1, int(total_steps) - warmup_steps),
            warmup_target=peak,
            warmup_steps=warmup_steps,
            steady_rate=peak * recipe.learning_rate / recipe.peak_learning_rate,
        )
    if recipe.optimizer == "adam":
        return keras.optimizers.Adam(rate, epsilon=1e-8)
    kernel_rates = dict.fromkeys(info["pretrained_layers"], recipe.pretrained_rate)
    kernel_rates[HEADS[head].first_layer] = recipe.head_scale(head, routing)
    return ConvMuon(
        rate,
        recipe.weight_decay,
        kernel_rates=kernel_rates,
        muon_layers=[*HEADS[head].muon_layers, *info["muon_layers"]],
    )
