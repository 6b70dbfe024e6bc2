"""The window head, and the backbones under it."""

from dataclasses import asdict

import huggingface_hub
import keras
import numpy as np
import pytest
from helpers import assert_close, noise, scores_of, to_numpy
from safetensors.numpy import save_file

import keras_pscaps as kp
from keras_pscaps.data.box_data import Photo
from keras_pscaps.models.backbones import mobilenet, resnet
from keras_pscaps.models.info import update_info
from keras_pscaps.scenes.plan import Plan, make_plan


@pytest.mark.parametrize("routing", ["uniform", "kmeans", "dynamic"])
def test_each_window_is_the_ps_capsule_of_its_own_features(routing):
    features = np.random.default_rng(0).normal(size=(2, 4, 5, 16)).astype("float32")
    slid = kp.WindowCapsule(3, 4, window=3, input_dim=8, routing=routing)
    windows, whole = to_numpy(slid(features)), kp.PSCapsule(3, 4, routing=routing)
    whole.build((None, None, 8))
    whole.set_weights(slid.get_weights())
    assert_close(windows[:, 1, 2], whole(features[:, :3, 1:4].reshape(2, -1, 8)))
    assert_close(windows[:, 0, 0], whole(features[:, :2, :2].reshape(2, -1, 8)))


def test_the_loss_is_least_for_the_right_peak_and_box():
    loss, objects = kp.WindowLoss(8, 0.5, 32), np.array([[[8.5, 0.5, 40.5, 32.5, 1]]], "float32")

    def of(label=1, column=3, size=0.0):
        windows = np.zeros((1, 6, 6, 6), "float32")
        windows[0, 2, column, label], windows[..., 4:] = 0.99, size
        return float(loss(objects, windows))

    assert of() < min(of(label=0), of(column=4), of(size=0.3))


def test_the_class_loss_is_the_cross_entropy_of_the_true_class_share():
    objects = np.array([[[8.5, 0.5, 40.5, 32.5, 1]]], "float32")
    windows = np.full((1, 6, 6, 6), 0.3, "float32")
    plain, more = (kp.WindowLoss(8, 0.5, 32, class_weight=w)(objects, windows) for w in (0, 1))
    assert_close(more - plain, np.log(2), 1e-5)


def test_a_floor_on_the_deviation_widens_only_a_small_objects_peak():
    windows = np.random.default_rng(0).random((1, 9, 9, 6), "float32") * [1, 1, 0, 0, 0, 0]

    def of(side, **options):
        objects = np.array([[[32 - side / 2] * 2 + [32 + side / 2] * 2 + [1]]], "float32")
        loss = kp.WindowLoss(8, 0.5, 64, **options)
        return float(kp.WindowLoss.from_config(loss.get_config())(objects, windows))

    assert of(64, least_deviation=6) == of(64)
    assert of(20, least_deviation=6) == pytest.approx(of(20, spread=6 / 20))
    assert of(20, least_deviation=6) != pytest.approx(of(20), rel=0.01)


@pytest.mark.parametrize(("small_side", "share"), [(16, 0.1), (28, 0.05), (40, 0)])
def test_that_floor_rises_as_the_smallest_class_shrinks(small_side, share):
    objects = [[0, 0, 40, 40], [50, 0, 90, 40], [0, 0, small_side, small_side]]
    plan = make_plan([Photo.of("", (100, 100), objects, [0, 0, 1])], 64, 8)
    model = kp.build_model("ps_window", num_classes=2, backbone="paper", depth=1)
    update_info(model, plan=asdict(plan))
    loss = kp.detection_trainer(model).loss
    assert loss.least_deviation == pytest.approx(share * loss.grid.object_size)


@pytest.mark.parametrize(("has_small_class", "share"), [(True, 0.1), (False, 0)])
def test_a_plan_of_format_2_keeps_its_floor(has_small_class, share):
    model = kp.build_model("ps_window", num_classes=2, backbone="paper", depth=1)
    old = {"scale": 1, "object_size": 32, "photo_side": 99, "tile": 96, "window": 1, "scenes": 9}
    update_info(model, plan=old | {"crowding": 1, "has_small_class": has_small_class})
    assert Plan(**kp.model_info(model)["plan"]).scenes == 9
    loss = kp.detection_trainer(model).loss
    assert loss.least_deviation == pytest.approx(share * loss.grid.object_size)


def test_a_nested_backbone_is_measured_saved_and_trained():
    inner = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Conv2D(4, 3, 2, "same")])
    outer = keras.Sequential([keras.Input((32, 32, 3)), inner, keras.layers.Conv2D(8, 2, 2)])
    model, images = kp.build_model("ps_window", num_classes=2, backbone=outer), noise(4, 40, 56, 3)
    assert kp.model_info(model)["grid"]["stride"] == 4
    before = inner.get_weights()[0]
    model.fit(images, np.arange(4) % 2, verbose=0)
    assert not np.array_equal(before, inner.get_weights()[0])
    model.save("own.keras")
    assert_close(scores_of(kp.load_model("own.keras"), images), scores_of(model, images))


def test_a_backbone_without_a_feature_map_is_refused():
    pooled = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.GlobalAveragePooling2D()])
    with pytest.raises(kp.InputError, match="Cut it before"):
        kp.build_model("ps_window", num_classes=2, backbone=pooled)


def test_resnet_weights_come_from_a_file_which_a_saved_model_no_longer_needs(tmp_path):
    rng, stored = np.random.default_rng(0), {}
    blank = kp.build_model(
        "ps_window", num_classes=2, backbone="resnet18", backbone_weights="random"
    )
    for c in resnet.convolutions("resnet18"):
        shape = np.array(blank.get_layer(c.name.format("conv")).kernel.shape)[[3, 2, 0, 1]]
        stored[f"{c.conv}.weight"] = rng.normal(0, 0.03, shape).astype("float32")
        for part in ("weight", "bias", "running_mean", "running_var"):
            stored[f"{c.norm}.{part}"] = rng.uniform(0.5, 1, c.filters).astype("float32")
    save_file(stored, file := tmp_path / "w.safetensors")
    model = kp.build_model("ps_window", num_classes=2, backbone="resnet18", backbone_weights=file)
    assert_close(model.get_layer("stem_conv").kernel[1, 2], stored["conv1.weight"][..., 1, 2].T)
    with pytest.raises(kp.InputError, match="does not hold the weights of a resnet50"):
        kp.build_model("ps_window", num_classes=2, backbone="resnet50", backbone_weights=file)
    kp.save_model(model, "m.keras")
    file.unlink()
    images = noise(2, 50, 70, 3)
    assert_close(scores_of(kp.load_model("m.keras"), images), scores_of(model, images))


def test_offline_the_error_says_what_to_put_where(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(kp.InputError, match=r"model\.safetensors.*--backbone-weights"):
        kp.build_model("ps_window", num_classes=2, backbone="resnet18")


@pytest.mark.slow
def test_a_mobilenets_twin_keeps_the_given_weights_while_the_rest_learns(tmp_path):
    rng, stored, inputs = np.random.default_rng(0), {}, 16

    def store(conv, norm, *shape):
        stored[f"{conv}.weight"] = rng.normal(0, 0.05, shape).astype("float32")
        for part in ("weight", "bias", "running_mean", "running_var"):
            stored[f"{norm}.{part}"] = rng.uniform(0.5, 1, shape[0]).astype("float32")

    store("conv_stem", "bn1", 16, 3, 3, 3)
    for block in mobilenet._blocks(range(6)):
        shapes = {
            "expand": (block.hidden, inputs, 1, 1),
            "mix": (block.hidden, 1, block.size, block.size),
            "project": (inputs := block.filters, block.hidden, 1, 1),
        }
        for count, (step, theirs) in enumerate(block.steps.items(), 1):
            store(f"{block.source}.{theirs}", f"{block.source}.bn{count}", *shapes[step])
    save_file(stored, file := tmp_path / "w.safetensors")
    model = kp.build_model("votes", num_classes=2, backbone="mobilenet_twin", backbone_weights=file)
    objects = np.array([[[8, 8, 40, 40, label]] for label in (0, 1)], "float32")
    trainer, images = kp.detection_trainer(model), noise(2, 48, 48, 3)
    losses = [trainer.train_on_batch(images, objects) for _ in range(4)]
    assert losses[-1] < losses[0]

    def is_as_given(name, source):
        kernel = to_numpy(model.get_layer(f"{name}_expand_conv").kernel)[0, 0]
        mean = to_numpy(model.get_layer(f"{name}_expand_bn").moving_mean)
        return [
            np.array_equal(kernel, stored[f"blocks.{source}.conv_pw.weight"][..., 0, 0].T),
            np.array_equal(mean, stored[f"blocks.{source}.bn1.running_mean"]),
        ]

    assert all(is_as_given("twin4_1", "4.1") + is_as_given("twin5_2", "5.2"))
    assert not any(is_as_given("block4_1", "4.1"))


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["mobilenet", "resnet18"])
def test_each_kind_of_backbone_learns_from_random_weights(backbone):
    model = kp.build_model("votes", num_classes=2, backbone=backbone, backbone_weights="random")
    trainer, images = kp.detection_trainer(model), noise(2, 48, 48, 3)
    objects = np.array([[[8, 8, 40, 40, label]] for label in (0, 1)], "float32")
    losses = [trainer.train_on_batch(images, objects) for _ in range(4)]
    assert losses[-1] < losses[0]
