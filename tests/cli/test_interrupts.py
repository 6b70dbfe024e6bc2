import signal
import time

import pytest

from keras_pscaps.cli import check
from keras_pscaps.cli.main import main


@pytest.fixture(autouse=True)
def ctrl_c_is_heeded():
    """Tests that run as a background job inherit a Ctrl-C that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_ctrl_c_that_lands_in_a_finaliser_still_stops_the_command(monkeypatch, capsys):
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def long_command(_):
        Garbage()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr(check, "run", long_command)
    assert main(["check", "--data", "unread"]) == 130
    assert capsys.readouterr().err.strip() == "Interrupted."
