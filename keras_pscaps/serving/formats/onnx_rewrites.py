"""Pairs and triples of TensorFlow ops that ONNX Runtime computes far faster as one op of its own.

Each function is a rewriter for tf2onnx: it takes a graph and its nodes, and returns the nodes.
"""

from typing import Any

import numpy as np
from tf2onnx import utils
from tf2onnx.graph_matcher import GraphMatcher
from tf2onnx.graph_matcher import OpTypePattern as Op

_ANYTHING = Op("*", "x")


def hard_sigmoids(graph: Any, nodes: list[Any]) -> list[Any]:
    """Spelt out, each takes the features out of the runtime's blocked layout and back into it."""
    clipped = Op("Relu6", inputs=[Op("AddV2", inputs=[_ANYTHING, Op("Const", "shift")])])
    pattern = Op("Mul", "last", [clipped, Op("Const", "slope")])
    for match in list(GraphMatcher(pattern, allow_reorder=True).match_ops(nodes)):
        shift, slope = (_value(match, name) for name in ("shift", "slope"))
        if shift.size == slope.size == 1 and np.isclose(6 * slope, 1):
            line = {"alpha": slope.item(), "beta": (shift * slope).item()}
            _replace(graph, match, graph.make_node("HardSigmoid", [match.get_tensor("x")], line))
    return graph.get_nodes()


def pixel_normalizations(graph: Any, nodes: list[Any]) -> list[Any]:
    """With the colours on the last axis, the runtime would loop over three numbers at a time."""
    pattern = Op(
        "Sub", "last", [Op("Mul", inputs=[_ANYTHING, Op("Const", "scale")]), Op("Const", "offset")]
    )
    for match in list(GraphMatcher(pattern).match_ops(nodes)):
        pixels = match.get_tensor("x")
        scale, offset = (_value(match, name) for name in ("scale", "offset"))
        if graph.get_rank(pixels) == 4 and scale.shape == offset.shape == (3,):
            numbers = scale, -offset, np.zeros_like(scale), np.ones_like(scale)
            constants = [graph.make_const(utils.make_name("norm"), x).output[0] for x in numbers]
            planes = graph.make_node("Transpose", [pixels], {"perm": [0, 3, 1, 2]}).output
            normal = graph.make_node("BatchNormalization", planes + constants, {"epsilon": 0.0})
            _replace(
                graph, match, graph.make_node("Transpose", normal.output, {"perm": [0, 2, 3, 1]})
            )
    return graph.get_nodes()


def _value(match: Any, name: str) -> np.ndarray:
    return np.asarray(match.get_op(name).get_tensor_value(as_list=False))


def _replace(graph: Any, match: Any, node: Any) -> None:
    (old,), (new,) = match.get_op("last").output, node.output
    graph.copy_shape(old, new)
    graph.copy_dtype(old, new)
    graph.replace_all_inputs(old, new)
