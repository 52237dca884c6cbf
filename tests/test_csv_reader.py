import subprocess

import numpy as np
import pytest

from pyrlm.csv_reader import read_csv

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(content, formula=None, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_csv(path, formula, **options)

    return read


def assert_equals_sample(data, index):
    assert list(data.columns) == ["y", "my x", "g"]
    assert list(data.index) == index
    np.testing.assert_array_equal(data[["y", "my x"]], [[1.5, 1], [np.nan, 2], [-2e-3, np.nan]])
    assert data.g.tolist() == ["None", "Café", "null"]


PLAIN = "y,my x,g\n1.5,1,None\nNA,2,Café\n-2e-3,,null\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PLAIN, {}),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), {}),
        (PLAIN.replace("\n", "\r"), {}),
        (PLAIN.replace(",", "\t"), {}),
        (PLAIN.replace(",", ";"), {}),
        (PLAIN.replace(",", ";").replace(".", ","), {}),
        (PLAIN.replace(",", " , "), {}),
        (PLAIN.replace("\n", ",\n"), {}),
        (PLAIN.replace("\n", ",\n").replace("g,", "g"), {}),
        ("\n" + PLAIN.replace("\n", "\n\n"), {}),
        (PLAIN.replace(",", "|"), {}),
        (PLAIN.replace(",", ":"), {"sep": ":"}),
        (PLAIN.replace(",", "\t").replace(".", ","), {}),
        (PLAIN.replace("1.5", '"1,5"'), {}),
        ("sep=;\n" + PLAIN.replace(",", ";"), {}),
        *((PLAIN.replace("NA", cell), {}) for cell in ("na", "Na", "nan", "n/a", "#N/A", "NULL")),
        (PLAIN.replace("é", "e\u0301"), {}),
        (PLAIN.replace("1.5", '"1,5"'), {"decimal": ","}),
        (PLAIN.replace("NA", "-999"), {"na": ["-999"]}),
        ("Trial 7\n" + PLAIN, {"skip": 1}),
        (PLAIN.encode("cp1252"), {"encoding": "cp1252"}),
        (PLAIN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_dialects_give_the_same_table(read, content, options):
    assert_equals_sample(read(content, **options), [1, 2, 3])


@pytest.mark.parametrize("prefix", ['"",', ",", ""])
def test_row_names_are_not_a_column(read, prefix):
    content = f'{prefix}"y","my x","g"\n"01",1.5,1,"None"\n"2",NA,2,"Café"\n"3",-0.002,NA,"null"\n'
    assert_equals_sample(read(content), ["01", "2", "3"])


def test_row_names_are_found_when_the_first_row_ends_in_an_empty_cell(read):
    data = read('"y"\t"x"\n"NA"\t1\t\n"NZ"\t2\t5\n')
    assert (list(data.index), data.y.tolist(), data.x["NZ"]) == (["NA", "NZ"], [1, 2], 5)


def test_level_named_total_is_kept(read):
    assert read("y,removal\n1,Partial\n2,None\n4,Total\n").y.tolist() == [1, 2, 4]


def test_doubles_are_read_exactly(read):
    rng = np.random.default_rng(1)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, size=2000)
    data = read("x\n" + "\n".join(f"{value:.17g}" for value in values))
    np.testing.assert_array_equal(data.x, values)


def test_logicals(read):
    data = read("long,short,sex\nTRUE,T,F\nNA,,M\nFALSE,F,F\n")
    assert data.long.dropna().tolist() == data.short.dropna().tolist() == [True, False]
    assert data.sex.tolist() == ["F", "M", "F"]


def test_mostly_text_column_is_read_as_text(read):
    models = ["626", *"abcdefghijk"]
    assert read("model\n" + "\n".join(models)).model.tolist() == models
    with pytest.raises(ValueError, match="row 2 has 'lost'"):
        read("x\n626\n" + "lost\n" * 30)


def test_duplicate_column_names_are_preserved(read):
    assert list(read("y,x,x\n1,2,3\n").columns) == ["y", "x", "x"]


CLEAN = {"x": [6.1, 3.16, 1.33, 8.98, 4.0], "y": [14.19, 9.11, 5.5, 21.39, 11.0]}
CLEAN_ROWS = [f"{x},{y}" for x, y in zip(*CLEAN.values(), strict=True)]


@pytest.mark.parametrize("formula", [None, "y ~ x"])
@pytest.mark.parametrize(("sep", "decimal"), [",.", ";,", ";.", "\t,"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Trial 3 results\n", ""),
        ("Trial 3, March 2024\n", "Source: lab, 2024\n"),
        ("Trial 3|\n|\n", "|\n|\n"),
        ("  \n\n", "\nEnd\n"),
        ("# exported 2024-01-31\n# by a, b; c\n", "# end\n"),
        ("Exported|2024-01-31\nRows|5\nUser|lab\n\n", "* two runs failed|\n"),
        ("```csv\n", "```"),
        ("", 'Measured twice, then averaged\n"See the\nprotocol"\n'),
    ],
)
def test_titles_and_notes_are_skipped(read, above, below, sep, decimal, formula):
    table = "\n".join(["x,y", *CLEAN_ROWS, ""]).translate(str.maketrans(",.", sep + decimal))
    data = read(above.replace("|", sep) + table + below.replace("|", sep), formula)
    assert data.to_dict("list") == CLEAN


def test_long_file_with_note_and_multiline_cells(read):
    rows = [f'{i},"first line\nsecond line"' for i in range(5000)]
    data = read("\n".join(["Title", "x,comment", *rows, "", "Source: lab"]))
    assert data.x.tolist() == list(range(5000))
    assert set(data.comment) == {"first line\nsecond line"}


def test_decimal_comma_and_error_line_beyond_the_sample(read):
    assert read("x\ty\n" + "1\t2\n" * 500 + "1\t2,5\n").y.tolist()[-2:] == [2, 2.5]
    with pytest.raises(ValueError, match="Expected 2 fields in line 503, saw 3"):
        read("Title\nx,y\n" + "1,2\n" * 500 + "1,2,3\n1,2\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;Mass (kg, dry)\n6,1;1\n", {"x": [6.1], "Mass (kg, dry)": [1]}),
        ('"x\n(mg)";y\n6,1;2\n', {"x\n(mg)": [6.1], "y": [2]}),
        ('"2019","2020"\n1,2\n', {"2019": [1], "2020": [2]}),
        ("Title\nNa,K\n1,2\n# a comment\n3,4\n", {"Na": [1, 3], "K": [2, 4]}),
        ("Title,\nm,g\n1,2\n", {"m": [1], "g": [2]}),
        ("body mass\n1.5\n2\n", {"body mass": [1.5, 2]}),
        ('g;y\n"a 1,2";1.5\nb;2\n', {"g": ["a 1,2", "b"], "y": [1.5, 2]}),
        ('"g","y"\n"a \\"b\\", c\\d",1\n', {"g": ['a "b", c\\d'], "y": [1]}),
        ('"g","y"\n"C:\\dir\\",1\n', {"g": ["C:\\dir\\"], "y": [1]}),
        ("y,g\n1,a;b\n2,c;d\n", {"y": [1, 2], "g": ["a;b", "c;d"]}),
        ("y   x\n1  2.5\n3  4\n", {"y": [1, 3], "x": [2.5, 4]}),
        ('y\n"1,200.5"\n987\n', {"y": [1200.5, 987]}),
        ('y,x\n"1,200",2.5\n', {"y": [1200], "x": [2.5]}),
        ("y;x\n2.538;1,5\n1\u00a0234;−2\n", {"y": [2538, 1234], "x": [1.5, -2]}),
        ("y;x\n1,5;2.5\n", {"y": [1.5], "x": [2.5]}),
        ("y;x\n1,234;2\n", {"y": [1.234], "x": [2]}),
        ("y,x\n1.234,2\n", {"y": [1.234], "x": [2]}),
        ("y,g\n1,Na\n2,Cl\n", {"y": [1, 2], "g": ["Na", "Cl"]}),
        ("a,b\ntrue,t\nFalse,F\n", {"a": [True, False], "b": [True, False]}),
        ("g,h\na,b\nc,d\n", {"g": ["a", "c"], "h": ["b", "d"]}),
        ("g,y\na,1\nb,2\n#7,3\n", {"g": ["a", "b", "#7"], "y": [1, 2, 3]}),
        ("g,y\nUT,1\nTX,2\nSD,1\n", {"g": ["UT", "TX", "SD"], "y": [1, 2, 1]}),
    ],
)
def test_cells_are_read_as_meant(read, content, expected):
    assert read(content).to_dict("list") == expected


def test_formula_identifies_the_header(read):
    assert list(read("Title\nid,2019,2020\na,1,2\n", "`2020` ~ `2019`")) == ["id", "2019", "2020"]
    assert list(read("Results,March\nx,y\n1,2\n", "y ~ x")) == ["x", "y"]


def test_last_row_without_values_is_kept(read):
    assert len(read("g,y\nNew York,1\nBoston,2\nSan Diego,\n")) == 3
    assert read("id,x,y\na,1,2\nb,3,4\nc,,\n").id.tolist() == ["a", "b", "c"]


def test_units_row_is_skipped_with_a_warning(read):
    with pytest.warns(UserWarning, match="taken for units"):
        assert read("\n".join(["x,y", "kg,(m)", *CLEAN_ROWS])).to_dict("list") == CLEAN


@pytest.mark.parametrize(
    "footer",
    [
        "Total,23.57,61.19",
        "Total,23.57,61.19\n,,",
        "TOTAL:,,61.19\nSource: lab,,",
        "Mean,4.71,12.2",
        "\nAverage,4.714,12.238\nSD,2.94,6.01\nn,5,5",
        ",23.57,61.19",
        "Summe,23.57,61.19",
    ],
)
@pytest.mark.parametrize("first_name", ["id", ""])
def test_summary_rows_are_skipped_with_a_warning(read, footer, first_name):
    rows = [f"r{i},{row}" for i, row in enumerate(CLEAN_ROWS)]
    with pytest.warns(UserWarning, match="summarizes the other rows"):
        data = read("\n".join([f"{first_name},x,y", *rows, footer]))
    assert data[["x", "y"]].to_dict("list") == CLEAN


def test_summary_label_in_a_numeric_column(read):
    with pytest.warns(UserWarning, match=r"row 6 \(Total\)"):
        assert read("\n".join(["x,y", *CLEAN_ROWS, "Total,61.19"])).to_dict("list") == CLEAN


def test_summary_label_can_be_declared_a_level(read):
    assert len(read("g,y\na,1\nb,2\nTotal,3\n", text=["g"])) == 3


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-02-01"),
        ("31.01.2024", "1.2.2024"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/2024", "2/1/2024"),
        ("1/31/24", "2/1/24"),
        ("2024/01/31", "2024/02/01"),
        ("31 Jan 2024", "1 Feb 2024"),
        ("31-JAN-2024", "01-FEB-2024"),
        ("January 31, 2024", "February 1, 2024"),
    ],
)
def test_dates_are_respelled_in_iso_8601(read, cells):
    data = read("day;y\n{};1\n{};2\nNA;3\n".format(*cells))
    assert data.day.fillna("").tolist() == ["2024-01-31", "2024-02-01", ""]


def test_ambiguous_dates_need_a_format_only_if_used(read):
    content = "day,y\n01/02/2024 13:30,1\n03/04/2024 09:00,2\n"
    assert read(content, date_format="%m/%d/%Y %H:%M").day[1] == "2024-01-02 13:30:00"
    for formula in ("y ~ 1", 'y ~ as.Date(day, "%d/%m/%Y")'):
        assert read(content, formula).day[1] == "01/02/2024 13:30"


def test_serial_dates_without_an_origin_warn(read):
    with pytest.warns(UserWarning, match='origin = "1899-12-30"'):
        read("day,y\n45304,1\n", "y ~ as.Date(day)")
    assert len(read("day,y\n45304,1\n", 'y ~ as.Date(day, origin = "1899-12-30")')) == 1
    assert len(read("day,y\n19735,1\n", "y ~ as.Date(day)")) == 1


def test_decimal_option_resolves_thousands_separator(read):
    content = "inc;y\n2.538;26\n987;11\n"
    assert read(content, decimal=",").inc.tolist() == [2538, 987]
    assert read(content, decimal=".").inc.tolist() == [2.538, 987]


def test_misspelled_level_warns(read):
    with pytest.warns(UserWarning, match="'Low' in one row and 'low' in 2"):
        read("g,y\nlow,1\nlow,2\nLow,3\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,x\n1,2\n2,?\n3,4\n", r"column 'x' holds numbers, but row 2 has '\?'.*na=\['\?'\]"),
        ('y,x\n1.5,"2,5"\n2,"3,5"\n', "column 'x' .* row 1 has '2,5'.*decimal=','"),
        ("inc;y\n2.538;26\n987;11\n", "'inc' is ambiguous: '2.538' in row 1.*decimal=','"),
        ('y,x\n1,"1,200"\n', "'x' is ambiguous: '1,200'"),
        ("y;x\n1,5;1\n2.5;2\n", "column 'y' holds numbers"),
        (",y\nb,1\na,?\n", r"row 'a' has '\?'"),
        ("g,y\na,1.1\nb,2.2\nTotal,7\n", r"row 3 is labeled 'Total'.*text=\['g'\]"),
        ("y,x\n1,5%\n2,7%\n", "row 1 has '5%'"),
        ("y,x\n1,2\n2,<0.1\n", "row 2 has '<0.1'"),
        ("day;y\n01.02.2024;1\n", "day and month.*date_format='%d.%m.%Y' or .*'%m.%d.%Y'"),
        ("day,y\n30/01/2024,1\n31/01/2024,2\nlater,3\n", "holds dates.*row 3 has 'later'"),
        ("day\n2024-01-30\n2024-01-31\n13/02/2024\n", "holds dates.*row 3 has '13/02/2024'"),
        ("y,x\n1,2,5\n2,3,5\n", "the header has 2 cells, but line 2 has 3"),
        ("y,x\n1,2\n2,3,5\n", "line 3 has 3"),
        ("y;x\n1;2;\n3;4;note\n", "line 3 has 3"),
        ("x\ty\n6.1\t14.19\t10\n3.16\t9.11\t11\n", "line 2 has 3"),
        ("year\ty\n1990\t14.19\t10\n1991\t9.11\t11\n", "line 2 has 3"),
        ("x;y\n6.1;14.19;7\n3.16;9.11\n", "line 2 has 3"),
        ('g,x\n"a",6,1\n"b",3,16\n', "line 2 has 3"),
        ('"g","x"\n"a",6,1\n"b",3,16\n"a",1,33\n', "line 2 has 3"),
        ("y,,x\n1,2,3\n", "column 2 has values but no name"),
        ("1,2\n3,4\n", "must name the columns"),
        ('"1","2"\n"3","4"\n', "must name the columns"),
        ("y,x\n", "at least one row"),
        ("", "at least one row"),
        (PLAIN.encode("cp1252"), "encoding='cp1252'"),
        (PLAIN.replace("é", "e").encode("utf-16-le"), "encoding='utf-16'"),
    ],
)
def test_ambiguous_or_malformed_file_is_rejected(read, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv.*{message}"):
        read(content)


def test_mixed_columns_are_allowed_if_unused_or_declared(read):
    content = "y,children\n1,01\n2,3+\n"
    assert read(content, "y ~ . - children").shape == (2, 2)
    assert read(content, "y ~ .", text=["children"]).children.tolist() == ["01", "3+"]
    with pytest.raises(ValueError, match="text="):
        read(content, "y ~ .")


@pytest.mark.live
def test_files_written_by_r(tmp_path):
    code = """
    d <- data.frame(y = c(1.5, NA, -2e-3), `my x` = c(1, 2, NA), check.names = FALSE,
                    g = c("None", "Caf\\u00e9", "null"), row.names = c("a", "b", "c"))
    write.csv(d, "csv"); write.csv2(d, "csv2"); write.csv(d, "bare", quote = FALSE, na = "")
    write.table(d, "tabs", sep = "\\t"); write.table(d, "commas", sep = ",")
    write.table(d, "spaces"); write.table(d, "bare_tabs", sep = "\\t", quote = FALSE)
    """
    subprocess.run(["Rscript", "-"], input=code.encode(), cwd=tmp_path, check=True)
    for name in ("csv", "csv2", "bare", "tabs", "commas", "spaces", "bare_tabs"):
        assert_equals_sample(read_csv(tmp_path / name), ["a", "b", "c"])
