"""Tables as people save them give the clean result, or a message that names the cause."""

import math
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marketsim import tabular
from marketsim.errors import InputError
from marketsim.tabular import TextTable, find_column, read_small_table

CLEAN = (["a", "b", "é"], [[1.5, -2000, "x"], [0.25, 3, "y z"]])


def saved(folder, content, name="table.csv"):
    path = Path(folder, name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def numbers(path, *names):
    batches = TextTable(path).batches(names, [], 1000)
    return np.hstack(list(batches)).T


@pytest.mark.parametrize(
    "text",
    [
        "a,b,é\n1.5,-2000,x\n0.25,3,y z",
        "\ufeffa,b,é\r\n1.5,-2000,x\r\n0.25,3,y z\r\n",
        "a;b;é\n1,5;-2000;x\n0,25;3;y z\n",
        "a;b;é\n1.5;-2000;x\n0.25;3;y z\n",
        "a;b;é\n1,5;-2.000,0;x\n0,25;3;y z\n",
        "a;b;é\n1,5;−2\u202f000;x\n0,25;3;y z\n",
        'a,b,é\n"1,5",-2000,x\n"0,25",3,"y z"\n',
        'a,b,é\n1.5,"-2,000.0",x\n0.25,3,y z\n',
        "a\tb\té\n1.5\t-2e3\tx\n.25\t+3\ty z\n",
        "a, b, é\n 1.5 , -2000, x\n0.25, 3, y z \n",
        "My runs\n\na,b,é\n1.5,-2000,x\n0.25,3,y z\n",
        "Runs, all of them\na,b,é\n1.5,-2000,x\n0.25,3,y z\n",
        "My runs;;\n;;\na;b;é\n1,5;-2000;x\n;;\n0,25;3;y z\n;;\n",
        "sep=;\na;b;é\n1,5;-2000;x\n0,25;3;y z\n",
        ",a,b,é\n0,1.5,-2000,x\n1,0.25,3,y z\n",
        "a,b,é,\n1.5,-2000,x,\n0.25,3,y z,\n",
    ],
)
def test_every_spelling_gives_the_same_table(tmp_path, text):
    assert read_small_table(saved(tmp_path, text)) == CLEAN


def test_cells_keep_their_kind(tmp_path):
    path = saved(tmp_path, "tau;seed;safety\n80,5%;9007199254740993;mixture\ninf;;=1+1\n")
    assert read_small_table(path).rows == [
        ["80.5%", 9007199254740993, "mixture"],
        [math.inf, None, "=1+1"],
    ]


@pytest.mark.parametrize(
    ("text", "rows"),
    [("tau\n0,5\n0,75\n", [[0.5], [0.75]]), ("a;b\n1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]])],
)
def test_decimal_commas_are_not_taken_for_separators(tmp_path, text, rows):
    assert read_small_table(saved(tmp_path, text)).rows == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no table"),
        ("1,2\n3,4\n", "Add a header row"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 does not have one cell for each column"),
        ("a,b\n1,2\n3,4\nSource: ours\n", "line 4"),
        ("é,a,b\n1,2,3\n".encode("latin-1"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"a,b,c\n" + b"1,2,x\n" * 9000 + b"1,2,\xe9\n", "not UTF-8"),
        ("a,b\n1,2\n3,#DIV/0!\n", "column 'b' has '#DIV/0!' in row 2"),
        ('a,b\n0.5,"1,234"\n', "has '1,234'.*decimal mark"),
        ("a;b\n0,5;1.234\n", "has '1.234'.*decimal mark"),
        ("a,b\n" + "1,2\n" * 6 + "6,12\n", "the last row is the total"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        numbers(saved(tmp_path, content), "a", "b")


def test_missing_marks_and_truth_values(tmp_path):
    found = numbers(saved(tmp_path, "a,b\n,TRUE\nNA,false\nn/a,True\n4,#N/A\n"), "a", "b")
    np.testing.assert_array_equal(found, [[np.nan, 1], [np.nan, 0], [np.nan, 1], [4, np.nan]])


def test_names_stay_text(tmp_path):
    saved(tmp_path, "a,b\n9,9\n", "runs1.csv")
    path = saved(tmp_path, 'it\'s,"x""; --"\n1,2\n', "runs[1].csv")
    assert read_small_table(path) == (["it's", 'x"; --'], [[1, 2]])


def test_limits_and_other_kinds_of_file(tmp_path):
    with pytest.raises(InputError, match="more than 2 rows"):
        read_small_table(saved(tmp_path, "a\n1\n2\n3\n"), most_rows=2)
    with pytest.raises(InputError, match="Save the sheet as CSV"):
        read_small_table(saved(tmp_path, b"PK", "book.xlsx"))
    with pytest.raises(InputError, match="no such file"):
        read_small_table(tmp_path / "absent.csv")


def test_finding_a_column():
    assert find_column("t.csv", ["Loss", "n", "N"], "loss") == "Loss"
    assert find_column("t.csv", ["Loss", "n", "N"], "N") == "N"
    with pytest.raises(InputError, match=r"Did you mean 'Loss'\? The columns are: Loss, n\."):
        find_column("t.csv", ["Loss", "n"], "los")
    with pytest.raises(InputError, match="2 columns are named 'n'"):
        find_column("t.csv", ["n", "n"], "n")


def test_duckdb_may_not_fetch_extensions(tmp_path, monkeypatch):
    allowed, connect = [], duckdb.connect

    def watched(**options):
        connection = connect(**options)
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
            allowed.append(connection.execute(f"select current_setting('{setting}')").fetchone()[0])
        return connection

    monkeypatch.setattr(tabular.duckdb, "connect", watched)
    read_small_table(saved(tmp_path, "a\n1\n"))
    assert allowed == [False, False]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 2), min_size=1, max_size=4),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|."]),
    st.sampled_from(["", "A title\n"]),
)
def test_numbers_come_back_to_the_last_bit(rows, style, title):
    rows = [(0.5, 0.25), *rows]
    lines = [style[0].join(repr(x).replace(".", style[1]) for x in row) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        path = saved(folder, f"{title}a{style[0]}b\n" + "\n".join(lines))
        np.testing.assert_array_equal(numbers(path, "a", "b"), rows)


@pytest.mark.parametrize("text", [b"a,b\r\n1,2\n3,4\r", b"a,b\n1,2\n  \n3,4\n \t\n"])
def test_a_table_edited_by_hand(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text)
    assert read_small_table(tmp_path / "t.csv") == (["a", "b"], [[1, 2], [3, 4]])
