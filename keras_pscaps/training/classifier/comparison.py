"""`compare`: several heads or settings, under one budget and several seeds, as one report."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras

from keras_pscaps.data.image_data import ImageData
from keras_pscaps.data.provenance import Manifest, for_run
from keras_pscaps.errors import InputError, check_count
from keras_pscaps.evaluation.attacks import evaluate_attacks
from keras_pscaps.evaluation.classification import evaluate_scenes, scenes_for
from keras_pscaps.evaluation.robustness import evaluate_robustness
from keras_pscaps.evaluation.unseen import evaluate_affine, evaluate_overlap
from keras_pscaps.explain.scoring import score_maps
from keras_pscaps.files import PathLike, csv_text, read_json, write_json, write_text
from keras_pscaps.models.info import has_fixed_size, model_info
from keras_pscaps.models.loading import load_model
from keras_pscaps.reporting import tables
from keras_pscaps.reporting.drawing import save_sheet
from keras_pscaps.reporting.pages import embed, save_curves, without_folders, write_page
from keras_pscaps.reporting.robustness import save_robustness_plot
from keras_pscaps.reporting.sheets import comparison_panels
from keras_pscaps.training import setup
from keras_pscaps.training.classifier.variants import folder_stem, variants_of
from keras_pscaps.training.config import MOST_SEED, TrainConfig
from keras_pscaps.training.run import train
from keras_pscaps.training.run_folder import RunFolder, locked, unless_held_open

_SCENES_PER_COUNT = 2000
_MOST_OBJECTS = 10_000
_SHEET_PAIRS = 6
_FORMAT = 1
_TESTS: dict[str, Callable[..., Any]] = {
    "robustness": evaluate_robustness,
    "overlap": evaluate_overlap,
    "affine": evaluate_affine,
}
_FIRST_FILES = (
    "comparison.json", "table.csv", "curves.png", "side_by_side.png", "robustness.png",
    "report.html",
)  # fmt: skip
_REPORT_FILES = (
    *_FIRST_FILES, "table.md", "table.tex", "seeds.csv", "differences.csv", "curves.csv",
    "curves.pdf", "side_by_side.pdf", "robustness.pdf",
)  # fmt: skip

Jobs = dict[str, Callable[[], Any]]


def compare(
    config: TrainConfig,
    directory: PathLike,
    heads: Sequence[str] = ("cnn", "fc", "ps"),
    *,
    routings: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    objects: Sequence[int] = (),
    maps: bool = False,
    robustness: bool = False,
    verbose: bool = True,
    overlap: bool = False,
    affine: bool = False,
    attack: bool = False,
    vary: Mapping[str, Sequence[Any]] | None = None,
) -> dict[str, Any]:
    """Trains each head with each seed, and writes one report. Call it again to go on.

    Args:
        config: The data and the budget, shared by every run.
        directory: Gets a run folder for each head and seed, and the report.
        heads: Heads, each alone or with a routing, as in `"ps:uniform"`.
        routings: Train each capsule head that names no routing once with each of these.
        seeds: The training seeds.
        objects: Also score rows of this many objects.
        maps: Also score the class maps.
        robustness: Also measure robustness.
        verbose: Show progress on standard error.
        overlap: Also score overlapping pairs.
        affine: Also score images under random affine changes.
        attack: Also score attacks, both direct and transferred from the first other head.
        vary: Fields of `TrainConfig` or of `Recipe`, each with its values, as in
            `{"iterations": [1, 2, 3]}`. Each head is trained with every combination.

    Returns:
        What `comparison.json` holds: every run's measures, the `table` of their means, and the
        paired `differences` between the variants.
    """
    directory, seeds = Path(directory).expanduser(), list(dict.fromkeys(seeds))
    check_count("the number of seeds", len(seeds))
    for seed in seeds:
        check_count("seeds", seed, minimum=0, maximum=MOST_SEED)
    for count in objects:
        check_count("objects", count, maximum=_MOST_OBJECTS)
    if config.task != "classify":
        raise InputError("`compare` is for classifiers. Train each detector with `train --head`.")
    if config.strategy == "multi-worker":
        raise InputError("`compare` runs in one process. Use --strategy single or mirrored.")
    # Shortcuts would give each head another number of steps.
    config = replace(config, shortcuts=bool(config.shortcuts))
    variants = variants_of(config, heads, routings, vary or {})
    with locked(directory):
        if (directory / "config.json").exists():
            raise InputError(f"{directory} holds a training run. Choose another --out.")
        _claim(directory)
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in variants}
        loaded: dict[str, ImageData] = {}
        wanted = {"maps": maps, "robustness": robustness, "overlap": overlap, "affine": affine}
        for seed in seeds:
            for name, variant in variants.items():
                if verbose:
                    print(f"== {name}, seed {seed}", file=sys.stderr)
                folder = _folder(directory, name, seed)
                metrics = train(
                    replace(variant, seed=seed), folder.path, resume=True, verbose=verbose
                )
                _data_of(folder, load_model(folder.model), variant, loaded)
                runs[name].append({"seed": seed, **metrics})
            for name, variant in variants.items():
                folder = _folder(directory, name, seed)
                model = load_model(folder.model)
                data = _data_of(folder, model, variant, loaded)
                jobs = _analyses(model, data, objects, wanted)
                if attack:
                    others = [
                        _folder(directory, other, seed) for other in variants if other != name
                    ]
                    jobs |= _attack_job(model, others[:1], data)
                runs[name][-1] |= _done_once(folder, jobs)
        config = replace(config, batch_size=setup.batch_size(config, data))
        results = {
            "format": _FORMAT,
            "config": without_folders(config.to_json()),
            "files": list(_REPORT_FILES),
            "table": tables.means(runs),
            "differences": tables.differences(runs),
            "runs": runs,
        }
        # Written first, since it is what marks the other files as ours.
        write_json(directory / "comparison.json", results)
        _write_report(directory, results, data)
        return results


def _data_of(
    folder: RunFolder, model: keras.Model, config: TrainConfig, loaded: dict[str, ImageData]
) -> ImageData:
    """The data of a finished run. Variants that read it alike share one copy in `loaded`."""
    config, shape = config.resolved(), model_info(model)["input_shape"]
    key = str((shape, config.data_dir, config.validation_split, config.viewpoints))
    loaded[key] = loaded.get(key) or setup.load_data(config, shape)
    recorded = folder.read_manifest()
    data = for_run(loaded[key], recorded) if recorded else loaded[key]
    if setup.fingerprint(loaded[key]) != folder.read_header()["data_fingerprint"] or (
        recorded and not recorded.has_same_images(Manifest.of(data))
    ):
        raise InputError(f"{folder.path} was trained on other data. Choose another --out.")
    return data


def _claim(directory: Path) -> None:
    """Refuses a folder in which the report would replace files that `compare` did not write."""
    own: Sequence[str] = ()
    with suppress(OSError, ValueError, TypeError):
        if {"format", "table", "runs"} <= set(earlier := read_json(directory / "comparison.json")):
            own = earlier.get("files", _FIRST_FILES)
    if found := [n for n in _REPORT_FILES if n not in own and os.path.lexists(directory / n)]:
        raise InputError(
            f"{directory} already holds {found[0]}, which is not from a comparison, so it is never "
            "replaced. Move it, or choose another --out."
        )


def _folder(directory: Path, variant: str, seed: int) -> RunFolder:
    return RunFolder(directory / f"{folder_stem(variant)}_seed{seed}")


def _analyses(
    model: keras.Model, data: ImageData, objects: Sequence[int], wanted: dict[str, bool]
) -> Jobs:
    jobs: Jobs = {key: partial(test, model, data) for key, test in _TESTS.items() if wanted[key]}
    if not has_fixed_size(model):
        for k in objects:
            jobs[f"objects_{k}"] = partial(_score_rows, model, data, k)
        if wanted["maps"]:
            jobs["maps"] = lambda: score_maps(model, scenes_for(model, data.split("test")))
    return jobs


def _score_rows(model: keras.Model, data: ImageData, objects: int) -> dict[str, Any]:
    return evaluate_scenes(model, data, [objects], limit=_SCENES_PER_COUNT)[0]


def _attack_job(model: keras.Model, sources: list[RunFolder], data: ImageData) -> Jobs:
    def attack() -> dict[str, float]:
        source = load_model(sources[0].model) if sources else None
        return evaluate_attacks(model, data, source=source)

    return {"_from_".join(["attack", *(source.path.name for source in sources)]): attack}


def _done_once(folder: RunFolder, jobs: Jobs) -> dict[str, Any]:
    """Each result is kept in the run's folder, so that it is not measured again."""
    done = folder.read_analysis()
    for key in [key for key in jobs if key not in done]:
        done[key] = jobs[key]()
        write_json(folder.analysis, done)
    return {key: done[key] for key in jobs}


def _write_tables(directory: Path, results: dict[str, Any], histories: dict[str, Any]) -> None:
    runs, texts = results["runs"], [tables.table_rows(results)]
    texts += [tables.difference_rows(results)] * bool(results["differences"])
    cells = [
        (name, key, cell["mean"], cell["std"])
        for name, row in results["table"].items()
        for key, cell in row.items()
    ]
    epochs = [
        (name, run["seed"], row["epoch"], key, value)
        for name in runs
        for run, history in zip(runs[name], histories[name], strict=True)
        for row in history
        for key, value in row.items()
        if key != "epoch"
    ]
    gaps = ("variant", "baseline", "measure", "difference", "low", "high")
    files = {
        "table.csv": csv_text([("head", "measure", "mean", "std"), *cells]),
        "seeds.csv": csv_text(tables.seed_rows(runs)),
        "differences.csv": csv_text([gaps, *([*row.values()] for row in results["differences"])]),
        "curves.csv": csv_text([("variant", "seed", "epoch", "measure", "value"), *epochs]),
        "table.md": "\n".join(map(tables.markdown, texts)),
        "table.tex": "\n".join(map(tables.latex, texts)),
    }
    for name, text in files.items():
        with unless_held_open():
            write_text(directory / name, text)


def _write_report(directory: Path, results: dict[str, Any], data: ImageData) -> None:
    runs, pictures = results["runs"], {}
    folders = {name: [_folder(directory, name, r["seed"]) for r in runs[name]] for name in runs}
    histories = {name: [folder.read_history() for folder in folders[name]] for name in runs}
    _write_tables(directory, results, histories)

    def draw(title: str, stem: str, save: Callable[[Path], None]) -> None:
        for suffix in ("png", "pdf"):
            with unless_held_open():
                save(directory / f"{stem}.{suffix}")
        pictures[title] = embed(directory / f"{stem}.png")

    draw("Curves", "curves", partial(save_curves, histories))
    paired = {n: load_model(folders[n][0].model) for n in runs if runs[n][0]["ta"] is not None}
    models = {n: m for n, m in paired.items() if model_info(m)["input_shape"] == data.input_shape}
    if models:
        pairs = scenes_for(next(iter(models.values())), data.split("test")).sample(_SHEET_PAIRS)
        panels = comparison_panels(models, pairs.arrays()[0])
        sheet = partial(save_sheet, panels=panels, columns=len(models) + 2, inches=2.0)
        draw("Maps of the same pairs, first seed", "side_by_side", sheet)
    curves = {name: runs[name][0]["robustness"] for name in runs if "robustness" in runs[name][0]}
    if curves:
        draw("Robustness, first seed", "robustness", partial(save_robustness_plot, curves))
    write_page(
        directory / "report.html",
        "comparison.html",
        title=f"Comparison: {directory.absolute().name}",
        results=results,
        rows=tables.table_rows(results),
        differences=tables.difference_rows(results),
        pictures=pictures,
    )
