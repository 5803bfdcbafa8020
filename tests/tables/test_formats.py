"""Workbooks, Parquet, gzipped text and MATLAB files, as their usual writers save them."""

import datetime
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from cvxfqi.errors import InputError
from cvxfqi.tables import read_table
from cvxfqi.tables.datasets import read_bound_features, read_dataset

HEADER = ["site", "dose", "y"]
ROWS = [["a", 1.125, 0.1], ["a", 1200, -2.5e-9], ["b", 2.375, 3], ["b", 4, 0.3333333333333333]]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
X, y = np.arange(12.0).reshape(4, 3) ** 2, np.array([0.5, -1, 2, 3])


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_is_frame(path, **options):
    data = read_dataset(path, ["y"], **options)
    assert data.features == ["site=a", "site=b", "dose"]
    assert data.X.tolist() == [[site == "a", site == "b", dose] for site, dose, _ in ROWS]
    assert data.y.tolist() == FRAME.y.tolist()


def write_workbook(rows, cells=(), merged=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for coordinate, value in dict(cells).items():
        workbook.active[coordinate] = value
    for cell_range in merged:
        workbook.active.merge_cells(cell_range)
    workbook.create_sheet("empty")
    workbook.save("book.xlsx")
    return "book.xlsx"


def store_formula_result(result):
    """openpyxl stores no result for a formula; a spreadsheet program does."""
    with zipfile.ZipFile("book.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("book.xlsx", "w") as archive:
        for name, content in members.items():
            for empty in b"<v />", b"<v></v>", b"<v/>":
                content = content.replace(empty, b"<v>%d</v>" % result)
            archive.writestr(name, content)


@pytest.mark.parametrize("index", [None, [7, 3, 5, 1], [[1, 1, 2, 2], list("wxyz")]])
@pytest.mark.parametrize(
    ("name", "method"),
    [("t.XLSX", "to_excel"), ("t.parquet", "to_parquet"), ("t.csv.gz", "to_csv")],
)
def test_data_frame_is_read_without_its_index(name, method, index):
    options = {"engine": "openpyxl"} if method == "to_excel" else {}
    getattr(pd.DataFrame(ROWS, index, HEADER), method)(Path(name), **options)
    assert_is_frame(name)


@pytest.mark.parametrize(
    ("rows", "cells", "merged"),
    [
        ([["Trial 7"], [], HEADER, *ROWS[:2], [], *ROWS[2:]], {}, ["A1:C1"]),
        ([[], *([None, None, *row] for row in [HEADER, *ROWS])], {"A1": "Trial 7"}, []),
        ([["site", "measured", None], [None, "dose", "y"], *ROWS], {}, ["A1:A2", "B1:C1"]),
        ([HEADER, *ROWS], {}, ["A2:A3", "A4:A5"]),
        ([HEADER, *ROWS], {"B3": " 1200", "B5": "4.0"}, []),
        ([HEADER, *ROWS], {"B3": "1.200,0", "B5": "4,0"}, []),
    ],
    ids=["title", "margin", "two header rows", "merged labels", "text", "decimal comma in text"],
)
def test_workbook_layout_gives_the_original_values(rows, cells, merged):
    assert_is_frame(write_workbook(rows, cells, merged))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"B3": None}, "row 3, column 'dose': '' is a missing value"),
        ({"B3": "#DIV/0!"}, "'#DIV/0!' is not a finite number"),
        ({"B3": datetime.date(2020, 1, 2)}, "'2020-01-02 00:00:00' is not a finite number"),
        ({"B3": "1,200"}, "could be 1.2 or 1200"),
        ({"B3": "=600*2"}, "cell B3: the formula has no computed result"),
        ({"B6": "=SUM(B2:B5)", "C6": "=SUM(C2:C5)"}, "cell B6: .* summary row"),
        ({"E3": "check this"}, "row 3: 'check this' is in a column without a name"),
    ],
)
def test_doubtful_workbook_cell_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(write_workbook([HEADER, *ROWS], cells), ["y"])


def test_formula_gives_its_stored_result_unless_that_is_a_placeholder():
    path = write_workbook([HEADER, *ROWS], {"B3": "=600*2"})
    store_formula_result(1200)
    assert_is_frame(path)
    write_workbook([HEADER, *ROWS], {"B3": "=600*2"})
    store_formula_result(0)  # as XlsxWriter does
    with pytest.raises(InputError, match="no computed result"):
        read_table(path)


def test_one_of_several_sheets_must_be_named():
    with pd.ExcelWriter("book.xlsx") as writer:
        FRAME.assign(y=0).to_excel(writer, sheet_name="Draft")
        FRAME.to_excel(writer, sheet_name="Final")
    assert_is_frame("book.xlsx", sheet="final")
    for sheet in None, "Other":
        with pytest.raises(InputError, match="'Draft', 'Final'"):
            read_table("book.xlsx", sheet)


def test_parquet_categoricals_nulls_and_named_index():
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([10, 20, 10, 20, 10, None]),
            "count": pd.array([1, 2, 3, 4, None, 6], "Int64"),
            "flag": [True, False] * 3,
            "y": np.float32(0.1),
        },
        index=pd.Index(range(100, 106), name="id").astype("int32"),
    )
    frame.to_parquet("t.parquet")
    with pytest.raises(InputError, match="row 6, column 'code'"):
        read_dataset("t.parquet", ["y"])
    data = read_dataset("t.parquet", ["y"], drop_incomplete=True)
    assert data.features == ["code=10", "code=20", "count", "flag"]
    assert data.X.tolist() == [[1, 0, 1, 1], [0, 1, 2, 0], [1, 0, 3, 1], [0, 1, 4, 0]]
    assert data.y.tolist() == [float(np.float32(0.1))] * 4


def make_cell_array(*items):
    cells = np.empty(len(items), dtype=object)
    cells[:] = items
    return cells


def test_matlab_sparse_matrix_column_vectors_and_names():
    variables = {"A": sp.csc_array(X), "b": y[:, None], "task": [1, 2, 1, 2], "other": {"a": 1}}
    variables["sample_weight"] = make_cell_array(1, 2, 3, 4)
    for names in ["age", "b", "dose"], make_cell_array("age", "b", "dose"):
        scipy.io.savemat("t.mat", variables | {"feature_names": names})
        data = read_dataset("t.mat", ["b"], feature=["A"])
        assert (data.features, data.tasks) == (["age", "b", "dose"], ["1", "2"])
        assert data.X[1].toarray().tolist() == X[1::2].tolist() and data.y[1].tolist() == [-1, 3]
    assert data.sample_weight[1].tolist() == [2, 4]
    assert read_bound_features(data, None)[0].shape == X.shape


def test_matlab_cells_are_tasks_even_of_one_row():
    variables = {"X": make_cell_array(X[:3], X[3:]), "y": make_cell_array(y[:3, None], y[3:, None])}
    scipy.io.savemat("t.mat", variables)
    data = read_dataset("t.mat")
    assert np.vstack(data.X).tolist() == X.tolist() and np.hstack(data.y).tolist() == y.tolist()


def test_matlab_version_7_3_is_transposed_back():
    with h5py.File("t.mat", "w", userblock_size=512) as file:
        for name, values in {"X": X[:3], "y": y[:3, None]}.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with open("t.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    data = read_dataset("t.mat")
    assert data.X.tolist() == X[:3].tolist() and data.y.tolist() == y[:3].tolist()


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"A": X, "b": y}, r"no array 'X'; it has \['A', 'b'\]"),
        ({"X": {"values": X}, "y": y}, "X is a struct"),
        ({"X": np.ones((2, 2, 2)), "y": np.ones((2, 2))}, "use a cell array"),
        ({"X": make_cell_array(X, X[:2]), "y": y}, "both be cell arrays"),
        ({"X": X * 1j, "y": y}, "not a real number"),
    ],
)
def test_invalid_matlab_variables_are_refused(variables, cause):
    scipy.io.savemat("t.mat", variables)
    with pytest.raises(InputError, match=cause):
        read_dataset("t.mat")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".mat", ".csv.gz"])
@pytest.mark.parametrize("content", ["", FRAME.to_csv()], ids=["empty", "text"])
def test_file_of_another_format_is_refused(suffix, content):
    Path(f"t{suffix}").write_text(content)
    with pytest.raises(InputError, match=r"is not a readable|is empty"):
        read_dataset(f"t{suffix}", ["y"])


@pytest.mark.parametrize(
    ("suffix", "library"), [(".xlsx", "openpyxl"), (".parquet", "pyarrow"), (".mat", "pymatreader")]
)
def test_missing_library_names_the_extra(suffix, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"pip install 'cvxfqi\[files\]'"):
        read_dataset(f"t{suffix}", ["y"])
