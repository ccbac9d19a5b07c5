"""Reads the tables that people save from spreadsheets and scripts. DuckDB does the parsing.

DuckDB's own guess at a layout can skip rows of data without a word, and splits `1,5;2,5` at the
commas. So the layout is settled here from the first rows, and DuckDB then reads strictly.
"""

import csv
import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marketsim.errors import InputError, suggest

Cell = int | float | str | None
MOST_COLUMNS = 5000
_SAMPLE_ROWS = 200
_HAND_EDITED_BYTES = 10_000_000
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_TRUTHS = ("false", "true")
_SPACES = "\u00a0\u202f"  # French spreadsheets group thousands with these
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,\u00a0\u202f]*([eE][-+]?\d+)?")
_PLAIN = r"^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a fraction, or thousands?
_GROUPED = {
    ".": r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
    ",": r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?",
}
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class SmallTable(NamedTuple):
    """A cell is a number where it reads as one (`inf` too), None where empty, and else text."""

    header: list[str]
    rows: list[list[Cell]]


def read_small_table(path: str | Path, most_rows: int = 1_000_000) -> SmallTable:
    """The whole of a CSV file. A percentage stays text, with a decimal point: `80.5%`."""
    table = TextTable(path)
    return SmallTable(table.header, table.cells(most_rows))


def find_column(path: str | Path, header: Sequence[str], name: str) -> str:
    """The column that a user means: spelled exactly so, or else but for letter case."""
    matches = [column for column in header if column == name] or [
        column for column in header if column.casefold() == name.strip().casefold()
    ]
    if len(matches) > 1:
        raise InputError(f"{path}: {len(matches)} columns are named '{name}'. Rename all but one.")
    if not matches:
        listed = header if len(header) <= 40 else [*header[:20], "...", *header[-20:]]
        hint = suggest(name, header)
        raise InputError(
            f"{path}: there is no column '{name}'. {hint + ' ' if hint.endswith('?') else ''}"
            f"The columns are: {', '.join(listed)}."
        )
    return matches[0]


class TextTable:
    """A UTF-8 table split by commas, semicolons, tabs or bars, perhaps under a title."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._delimiter, self._skip, names, self._sample = _layout(self.path)
        self._width = len(names)
        if self._width > MOST_COLUMNS:
            raise InputError(f"{path} has {self._width:,} columns; the limit is {MOST_COLUMNS:,}.")
        # A first column with no name holds row numbers, as pandas and R write them.
        self._places = [
            i for i, name in enumerate(names) if name or (i > 0 and any(self._sampled(i)))
        ]
        self.header = [names[i] or f"column {i + 1}" for i in self._places]
        self._place_of = dict(zip(self.header, self._places, strict=True))
        self._mark, self._grouped = _notation(self._sample, self._delimiter)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of a column's first filled cells are numbers."""
        filled = [
            cell for cell in self._sampled(self._place_of[name]) if cell.lower() not in _MISSING
        ]
        numbers = [cell for cell in filled if _NUMBER.fullmatch(cell) or cell.lower() in _TRUTHS]
        return 2 * len(numbers) > len(filled)

    def cells(self, most_rows: int) -> list[list[Cell]]:
        rows: list[list[Cell]] = []
        for batch in self._read(self._places, 1 << 16):
            texts = [pc.utf8_trim_whitespace(column) for column in batch]
            columns = [map(_cell, t.to_pylist(), self._values(t).to_pylist()) for t in texts]
            rows += [list(row) for row in zip(*columns, strict=True) if set(row) != {None}]
            if len(rows) > most_rows:
                raise InputError(f"{self.path} has more than {most_rows:,} rows, the limit.")
        return rows

    def batches(
        self, numbers: Sequence[str], texts: Sequence[str], rows: int
    ) -> Iterator[list[np.ndarray]]:
        """The columns `numbers`, with NaN for an empty cell, and then the columns `texts`."""
        done, sums, last = 0, np.zeros(len(numbers)), np.zeros(len(numbers))
        for batch in self._read([self._place_of[name] for name in (*numbers, *texts)], rows):
            values = [self._numbers(*pair, done) for pair in zip(numbers, batch, strict=False)]
            finite = np.where(np.abs(values) < 1e100, values, 0)
            done, sums, last = done + len(batch[0]), sums + finite.sum(axis=1), finite[:, -1]
            yield values + [text.to_numpy(zero_copy_only=False) for text in batch[len(numbers) :]]
        summed = np.isclose(last, sums - last, rtol=1e-4, atol=0) & (last != 0)
        if done > 5 and summed.sum() >= max(2, np.count_nonzero(last)):
            raise InputError(f"{self.path}: the last row is the total of the others. Delete it.")

    def _sampled(self, place: int) -> list[str]:
        return [row[place] for row in self._sample if place < len(row)]

    def _values(self, cells: Any) -> Any:
        """Null where a cell is no number in this table's notation."""
        other = "," if self._mark == "." else "."
        with suppress(pa.ArrowInvalid):  # most columns need nothing more
            if self._mark == ".":
                return cells.cast(pa.float64())
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                return pc.replace_substring(cells, ",", ".").cast(pa.float64())
        text = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
        text = pc.replace_substring_regex(text, f"^[+]|[{_SPACES}]", "")
        allowed = pc.invert(pc.match_substring(text, other))
        if self._grouped:
            allowed = pc.or_(allowed, pc.match_substring_regex(text, f"^{_GROUPED[self._mark]}$"))
        plain = pc.replace_substring(pc.replace_substring(text, other, ""), ",", ".")
        allowed = pc.and_(allowed, pc.match_substring_regex(plain, _PLAIN, ignore_case=True))
        return pc.if_else(allowed, plain, None).cast(pa.float64())

    def _numbers(self, name: str, cells: Any, rows_above: int) -> np.ndarray:
        parsed = self._values(cells)
        values = parsed.to_numpy(zero_copy_only=False)
        if parsed.null_count == cells.null_count:
            return values
        words = pc.utf8_lower(pc.utf8_trim_whitespace(cells)).fill_null("")
        truths = pc.index_in(words, pa.array(_TRUTHS)).cast(pa.float64())
        known = pc.or_(parsed.is_valid(), pc.is_in(words, pa.array(_MISSING + _TRUTHS)))
        if (row := pc.index(known, False).as_py()) < 0:
            return pc.coalesce(parsed, truths).to_numpy(zero_copy_only=False)
        cell, remedy = cells[row].as_py().strip(), "Correct it, or empty it to drop the row."
        if _NUMBER.fullmatch(cell):
            remedy = (
                f"The table's decimal mark seems to be '{self._mark}'. Use one mark throughout, "
                "and no thousands separators."
            )
        raise InputError(
            f"{self.path}: column '{name}' has '{cell[:40]}' in row {rows_above + row + 1:,} "
            f"below the header, which cannot be read as a number. {remedy}"
        )

    def _read(self, places: Sequence[int], size: int) -> Iterator[list[Any]]:
        """Arrow columns of text, without blank rows. No text of the user's enters the SQL."""
        cells = [f"c{i}" for i in range(self._width)]
        try:
            with _tidied(self.path) as path, duckdb.connect(config=_OFFLINE) as connection:
                connection.execute("set enable_progress_bar = false")
                rows = connection.read_csv(
                    glob.escape(str(path.resolve())),
                    auto_detect=False,
                    header=False,
                    skiprows=self._skip,
                    sep=self._delimiter,
                    quotechar='"',
                    escapechar='"',
                    hive_partitioning=False,
                    columns=dict.fromkeys(cells, "varchar"),
                )
                rows = rows.filter(f"coalesce({', '.join(cells)}) is not null")
                rows = rows.project(", ".join(f"c{at} as v{i}" for i, at in enumerate(places)))
                # Older versions of DuckDB have only the second name.
                stream = getattr(rows, "to_arrow_reader", None) or rows.fetch_arrow_reader
                yield from (batch.columns for batch in stream(size) if batch.num_rows)
        except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError
            raise InputError(f"{self.path}: {_cause(str(error))}") from None


@contextmanager
def _tidied(path: Path) -> Iterator[Path]:
    """Editing by hand leaves mixed line ends and lines of spaces, which DuckDB refuses."""
    if path.stat().st_size > _HAND_EDITED_BYTES:
        yield path
        return
    lines = path.read_bytes().splitlines()
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        copy.write_bytes(b"".join((line if line.strip() else b"") + b"\n" for line in lines))
        yield copy


def _cell(text: str | None, value: float | None) -> Cell:
    if not text:
        return None
    if value is None or value != value:
        return re.sub(r"^(\d+),(\d+\s*%)$", r"\1.\2", text)
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,30}", text) else value


def _cause(message: str) -> str:
    line = re.search(r"Line: (\d+)", message)
    where = f"line {line[1]}" if line else "a line"
    if "unicode" in message:
        return f"{where} is not UTF-8 text. Save the table as CSV UTF-8."
    if "Expected Number of Columns" in message:
        return (
            f"{where} does not have one cell for each column of the header. "
            "Correct it, or delete it if it is a note or only spaces."
        )
    if "quote" in message and line:
        return f"{where} has a quotation mark that is not closed. Correct or delete it."
    if "invalid state" in message:
        return (
            "the rows cannot be told apart, as when line endings are mixed. Save it again as CSV."
        )
    return f"it cannot be read as a table. {message.splitlines()[0][:200]}"


def _first_rows(path: Path, delimiter: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, each after its line number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            return list(islice((row for row in rows if any(row[1])), _SAMPLE_ROWS))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the table as CSV UTF-8.") from None
    except csv.Error:  # a cell of over 128 kB: not this delimiter
        return []


def _layout(path: Path) -> tuple[str, int, list[str], list[list[str]]]:
    """The delimiter, the header's line number, the header, and the first rows below it."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Give the path of a table.")
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save the sheet as CSV UTF-8, and give that file.")
    for delimiter in "\t;|,":  # commas come last, as they may be decimal marks
        rows = _first_rows(path, delimiter)
        if 2 * sum(len(cells) > 1 for _, cells in rows) > len(rows):
            break
    if not rows:
        raise InputError(f"{path} holds no table. It needs a header row, and rows of data below.")
    fullest = max(sum(map(bool, cells)) for _, cells in rows)
    # A title fills few cells. A header fills most, or all but the one over the row numbers.
    at = next(
        i
        for i, (_, cells) in enumerate(rows)
        if 2 * sum(map(bool, cells)) > fullest or (not cells[0] and all(cells[1:]))
    )
    if delimiter == "," and fullest == 2 and len(rows[0][1]) == 1 and _all_numbers(rows[at][1]):
        delimiter, rows, at = ";", _first_rows(path, ";"), 0  # one column of decimal commas
    while (
        at + 2 < len(rows) and len(rows[at][1]) < len(rows[at + 1][1]) and _wordy(rows[at + 1][1])
    ):
        at += 1  # a title that happens to hold the delimiter
    line, names = rows[at]
    if _all_numbers(names):
        raise InputError(
            f"{path}: line {line} holds only numbers. Add a header row of names above."
        )
    return delimiter, line, names, [cells for _, cells in rows[at + 1 :]]


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _wordy(cells: list[str]) -> bool:
    return not any(map(_NUMBER.fullmatch, cells))


def _notation(rows: list[list[str]], delimiter: str) -> tuple[str, bool]:
    """The decimal mark, and whether the other mark groups thousands, by the cells that show it."""
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    votes: Counter[str] = Counter()
    grouped = set()
    for cell in numbers:
        if _EITHER_WAY.fullmatch(cell):
            continue
        if cell.count(".") + cell.count(",") == 1:
            votes["." if "." in cell else ","] += 1
            continue
        for mark, pattern in _GROUPED.items():
            if re.fullmatch(pattern, cell):
                votes[mark] += 1
                grouped.add(mark)
    mark = votes.most_common(1)[0][0] if votes else "," if delimiter == ";" else "."
    return mark, mark in grouped
