"""Score a detector on photos, or a classifier on single images, pairs and scenes."""

import argparse
from typing import Any

from keras_pscaps.cli import options
from keras_pscaps.cli.printing import (
    percent,
    print_accuracies,
    print_detection_scores,
    print_json,
    print_table,
)

_FOR_CLASSIFIERS = (
    "objects", "canvas", "limit", "pair_seeds", "maps", "robustness", "plot", "overlap", "affine",
    "attack", "attack_from",
)  # fmt: skip
_TESTS = {
    "overlap": "Overlapping pairs",
    "affine": "Affine changes",
    "fgsm": "FGSM",
    "iterated": "Iterated FGSM",
    "fgsm_transferred": "FGSM, transferred",
    "iterated_transferred": "Iterated FGSM, transferred",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL [--data DATA] [options]"
    options.add_model(parser)
    scoring = parser.add_argument_group("what is scored")
    options.add_data(parser, scoring)
    parser.add_argument("--json", action="store_true", help="print JSON, with fractions")
    scoring.add_argument(
        "--split",
        choices=("test", "validation", "train", "all"),
        help="which images to score; all, for data without splits that training never saw "
        "(test, or for a detector validation if there is no test split)",
    )
    options.add_threshold(scoring)
    options.add_sizes(scoring)
    scenes = parser.add_argument_group("a classifier's scenes")
    add = scenes.add_argument
    add("--objects", type=int, nargs="+", metavar="K", help="score scenes of this many objects")
    options.add_layout(scenes)
    add("--canvas", type=options.size, help="the scatter canvas (four images a side)")
    add("--pair-seeds", type=int, metavar="N", help="TA and TCA over N pairings, with an interval")
    add("--limit", type=int, help="at most this many scenes, or images in a test below")
    add("--seed", type=int, default=0, help="fixes the scenes (0)")
    tests = parser.add_argument_group("further tests of a classifier")
    options.add_capsule_tests(tests)
    add = tests.add_argument
    add("--attack-from", metavar="MODEL", help="also transfer the attacks from this model")
    add("--epsilon", type=float, default=0.1, help="an attack's reach, as a share of 255 (0.1)")
    add("--plot", help="where the robustness plot goes (robustness.png, never replacing a file)")


def run(args: argparse.Namespace) -> None:
    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.detection.exports import is_export

    if is_export(args.model):
        _score_detector(Detector(args.model), args)
    else:
        _score_keras_model(args)


def _score_keras_model(args: argparse.Namespace) -> None:
    from pathlib import Path

    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.errors import InputError, check_count, check_threshold
    from keras_pscaps.evaluation import classification as evaluation
    from keras_pscaps.evaluation.attacks import check_epsilon
    from keras_pscaps.evaluation.robustness import evaluate_robustness
    from keras_pscaps.explain.scoring import score_maps
    from keras_pscaps.files import unused_path
    from keras_pscaps.inference import Runner
    from keras_pscaps.models.info import has_fixed_size, model_info
    from keras_pscaps.models.loading import load_model
    from keras_pscaps.owned import check_picture_free
    from keras_pscaps.reporting.robustness import save_robustness_plot

    if args.limit is not None:
        check_count("--limit", args.limit)
    if args.pair_seeds is not None:
        check_count("--pair-seeds", args.pair_seeds, 2, evaluation.MOST_PAIRINGS)
    check_epsilon(args.epsilon)
    if args.threshold is not None:
        check_threshold(args.threshold)
    if args.plot and not args.plot.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError(f"--plot must end in .png, .svg or .pdf. Received: {args.plot}")
    if args.plot:
        check_picture_free(Path(args.plot))
    model = load_model(args.model)
    if "plan" in model_info(model):
        _score_detector(Detector(model), args)
        return
    data = _load_data(model_info(model), args)
    if args.sizes:
        raise InputError("--sizes is for a detector, and this is a classifier. Leave it out.")
    args.split = args.split or "test"
    singles = evaluation.singles_for(model, data, "test" if args.split == "all" else args.split)
    objects = args.objects or ([1, 2] if args.layout != "row" else [])
    results: dict[str, Any] = {}
    if not objects and has_fixed_size(model):
        results |= {"sa": evaluation.single_accuracy(Runner(model)(singles.images), singles.labels)}
        results |= {"ta": None, "tca": None}
    elif not objects:
        results |= evaluation.evaluate(model, singles, seed=args.seed)
    results |= _capsule_tests(model, singles, args)
    if objects:
        results["scenes"] = evaluation.evaluate_scenes(
            model,
            singles,
            objects,
            layout=args.layout,
            canvas=args.canvas,
            threshold=args.threshold,
            limit=args.limit,
            seed=args.seed,
        )
    if args.pair_seeds is not None:
        results["pair_seeds"] = evaluation.evaluate_pair_seeds(model, singles, args.pair_seeds)
    if args.maps:
        pairs = evaluation.scenes_for(model, singles, seed=args.seed)
        results["maps"] = score_maps(model, pairs, args.limit or 500, args.seed)
    if args.robustness:
        rows = evaluate_robustness(model, singles, limit=args.limit or 2000, seed=args.seed)
        plot = args.plot or unused_path(Path("robustness.png"))
        save_robustness_plot({model.name: rows}, plot)
        results |= {"robustness": rows, "plot": str(plot)}
    if args.json:
        print_json({"images": len(singles), **results})
    else:
        sampled = args.limit and (objects or args.maps or args.robustness)
        note = f"; scenes, maps and robustness use at most {args.limit}" if sampled else ""
        print(f"{len(singles)} images ({args.split}){note}")
        _print_tables(results)


def _capsule_tests(model: Any, singles: Any, args: argparse.Namespace) -> dict[str, float]:
    from keras_pscaps.evaluation.attacks import evaluate_attacks
    from keras_pscaps.evaluation.unseen import evaluate_affine, evaluate_overlap
    from keras_pscaps.models.loading import load_model

    sample = {"seed": args.seed, **({"limit": args.limit} if args.limit else {})}
    tests = {"overlap": evaluate_overlap, "affine": evaluate_affine}
    results = {k: test(model, singles, **sample) for k, test in tests.items() if getattr(args, k)}
    if args.attack or args.attack_from:
        source = args.attack_from and load_model(args.attack_from)
        results |= evaluate_attacks(model, singles, source=source, epsilon=args.epsilon, **sample)
    return results


def _load_data(info: Any, args: argparse.Namespace) -> Any:
    from keras_pscaps.detection.detector import SHARES_FOR_SPLIT

    return options.load_data_for(info, args, **SHARES_FOR_SPLIT.get(args.split, {}))


def _score_detector(detector: Any, args: argparse.Namespace) -> None:
    from keras_pscaps.errors import InputError

    for name in _FOR_CLASSIFIERS:
        if getattr(args, name):
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is for a classifier, and this is a detector. Leave it out.")
    data, given = (
        _load_data(detector.info, args),
        {"threshold": args.threshold, "sizes": args.sizes},
    )
    figures = detector.evaluate(data, split=args.split, **given)
    (print_json if args.json else print_detection_scores)(figures)


def _print_tables(results: dict[str, Any]) -> None:
    if "sa" in results:
        print_accuracies(results)
    tables: list[list[Any]] = []
    if tests := [(title, percent(results[key])) for key, title in _TESTS.items() if key in results]:
        tables.append([("Test", "Accuracy"), *tests])
    if scenes := results.get("scenes"):
        exact = f"Exact set at {scenes[0]['threshold']:.2f}"
        tables.append([("Objects", "Layout", "Scenes", "Top-k", exact)])
        for r in scenes:
            shares = percent(r["top_k"]), percent(r["exact_set"])
            tables[-1].append((r["objects"], r["layout"], r["scenes"], *shares))
    if "pair_seeds" in results:
        tables.append([("", "Mean", "95% interval")])
        for key, r in results["pair_seeds"].items():
            interval = " to ".join(map(percent, r["interval"]))
            tables[-1].append((key.upper(), percent(r["mean"]), interval))
    if "maps" in results:
        tables.append([("Map", "Pointing", "Mass", "Deletion (lower is better)")])
        for name, r in results["maps"].items():
            tables[-1].append(
                (name, percent(r["pointing"]), percent(r["mass"]), f"{r['deletion']:.3f}")
            )
    if "robustness" in results:
        tables.append([("Change", "Amount", "Accuracy", "True class's score")])
        for r in results["robustness"]:
            tables[-1].append(
                (r["change"], r["amount"], percent(r["accuracy"]), f"{r['score']:.3f}")
            )
    for table in tables:
        print()
        print_table(table)
    if "plot" in results:
        print(f"\nPlot: {results['plot']}")
