"""The guide's script learns single intents, and names those of a mixed request."""

import importlib

import numpy as np
import pytest
from helpers import ROOT
from safetensors.numpy import save_file

VERBS = ("play", "book", "rate")


@pytest.fixture
def intents(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("intents")


@pytest.fixture
def pieces(intents, tmp_path):
    known = ["[PAD]", "[UNK]", "please", "it", "##ing", *VERBS]
    (tmp_path / "vocab.txt").write_text("\n".join(known))
    table = np.random.default_rng(0).standard_normal((len(known), 16), "float32")
    save_file({"embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")
    return intents.WordPieces(tmp_path)


def test_a_word_is_read_as_its_longest_pieces(intents, pieces):
    assert list(pieces.tokens("booking?")) == [6, 4, intents.UNKNOWN]


def test_single_requests_teach_mixed_ones(intents, pieces):
    rows = [{"text": f"please {verb} it", "intents": verb} for verb in VERBS] * 150
    namer = intents.IntentNamer(rows, [intents.OwnWords(rows), pieces], "capsules", 1.0, seed=0)
    weakest, rival = namer.gaps([{"text": "please rate it please play it", "intents": "play rate"}])
    assert weakest[0] > 0.5 > rival[0]
