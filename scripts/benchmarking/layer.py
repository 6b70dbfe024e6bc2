"""The PS layer alone, forward and backward."""

from typing import Any

import keras
from keras import ops

from benchmarking import Referee
from benchmarking.stock_keras import route_built_votes
from keras_pscaps import routing
from keras_pscaps.backends import compile_inference, pullback


def route_shared_votes(inputs: Any, kernel: Any) -> Any:
    return routing.kmeans_routing(routing.SharedVotes(inputs, kernel), iterations=3).capsules


def step(referee: Referee, size: list[int], built: bool) -> None:
    batch, inputs, outputs = size
    route = route_built_votes if built else route_shared_votes
    values = [0.1 * keras.random.normal(s) for s in ((batch, inputs, 32), (outputs, 8, 32))]

    def gradients(*values: Any) -> Any:
        capsules, backward = pullback(lambda pair: route(*pair), values)
        return backward(ops.ones_like(capsules))

    compiled = compile_inference(gradients, keras.Sequential())
    referee.repeat(lambda: ops.convert_to_numpy(compiled(*values)[1]), 1)
