"""The experiment of Ren, Su and Lu (arXiv 1901.10112), and the figures that they published."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from keras_pscaps.errors import check_choice, check_count
from keras_pscaps.files import PathLike
from keras_pscaps.reporting.tables import Rows, cell_text
from keras_pscaps.training import setup
from keras_pscaps.training.classifier.comparison import compare
from keras_pscaps.training.config import MOST_SEED, TrainConfig

HEADS = ("cnn", "fc", "ps")
# SA, TA and TCA in percent, for each of those heads.
PUBLISHED = {
    "mnist": ((99.65, 62.74, 11.95), (99.64, 94.35, 73.12), (99.66, 99.41, 99.41)),
    "fashion_mnist": ((94.80, 33.44, 7.59), (94.66, 44.88, 3.47), (93.92, 88.34, 87.26)),
    "svhn": ((96.48, 36.46, 9.64), (96.28, 20.36, 2.34), (96.24, 84.54, 84.10)),
    "cifar10": ((89.83, 40.16, 8.00), (90.01, 67.15, 27.54), (88.88, 77.80, 76.90)),
    "stl10": ((76.15, 25.18, 6.36), (77.08, 32.74, 5.51), (75.36, 54.25, 52.79)),
}


def reproduce(
    config: TrainConfig,
    directory: PathLike,
    datasets: Sequence[str],
    heads: Sequence[str],
    seeds: Sequence[int],
) -> Rows:
    """Runs `compare` on each data set in place of the configuration's, and returns one table."""
    for head in heads:
        check_choice("head of the paper", head, HEADS)
    for name in datasets:
        check_choice("data set of the paper", name, PUBLISHED)
    for seed in seeds:
        check_count("seeds", seed, minimum=0, maximum=MOST_SEED)
    configs = {name: replace(config, data=name) for name in datasets}
    # A download that fails must do so now, and not after a night of training.
    for each in configs.values():
        setup.load_data(each.resolved(), None)
    rows = [["Data set", "Head", "Parameters", "Epochs", "SA / TA / TCA", "Published"]]
    for name, each in configs.items():
        results = compare(each, Path(directory) / name, heads, seeds=seeds)
        for head, cells in results["table"].items():
            run = results["runs"][head][0]
            ours = " / ".join(cell_text(cells.get(key)) for key in ("sa", "ta", "tca"))
            theirs = " / ".join(f"{figure:.2f}" for figure in PUBLISHED[name][HEADS.index(head)])
            rows.append([name, head, f"{run['parameters']:,}", str(run["epochs"]), ours, theirs])
    return rows
