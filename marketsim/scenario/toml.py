"""The one place where a TOML file is read, with the likely cause of each syntax error."""

import io
import re
import tomllib
from pathlib import Path

from marketsim.errors import InputError
from marketsim.scenario.paths import Tree

MOST_BYTES = 2_000_000
MOST_NESTING = 20

_CAUSES = (
    (r"^```", "This is a Markdown fence. Remove it, and the closing one."),
    (r"[“”„‘’]", 'It has curly quotes. Use straight ones: "...".'),
    (r"[\u00a0\u202f\u200b\ufeff]", "It has a non-breaking or invisible space. Retype the spaces."),
    (r"[−–—]\s*\d", "It has a typographic minus. Use a hyphen: -."),
    (r"=\s*[+-]?[\d.]+,\d", "A number has a comma. Write 0.5 for a decimal and 1e6 or 1_000_000."),
    (r"=\s*[+-]?\d+( \d{3})+", "A number has spaces. Write 1e6 or 1_000_000."),
    (r"=\s*[\d.]+\s*%", 'A percentage needs quotes, as in "81%".'),
    (r"=\s*[+-]?(\.\d|\d+\.(\s|$))", "A decimal point needs a digit on each side, as in 0.5."),
    (r"=\s*(True|False|TRUE|FALSE|Inf|INF|Infinity)\b", "Write true, false and inf in lower case."),
    (r"=\s*[^\W\d]", 'Text needs quotes, as in role = "entrant".'),
    (r'=\s*"[^"]*\\', "A backslash starts an escape. Use / in paths."),
    (
        r"^\s*\[[^\"'\]]*([^\x00-\x7f]|\w \w)",
        'A name with accents or spaces needs quotes: [a."é b"].',
    ),
    (r"^\s*[\w.]+\s*:", "Write key = value, with an equals sign."),
)


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(content) > most:
        raise InputError(
            f"{path} is larger than the limit of {most // 10**6} MB. Is it the right file?"
        )
    return content


def read_toml(path: Path) -> Tree:
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    # The parser takes time that is quadratic in the parts of a dotted key.
    deep = bool(re.search(rf"(?m)^[ \t\[]*+(?:[\w\"' -]++\.){{{MOST_NESTING}}}", text))
    try:
        tree = {} if deep else tomllib.loads(text)
        deep = deep or _too_deep(tree, MOST_NESTING)
    except RecursionError:
        deep = True
    except ValueError as error:
        raise InputError(f"{path}: {_explain(str(error), text)}") from None
    if deep:
        raise InputError(f"{path} nests deeper than the limit of {MOST_NESTING} levels.")
    return tree


def _too_deep(value: object, room: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return room < 0 or any(_too_deep(item, room - 1) for item in items)


def _explain(problem: str, text: str) -> str:
    lines = text.rstrip().split("\n")
    at = re.search(r"at line (\d+)", problem)
    number = min(int(at[1]), len(lines)) if at else len(lines)
    line = lines[number - 1].strip(" \t")[:120]
    problem = problem.split(" (at ")[0]
    cause = next((cause for pattern, cause in _CAUSES if re.search(pattern, line)), f"{problem}.")
    if re.search("overwrite|twice|Duplicate", problem):
        cause = "This key or table is repeated. Keep one of the two."
    elif "\0" in text:
        cause = "It is not UTF-8 text. Save it with the UTF-8 encoding."
    shown = "".join(c if c.isprintable() else " " for c in line)
    return f"line {number} is not valid TOML: `{shown}`. {cause}"
