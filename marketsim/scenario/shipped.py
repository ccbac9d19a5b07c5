"""The scenarios that come with marketsim."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel holds them inside the package, and a checkout beside it.
_FOLDER = (
    _PACKAGE / "scenarios" if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent / "scenarios"
)


def shipped_scenarios() -> dict[str, Path]:
    paths = sorted(_FOLDER.glob("*.toml"), key=lambda path: (path.stem != "entry", path.stem))
    return {path.stem: path for path in paths}


def describe(path: Path) -> str:
    """A shipped scenario's first line is a comment that asks its question."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
