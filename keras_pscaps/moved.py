"""Keeps released import paths working after their modules have moved."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "explain.drawing": "reporting.drawing",
    "explain.sheets": "reporting.sheets",
    "models.backbone": "models.backbones.paper",
    "robustness": "evaluation.robustness",
    "training.pages": "reporting.pages",
    "training.report": "reporting.report",
}
_NEW_NAMES = {f"keras_pscaps.{old}": f"keras_pscaps.{new}" for old, new in MOVED.items()}


class MovedModules:
    """An import hook that answers an old path with the module from its new one."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_NEW_NAMES[module.__name__])
