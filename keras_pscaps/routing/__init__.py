"""The routing algorithms, and the votes that they work on.

Shapes: B images, N input capsules u_i of `in` numbers, M output capsules v_j of `out` numbers.
Logits and couplings are (B, M, N) here: with the long axis last, their softmax vectorises well.
"""

from keras_pscaps.routing.attention import AttentionRouting
from keras_pscaps.routing.base import Routed, Routing, get_routing, routing_names
from keras_pscaps.routing.dynamic import DynamicRouting, dynamic_routing
from keras_pscaps.routing.em import em_routing
from keras_pscaps.routing.kmeans import SIMILARITIES, KMeansRouting, kmeans_routing
from keras_pscaps.routing.uniform import UniformRouting, uniform_routing
from keras_pscaps.routing.vectors import direction, exponential_squash, length, squash
from keras_pscaps.routing.votes import BuiltVotes, SharedVotes, Votes

__all__ = [
    "SIMILARITIES", "AttentionRouting", "BuiltVotes", "DynamicRouting",
    "KMeansRouting", "Routed", "Routing", "SharedVotes", "UniformRouting", "Votes", "direction",
    "dynamic_routing", "em_routing", "exponential_squash", "get_routing", "kmeans_routing",
    "length", "routing_names", "squash", "uniform_routing",
]  # fmt: skip
