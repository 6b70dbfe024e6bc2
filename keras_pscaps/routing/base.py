"""What a routing is, and how one is found by its name."""

import copy
import inspect
from typing import Any, ClassVar, NamedTuple

from keras_pscaps.backends import Tensor
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.routing.votes import Votes

_KINDS: dict[str, type["Routing"]] = {}


class Routed(NamedTuple):
    """Squashed capsules (B, M, out), and the couplings (B, M, N) that made them.

    The couplings are None where all of them are 1 / M.
    """

    capsules: Tensor
    couplings: Tensor | None


class Routing:
    """Decides how much of each vote reaches each output capsule.

    Subclass it as a dataclass with a `name` and a `route`. The name then works wherever a routing
    is asked for, and the fields are saved with the model. Import the class before you load one.
    """

    name: ClassVar[str]
    _in_use = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        _KINDS[cls.name] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        if self._in_use:
            raise InputError(
                f"The `{name}` of a layer's routing cannot be changed. Use `with_routing(model, "
                "...)` for the same weights under another routing."
            )
        object.__setattr__(self, name, value)

    def for_a_layer(self) -> "Routing":
        """A copy that can no longer change, so that a layer always runs what it saves."""
        own = copy.copy(self)
        vars(own)["_in_use"] = True
        return own

    def route(self, votes: Votes, *weights: Tensor) -> Routed:
        """`weights` are those of `weight_shapes`, in order."""
        raise NotImplementedError

    def weight_shapes(self, outputs: int, inputs: int) -> dict[str, tuple[int, ...]]:
        """What the routing learns, starting from zero. `inputs` is 1 if they share weights."""
        return {}

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name} | {k: v for k, v in vars(self).items() if k != "_in_use"}


def routing_names() -> list[str]:
    return sorted(_KINDS)


def get_routing(
    routing: str | Routing | dict[str, Any], iterations: int = 3, similarity: str = "dot"
) -> Routing:
    """From an object, its config or its name. Only a name takes the other two arguments."""
    if isinstance(routing, Routing):
        return routing
    config = dict(routing) if isinstance(routing, dict) else {"name": routing}
    check_choice("routing", config["name"], routing_names())
    kind = _KINDS[config.pop("name")]
    accepted = inspect.signature(kind).parameters
    if similarity != "dot" and "similarity" not in accepted:
        raise InputError(
            f"similarity={similarity!r} applies to routing='kmeans' only. Leave it out. "
            f"Received: routing={routing!r}"
        )
    given = {"iterations": iterations, "similarity": similarity}
    return kind(**{key: value for key, value in given.items() if key in accepted} | config)
