"""Short trainings on Fashion-MNIST, which are scored on held-out training images."""

import argparse

import keras

import keras_pscaps as kp
from keras_pscaps.training import setup


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", help="where Fashion-MNIST's files are")


def load_data(data_dir: str | None) -> kp.ImageData:
    return kp.load_dataset("fashion_mnist", data_dir=data_dir, validation_split=0.05)


def train_briefly(config: kp.TrainConfig, data: kp.ImageData, steps: int) -> keras.Model:
    """Runs the recipe's whole schedule in `steps` steps, which is at most an epoch."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(config.seed)
    model = setup.first_model(config, data, steps, None)
    recipe = setup.recipe_for(config, config.head or "ps")
    batches = data.batches("train", config.batch_size, recipe=recipe)
    model.fit(batches.take(steps), shuffle=False, verbose=0)
    return model
