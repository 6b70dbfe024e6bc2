from pathlib import Path

from helpers import ROOT, run_python
from labelled_sets import ROW, photo, write
from PIL import Image


def test_check_accounts_for_every_file_and_loads_no_framework():
    photo("d/images/a.png"), photo("d/forgotten/b.png")
    for name, text in {"classes.txt": "nut", "labels/a.txt": 2 * ROW, "README.md": "hi"}.items():
        write(f"d/{name}", text)
    code = """
import sys
from keras_pscaps.cli.main import main
assert main(["check", "--data", "d"]) == 0
assert not {"keras", "tensorflow"} & set(sys.modules)
"""
    printed = run_python(code, PYTHONPATH=str(ROOT))
    assert "Used 1 photo(s), 2 annotation file(s), 1 row(s). Ignored 3 and skipped 0." in printed
    for named in ("b.png", "a.txt, line 2", "README.md"):
        assert named in printed
    assert Image.open("check.png").width == 400


def test_check_counts_the_classes_and_replaces_no_other_picture(cli, folders):
    photo("mine.png")
    assert "never replaced" in cli("check", "--data", folders, "--out", "mine.png")[2]
    for extra in sorted(folders.glob("*/??.png")):
        extra.unlink()
    (folders / "loose.png").write_bytes(Path("mine.png").read_bytes())
    status, printed, messages = cli("check", "--data", folders)
    assert (status, messages) == (0, "")
    assert printed.split()[:9] == ["train", "(photos)", "10", "cat", "4", "dog", "3", "owl", "3"]
    assert "loose.png" in printed
