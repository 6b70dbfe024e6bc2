import io
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import (
    NETWORK,
    assert_close,
    noise,
    reference_model,
    run_python,
    save_image,
    scores_of,
)
from onnx import load_model
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.layers.pixel_range import given_as_levels
from keras_pscaps.serving import checking, endpoints
from keras_pscaps.serving.folding import fold_batch_norm
from keras_pscaps.serving.formats import onnx, saved_model

pytestmark = pytest.mark.slow

SERVE = """
import sys, numpy as np, tensorflow as tf
for head in sys.argv[1:]:
    serve = tf.saved_model.load(head).signatures["serving_default"]
    batches = np.load(f"{head}_in.npz").values()
    outputs = [next(iter(serve(images=tf.constant(x)).values())) for x in batches]
    np.savez(f"{head}_out.npz", *outputs)
assert "keras_pscaps" not in sys.modules
"""


def test_heads_serve_without_the_package(monkeypatch):
    # This test makes the comparison itself, in another process.
    monkeypatch.setattr(saved_model, "load", lambda _: None)
    monkeypatch.setattr(checking, "check_classifier", lambda *_: "")
    # It sends no file, and tracing the decoder for each model would be much of its time.
    monkeypatch.setattr(endpoints, "decode", lambda *_, **__: tf.zeros((28, 28, 1)))
    pairs = NETWORK["pairs"].astype("float32")
    any_size = [pairs, pairs[:1, :, :28], pairs[:3, :19, :45], np.tile(pairs[:2], (1, 2, 1, 1))]
    models = {head: reference_model(head, depth=1) for head in ("fc", "cnn")}
    models["sabour"] = kp.build_model("sabour", "mnist", decoder=True)
    for head, layer in (("sabour", "sabour_head"), ("fc", "fc_head")):
        kernel = models[head].get_layer(layer).kernel
        kernel.assign(8 * kernel)
    models["plain"] = reference_model("ps", depth=1)
    expected = {}
    for head, model in models.items():
        batches = [pairs[:1, :, :28], pairs[:, :, 28:]] if head == "sabour" else any_size
        np.savez(f"{head}_in.npz", *batches)
        expected[head] = [scores_of(model, x) for x in batches]
        if head == "plain":
            model.export(head, verbose=False)
        else:
            kp.export(model, head)
    run_python(SERVE, *models)
    for head, outputs in expected.items():
        assert max(scores.max() for scores in outputs) > 0.1, head
        for served, scores in zip(np.load(f"{head}_out.npz").values(), outputs, strict=True):
            assert_close(served, scores, 1e-4)
    explained = tf.saved_model.load("cnn").explain(pairs)
    assert_close(explained["class_maps"], kp.class_maps(models["cnn"], pairs), 1e-4)
    assert_close(explained["probam"], kp.grad_cam(models["cnn"], pairs), 1e-3)


@pytest.fixture(scope="module")
def served(mnist_model, tmp_path_factory):
    return tf.saved_model.load(str(kp.export(mnist_model, tmp_path_factory.mktemp("served"))))


def test_explain_endpoint(served, mnist_model, digits):
    pairs = kp.make_scenes(digits, 10).images[np.arange(3)].astype("float32")
    found = served.signatures["explain"](images=tf.constant(pairs))
    assert_close(found["scores"], mnist_model(pairs), 1e-4)
    assert_close(found["probam"], kp.probam(mnist_model, pairs), 1e-3)
    assert_close(found["class_maps"], kp.class_maps(mnist_model, pairs), 1e-4)


def test_batch_norm_is_folded_away(served):
    graph = served.serve.get_concrete_function().graph.as_graph_def()
    ops = {node.op for function in graph.library.function for node in function.node_def}
    ops |= {node.op for node in graph.node}
    assert "Conv2D" in ops
    assert not {op for op in ops if "BatchNorm" in op or op == "Rsqrt"}


def test_classify_bytes_holds_its_kernels_inside_its_loop(served):
    """oneDNN takes a kernel that is passed into a loop for a variable, and is then far slower."""
    library = served.classify_bytes.get_concrete_function().graph.as_graph_def().library
    passed_in = [
        node.input[1] in [argument.name for argument in function.signature.input_arg]
        for function in library.function
        for node in function.node_def
        if node.op == "Conv2D"
    ]
    assert set(passed_in) == {False}


def test_classify_bytes_agrees_with_predict(served, mnist_model, digits, tmp_path):
    pair = Image.fromarray(kp.make_scenes(digits, 10).images[np.arange(1)][0, ..., 0])
    transparent = pair.convert("RGBA")
    transparent.putpixel((0, 0), (0, 0, 0, 0))
    pictures = {
        "grey.png": pair,
        "alpha.png": transparent,
        "palette.gif": pair.convert("P"),
        "colour.bmp": pair.convert("RGB"),
        "large.jpg": pair.resize((200, 100)).convert("RGB"),
        "large.webp": pair.resize((112, 56)).convert("RGB"),
    }
    for name, picture in pictures.items():
        picture.save(name)
    encoded = tf.constant([Path(name).read_bytes() for name in pictures])
    found = served.signatures["classify_bytes"](encoded=encoded)
    expected = [list(p.scores.values()) for p in kp.predict_files(mnist_model, pictures)]
    assert_close(found["scores"][:4], np.array(expected[:4]), 1e-4)
    assert_close(found["scores"], np.array(expected), 0.03)
    assert found["class_names"].numpy().astype(str).tolist() == list("0123456789")


@pytest.mark.parametrize("head", ["ps", "fc", "gmp"])
def test_litert(head, mnist_model):
    model = mnist_model if head == "ps" else reference_model(head, depth=1)
    path = kp.export(model, "model.tflite", "litert", image_size=(28, 56))
    runner = Interpreter(str(path)).get_signature_runner()
    for batch, white in ((NETWORK["pairs"], 1), (NETWORK["pairs"][:1], 255)):
        assert_close(runner(images=batch.astype("float32") / white)["scores"], model(batch), 1e-4)


def test_export_never_replaces_other_files(mnist_model, tmp_path):
    precious = save_image(tmp_path / "photos/a.png", noise(4, 4, 3))
    for path, form in ((precious.parent, "saved_model"), (precious, "litert"), (precious, "onnx")):
        with pytest.raises(kp.InputError, match="Choose a new path"):
            kp.export(mnist_model, path, form)
    assert Image.open(io.BytesIO(precious.read_bytes())).size == (4, 4)


ONE_IMAGE = """
import ctypes, numpy as np, tensorflow as tf, keras_pscaps as kp
from keras_pscaps.inference import Runner
from PIL import Image
model = kp.build_model("ps", "mnist", depth=1)
image = np.eye(28, dtype="float32")[None, :, :, None] * 255
Image.new("L", (28, 28)).save("one.png")
tf.saved_model.load(str(kp.export(model, "served"))).serve(image)
kp.predict_files(model, "one.png")
kp.explain_files(model, "one.png", "pictures")
Runner(model, live=True)(image)
ctypes.CDLL(None).fflush(None)
print("PLAIN KERAS", flush=True)
model.predict_on_batch(image)
"""


def test_one_image_never_takes_onednns_reference_convolution():
    log = run_python(ONE_IMAGE, ONEDNN_VERBOSE="1", ONEDNN_MAX_CPU_ISA="AVX2")
    ours, plain = log.split("PLAIN KERAS")
    assert "convolution,ref:" not in ours
    if "convolution,ref:" not in plain:
        pytest.skip("this TensorFlow does not have the slow path")


def test_a_users_own_network_is_explained_and_exported():
    trunk = keras.Sequential([keras.layers.Conv2D(8, 3, 2), keras.layers.BatchNormalization()])
    head = [kp.PrimaryCapsReshape(4, gain=0.1), kp.PSCapsule(3, 4), kp.CapsuleLength()]
    model = keras.Sequential([keras.Input((None, None, 3)), trunk, *head])
    images = noise(2, 9, 15, 3).astype("float32")
    found = tf.saved_model.load(str(kp.export(model, "own"))).explain(images)
    assert_close(found["scores"], model(images), 1e-4)
    # This untrained map is nearly flat, so stretching it to 0..1 magnifies rounding.
    assert_close(found["probam"], kp.probam(model, images), 1e-2)


def test_a_classifier_in_onnx_takes_any_size_and_range(mnist_model, capsys, monkeypatch):
    check, is_rounding = checking.check_classifier, []

    def watched(*arguments):
        is_rounding.append(tf.config.experimental.tensor_float_32_execution_enabled())
        return check(*arguments)

    monkeypatch.setattr(checking, "check_classifier", watched)
    served = onnx.load(kp.export(mnist_model, "model.onnx", "onnx"))
    assert "Checked on 2 image(s)" in capsys.readouterr().err
    assert is_rounding == [False]
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    for batch, white in ((NETWORK["pairs"], 1), (NETWORK["singles"][:1], 255)):
        assert_close(served(batch.astype("float32") / white)["scores"], mnist_model(batch), 1e-4)
    with pytest.raises(kp.InputError, match="is a classifier"):
        kp.Detector("model.onnx")


def test_a_classifier_in_int8_says_what_that_costs(mnist_model, digits, capsys):
    path = kp.export(mnist_model, "model.tflite", "litert", data=digits, int8=True)
    assert abs(float(re.search(r"costs (\S+) points", capsys.readouterr().err)[1])) < 1.5
    assert path.stat().st_size < 2 * mnist_model.count_params()


@pytest.fixture
def mobile():
    """A small network of MobileNet's parts, and images for it."""
    layers, images = keras.layers, noise(8, 12, 12, 3).astype("float32")
    stack = [keras.Input((12, 12, 3)), kp.layers.PixelNormalization([0.5] * 3, [0.25] * 3)]
    for conv, activation in [
        (layers.Conv2D(8, 1), "relu"),
        (layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False), "hard_silu"),
        (layers.DepthwiseConv2D(3, 2), "relu6"),
        (layers.Conv2D(4, 1), "relu"),
    ]:
        stack += [conv, layers.BatchNormalization(momentum=0), layers.Activation(activation)]
    stack[-1].name = "features"
    features = keras.Sequential(stack).outputs[0]
    # As in a detector's head, numbers of any sign are joined to scores.
    joined = [layers.Conv2D(2, 1, activation=kind)(features) for kind in ("sigmoid", None)]
    model = keras.Model(stack[0], layers.GlobalMaxPooling2D()(-layers.Concatenate()(joined)))
    # One range for the whole kernel would round the small channels to zero.
    stack[5].kernel.assign(stack[5].kernel * np.geomspace(1, 300, 16).reshape(8, 2))
    model(images, training=True)
    return model, images


def test_onnx_gets_the_ops_that_its_runtime_is_fast_at(mobile):
    model, images = mobile
    with given_as_levels():  # as a detector's tiles are
        path = kp.export(model, "model.onnx", data=(images, np.arange(8) % 4))
    kinds = [node.op_type for node in load_model(path).graph.node]
    assert (kinds.count("HardSigmoid"), kinds.count("BatchNormalization")) == (1, 1)
    assert_close(onnx.load(path)(images)["scores"], model(images), 1e-4)


def test_depthwise_kernels_are_folded_and_run_in_int8(mobile):
    model, images = mobile
    folded = fold_batch_norm(model)
    assert not any(isinstance(x, keras.layers.BatchNormalization) for x in folded.layers)
    assert_close(folded(images), model(images), 1e-4)
    path = kp.export(model, "model.tflite", data=(images, np.arange(8) % 4), int8=True)
    interpreter = Interpreter(str(path))
    for white in (1, 255):
        scores = interpreter.get_signature_runner()(images=images / white)["scores"]
        assert_close(scores, model(images), 0.1)
    tensors = interpreter.get_tensor_details()
    ops = [op for op in interpreter._get_ops_details() if op["op_name"] == "DEPTHWISE_CONV_2D"]
    for pixels, kernel, _ in ([tensors[i] for i in op["inputs"]] for op in ops):
        assert pixels["dtype"] == kernel["dtype"] == np.int8
        assert len(kernel["quantization_parameters"]["scales"]) == 16
    assert len(ops) == 2
    assert "HARD_SWISH" not in [op["op_name"] for op in interpreter._get_ops_details()]


def test_int8_keeps_a_stems_narrow_channel_that_a_depthwise_kernel_magnifies():
    layers, images = keras.layers, noise(8, 2, 2, 1).astype("float32")
    stack = [layers.Conv2D(2, 1), layers.DepthwiseConv2D(1), *(layers.Conv2D(2, 1) for _ in "ab")]
    model = keras.Sequential([keras.Input((2, 2, 1)), *stack, layers.GlobalAveragePooling2D()])
    kernels = [1, 1e-3], [1 / 255, 1e3 / 255], np.eye(2), np.eye(2)
    for layer, kernel in zip(stack, kernels, strict=True):
        layer.kernel.assign(np.reshape(kernel, layer.kernel.shape))
    path = kp.export(model, "model.tflite", data=(images, np.zeros(8, int)), int8=True)
    interpreter = Interpreter(str(path))
    assert_close(interpreter.get_signature_runner()(images=images)["scores"], model(images), 0.01)
    assert np.int8 in [tensor["dtype"] for tensor in interpreter.get_tensor_details()]
