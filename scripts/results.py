"""Keeps measurements in docs/results/, and writes the tables of docs/results.md from them.

python scripts/results.py measure mnist runs/mnist
python scripts/results.py collect mnist runs/heads_mnist
python scripts/results.py detector boxes Chess runs/chess --cost 9.5 1.8
python scripts/results.py tables
"""

import argparse
import re
from pathlib import Path

from reporting import DOCS, RESULTS, comparisons, detection, pretrained, recipe

from keras_pscaps.files import write_text
from keras_pscaps.reporting.robustness import save_robustness_plot

PAGE = DOCS / "results.md"


def marked_tables() -> dict[str, str]:
    """Each table in Markdown, under the comment that names it, such as `<!-- ablation -->`."""
    tables = pretrained.tables() | comparisons.tables() | recipe.tables() | detection.tables()
    marked = {}
    for name, (header, *rows) in ((k, table) for k, table in tables.items() if len(table) > 1):
        lines = [f"| {' | '.join(map(str, r))} |\n" for r in (header, ["---"] * len(header), *rows)]
        marked[name] = f"<!-- {name} -->\n\n{''.join(lines)}\n"
    return marked


def with_tables(page: str) -> str:
    tables = marked_tables()
    return re.sub(r"<!-- (.+) -->\n\n((\|.*\n)+\n)?", lambda marker: tables[marker[1]], page)


def write_tables_and_plots() -> None:
    page = with_tables(PAGE.read_text(encoding="utf-8"))
    write_text(PAGE, page)
    for name, comparison in comparisons.read_all().items():
        if (plot := f"robustness_{name}.png") in page:
            firsts = {head: seeds[0] for head, seeds in comparisons.curves(comparison).items()}
            save_robustness_plot(firsts, RESULTS / plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure", help="score a pretrained model")
    measuring.add_argument("name", choices=pretrained.NAMES)
    measuring.add_argument("run", type=Path, help="the run folder that made it")
    collecting = commands.add_parser("collect", help="keep the results of `compare`")
    collecting.add_argument("name", help="the data set")
    collecting.add_argument("folder", type=Path, help="the comparison's folder")
    keeping = commands.add_parser("detector", help="keep a detector's scores")
    keeping.add_argument("table", help="the word after `detection` in the table's comment")
    keeping.add_argument("row", help="the row's title")
    keeping.add_argument("run", type=Path, help="the run folder")
    keeping.add_argument("--scores", type=Path, help="`evaluate --json`'s output (the run's own)")
    keeping.add_argument("--cost", type=float, nargs=2, metavar=("MINUTES", "GIB"))
    placing = commands.add_parser("places", help="keep the records of scripts/places.py")
    placing.add_argument("table", help="the word after `places` in the table's comment")
    placing.add_argument("folder", type=Path)
    placing.add_argument("--suffix", default="", help="the end of each row's title")
    commands.add_parser("tables", help="write the tables and plots")
    commands.add_parser("show", help="print every table, also those that the page leaves out")
    args = parser.parse_args()
    if args.command == "measure":
        pretrained.measure(args.name, args.run)
    elif args.command == "collect":
        comparisons.collect(args.name, args.folder)
    elif args.command == "detector":
        detection.keep(args.table, args.row, args.run, args.scores, args.cost)
    elif args.command == "places":
        detection.keep_places(args.table, args.folder, args.suffix)
    elif args.command == "show":
        print(*marked_tables().values(), sep="")
    else:
        write_tables_and_plots()


if __name__ == "__main__":
    main()
