"""The JSON file that holds a measured technology."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from marketsim.errors import InputError
from marketsim.oracle.measured import Measured

FORMAT = 1
_FIELDS = ("eigenvalues", "performance", "safety", "noise")


@lru_cache(maxsize=8)
def read_spectrum(content: bytes) -> Measured:
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise InputError(
                f"it has format {stored['format']}, and this marketsim reads up to {FORMAT}. "
                "Upgrade marketsim."
            )
        return Measured(*(stored[field] for field in _FIELDS))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            "it is not a spectrum. Make one with `marketsim calibrate features`."
        ) from None


def write_spectrum(tech: Measured, source: Mapping[str, Any]) -> bytes:
    """`source` records where the technology came from."""
    arrays = {field: list(map(float, getattr(tech, field))) for field in _FIELDS}
    return json.dumps({"format": FORMAT, "source": source, **arrays}, indent=1).encode()
