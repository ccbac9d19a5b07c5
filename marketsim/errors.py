"""The errors that users see: each says the cause and the next step."""

import difflib
from collections.abc import Iterable


class MarketsimError(Exception):
    """A failure that the command line reports in one message, with no traceback."""

    exit_code = 1


class InputError(MarketsimError, ValueError):
    """A file, option or argument that the user must correct."""

    exit_code = 2


class PluginError(MarketsimError):
    """A user's rule or strategy raised, or returned something unusable."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest valid one, or else all of them."""
    names = list(dict.fromkeys(valid))
    by_folded = {option.casefold(): option for option in names}
    if nearest := difflib.get_close_matches(name.casefold()[:200], by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    if not names:
        return "There are none."
    return f"Use one of: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."
