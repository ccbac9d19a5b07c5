"""An agent-based simulator of markets for AI models."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `marketsim --help` imports nothing heavy.
_MODULES = {
    "errors": ["InputError", "MarketsimError", "PluginError"],
    "oracle.choice": ["Choice"],
    "oracle.measured": ["Measured"],
    "oracle.technology": ["PowerLaw", "Technology"],
    "oracle.threshold": ["entry_threshold", "loosest_tau"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'marketsim' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"marketsim.{_HOME[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
