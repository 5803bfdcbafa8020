import contextlib
import csv

import numpy as np
import pandas as pd
import pytest

from cvxfqi.errors import InputError
from cvxfqi.tables import (
    escape_control_characters,
    read_arrays,
    read_table,
    write_arrays,
    write_csv,
)

CLEAN = "site,dose,count,score\nZürich,0.5,1200,-1.25\nNA,1.125,7,3\nZürich,2,3400,4.5\n"
VALUES = [[0.5, 1200, -1.25], [1.125, 7, 3], [2, 3400, 4.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FILE_VARIANTS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("3400", "3.400"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "tabs": EUROPEAN.replace(";", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-le without a mark": CLEAN.encode("utf-16-le"),
    "utf-16-be without a mark": CLEAN.encode("utf-16-be"),
    "commented header": "# " + CLEAN,
    "commented header, no space": "#" + CLEAN,
    "commented header, tabs": "#\t" + CLEAN.replace(",", "\t"),
    "comments and a commented header": "# Trial 7\n#\n\n# " + CLEAN.replace(",", " "),
    "comment with as many cells": "# one, two, three, four\n" + CLEAN,
    "comment with more words": "# exported on a Friday in May\n" + CLEAN.replace(",", " "),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Trial 7, spring,,\n,,,\n" + CLEAN,
    "wide title": "Doses, counts, and scores\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "sep line": "sep=;\n" + EUROPEAN,
    "names": CLEAN.replace("site,dose", " SITE , Dose "),
    "spaces": CLEAN.replace(",", " , "),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "combining accent": CLEAN.replace("ü", "u\u0308", 1),
    "R's write.table": "".join(
        f'"{i}" ' * (i > 0) + row.replace(",", " ") + "\n"
        for i, row in enumerate(CLEAN.splitlines())
    ),
    "row numbers": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def read_content(tmp_path):
    def read(content):
        file = tmp_path / "table.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(file)

    return read


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_gives_the_original_values(read_content, variant):
    table = read_content(FILE_VARIANTS[variant])
    assert [name.lower() for name in table.names] == ["site", "dose", "count", "score"]
    assert table.read_matrix(["dose", "count", "score"]).tolist() == VALUES
    assert table.read_labels("site") == ["Zürich", "NA", "Zürich"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("t,y\n", "no rows"),
        ("t,y\na,1\nb,\nc,2\n", "line 3, column 'y': '' is a missing value"),
        ("t,y\na,1\nb,#DIV/0!\n", "line 3, column 'y': '#DIV/0!' is not a finite number"),
        ("t,y\na,1\nb,inf\n", "'inf' is not a finite number"),
        ("t;y\na;1.234\nb;2\n", "could be 1.234 or 1234"),
        ('t,y\na,"1,234"\nb,2\n', "could be 1.234 or 1234"),
        ("t;y\na;1,5\nb;2.5\n", "line 3"),
        ("t,y\na,1\nb,2,5\n", "line 3: 3 cells"),
        ('y,t\n1,a\n2,"b\n3,c\n4,d\n', 'line 3: a " opens a cell'),
        ('y,t\n1,a\n2,"b\n3,c\n4,d"\n5,e\n', 'line 3: a " opens a cell'),
        ("t,y\na,1\nb,2\nTotal,3\n", "summary row"),
        ("t,y,y\na,1,2\n", "several columns named 'y'"),
        ("% t y\n1 2\n3 4\n", "line 2: 2 cells, but the header has 3"),
        ("t y z\na 1 2\nb  3\nc 4 5\n", "line 3: 2 cells"),
        ("2019,2020\n1990,1995\n", "line 1 is ambiguous: 2019, 2020 could be a header of years"),
        ("1,2\n3,4\n", "line 1 is ambiguous"),
        ("t,z\na,1\n", "no column 'y'"),
        ("t,y\neast,1\nEast,2\n", "is ambiguous beside 'east'"),
        ("t,y\na,1\n,2\n", "line 3, column 't'"),
        (b"PK\x03\x04" + bytes(range(32)) * 9, "save it as CSV"),
    ],
)
def test_invalid_table_error_names_the_cause(read_content, content, cause):
    with pytest.raises(InputError, match=cause):
        table = read_content(content)
        table.read_numbers("y"), table.read_labels("t")


def test_a_file_without_header_keeps_its_first_row(read_content):
    assert read_content("5,-2.5\n3,4\n").read_matrix(["1", "2"]).tolist() == [[5, -2.5], [3, 4]]
    assert read_content("0,1\n3,4\n").read_matrix(["0", "1"]).tolist() == [[3, 4]]


def test_a_separator_inside_a_text_column_does_not_split_it(read_content):
    assert read_content('x,tags\n1,"a; b"\n2,c;d\n').read_labels("tags") == ["a; b", "c;d"]


def test_empty_cell_in_unused_column_is_accepted(read_content):
    table = read_content("t,x,X,note\n1,1,true,\n2.0,,false,late\n2,3,true,\n")
    assert table.read_numbers("X").tolist() == [1, 0, 1]
    assert table.drop_incomplete_rows(["x"], ["t"]).read_numbers("x").tolist() == [1, 3]
    assert {k: v.tolist() for k, v in table.group_rows("t").items()} == {"1": [0], "2": [1, 2]}
    assert [table.is_numeric(name) for name in table.names] == [True, True, True, False]


def test_formulas_and_control_characters_are_escaped(tmp_path):
    write_csv(tmp_path / "out.csv", ["=1+1", "-2"], [["@x", np.float64(-0.1)], [" -a", 3]])
    with open(tmp_path / "out.csv", newline="") as file:
        assert list(csv.reader(file)) == [["'=1+1", "-2"], ["'@x", "-0.1"], ["' -a", "3"]]
    assert escape_control_characters("é\x1b[31m\n") == "é\\x1b[31m\\n"


def test_archives_round_trip_and_never_unpickle(tmp_path):
    file = tmp_path / "data.NPZ"
    write_arrays(file, {"X": np.eye(2), "names": ["a", "b"]})
    assert read_arrays(file)["names"].tolist() == ["a", "b"]
    with open(file, "wb") as stream:
        np.savez(stream, X=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="never unpickled"):
        read_arrays(file)
    file.write_text("x,y\n")
    with pytest.raises(InputError, match=r"not an \.npz"):
        read_arrays(file)


def test_quoted_cell_may_span_two_lines(read_content):
    table = read_content('x,y,note\n1,2,"late,\nbut done"\n3,4,\n')
    assert table.read_matrix(["x", "y"]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("other", ["late", '"3,4"'])
def test_comma_in_text_column_does_not_determine_the_decimal_mark(read_content, other):
    table = read_content(f'y,note\n1.125,"1,2"\n2.375,{other}\n')
    with pytest.raises(InputError, match=r"could be 1\.125 or 1125"):
        table.read_numbers("y")


def test_an_unnamed_first_column_of_fractions_is_data(read_content):
    table = read_content(",y\n0.5,1\n1.5,2\n")
    assert table.read_matrix(table.names).tolist() == [[0.5, 1], [1.5, 2]]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("header", ["y a b", "y, a, b", "Trial 7 of 9\ny{0}a{0}b"])
def test_savetxt_header_names_the_columns(tmp_path, header, delimiter):
    values = np.random.default_rng(0).normal(size=(4, 3))
    np.savetxt(tmp_path / "t.txt", values, delimiter=delimiter, header=header.format(delimiter))
    table = read_table(tmp_path / "t.txt")
    assert table.names == ["y", "a", "b"]
    np.testing.assert_array_equal(table.read_matrix(table.names), values)


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("#,y\n1,5\n2,6\n", "#", [1, 2]),
        ("# y\n1 5\n2 6\n", "y", [5, 6]),
        ("# of visits,y\n1,5\n2,6\n", "# of visits", [1, 2]),
        ("#id,y\n#1,5\n#2,6\n", "y", [5, 6]),
        ("# no names are given\n7 5\n2 6\n", "2", [5, 6]),
        ("# Sales by site\nsite,2019,2020\na,1,2\n", "2020", [2]),
        ("2019,2020\n0.5,3\n1.5,4\n", "2020", [3, 4]),
        (",2019,2020\n0,1990,1995\n", "2020", [1995]),
        ("# 2019,2020\n1990,1995\n", "2020", [1995]),
        ("nan,7\n1,8\n", "2", [7, 8]),
        ("body mass\n1\n2\n", "body mass", [1, 2]),
    ],
)
def test_header_with_comment_mark_or_numbers(read_content, content, name, expected):
    assert read_content(content).read_numbers(name).tolist() == expected


@pytest.mark.parametrize("index", [None, [7, 3], [[1, 1], [4, 5]]])
@pytest.mark.parametrize("save_count", [1, 2, 3])
def test_saved_pandas_index_is_not_a_data_column(tmp_path, index, save_count):
    frame = pd.DataFrame({"x": [1, 2], "y": [3, 4]}, index=index)
    for _ in range(save_count):
        frame.to_csv(tmp_path / "t.csv")
        frame = pd.read_csv(tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv")
    assert table.names == ["x", "y"] and table.read_matrix(table.names).tolist() == [[1, 3], [2, 4]]


def test_printed_data_frame_is_read_without_its_index(read_content):
    table = read_content(pd.DataFrame({"x": [1, 2], "y": [3, 4]}).to_string())
    assert table.read_matrix(table.names).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_corrupt_archive_raises_input_error_or_is_read_correctly(tmp_path, save):
    file = tmp_path / "data.npz"
    save(file, X=np.eye(2))
    content = file.read_bytes()
    for index, byte in enumerate(content):
        for suffix in b"", *(bytes([byte ^ bits]) + content[index + 1 :] for bits in (1, 255)):
            file.write_bytes(content[:index] + suffix)
            with contextlib.suppress(InputError):
                assert all(np.array_equal(X, np.eye(2)) for X in read_arrays(file).values())


def test_archive_with_corrupt_shape_is_refused(tmp_path):
    file = tmp_path / "data.npz"
    np.savez(file, y=np.zeros(9000))
    file.write_bytes(file.read_bytes().replace(b"(9000,)", b"(1000,)"))
    with pytest.raises(InputError, match="damaged"):
        read_arrays(file)
