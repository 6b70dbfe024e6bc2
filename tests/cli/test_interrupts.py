import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from keras_pscaps.cli import check
from keras_pscaps.cli.main import main
from keras_pscaps.models.loading import save_model
from keras_pscaps.training.run_folder import RunFolder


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


def test_a_ctrl_c_that_saving_would_swallow_takes_effect_after_it():
    class Swallowing:
        def save(self, path):
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            Path(path).write_bytes(b"")

    folder = RunFolder("run")
    with pytest.raises(KeyboardInterrupt):
        save_model(Swallowing(), folder.model)
    with pytest.raises(KeyboardInterrupt):
        folder.write_checkpoint(Swallowing(), [])
    assert folder.model.exists() and folder.checkpoint.exists()
