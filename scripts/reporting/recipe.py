"""The tables of the short trials behind the tuned recipe: `tune.py`'s and `ablate.py`'s."""

from typing import Any

from keras_pscaps.files import read_json
from reporting import RESULTS, Table, percent
from reporting.comparisons import in_order


def tuning_table(heads: dict[str, Any]) -> Table:
    def scores(record: dict[str, Any], scale: float, rate: float) -> str:
        (trial,) = (t for t in record["trials"] if (t["scale"], t["rate"]) == (scale, rate))
        return " / ".join(map(percent, trial["scores"].values()))

    table: Table = [["Head", "Trials", "Scale", "Rate", "SA / TA / TCA at 1 and 1", "As chosen"]]
    for head, record in in_order(heads):
        factors = [f"{factor:g}" for factor in record["best"].values()]
        before, after = scores(record, 1, 1), scores(record, **record["best"])
        table.append([f"`{head}`", len(record["trials"]), *factors, before, after])
    return table


def ablation_table(trials: dict[str, Any]) -> Table:
    shares = {"sa": "SA", "ta": "TA", "tca": "TCA", "scattered": "Scattered 1"}
    shares["exact_set_5"] = "Exact set of 5"
    table: Table = [["", *shares.values(), "Blank"]]
    for name, trial in trials.items():
        scores = trial["scores"]
        table.append([name, *(percent(scores[key]) for key in shares), f"{scores['blank']:.2f}"])
    return table


def tables() -> dict[str, Table]:
    return {
        "tuning": tuning_table(read_json(RESULTS / "tuning.json")),
        "ablation": ablation_table(read_json(RESULTS / "ablation.json")),
    }
