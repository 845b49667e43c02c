import csv
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pqverify import InputError, LimitError
from pqverify.tables import files
from pqverify.tables.columns import ColumnReader
from pqverify.tables.delimited import read_delimited
from pqverify.tables.files import read_sheet
from pqverify.tables.sheets import TEXT

CLEAN = "age,body mass,city,label\n31,70.5,Zürich,yes\n1045,,Lima,no\n-2,1.125,,yes\n"
EXPECTED = pd.DataFrame(
    {"age": [31, 1045, -2], "body mass": [70.5, np.nan, 1.125], "city": ["Zürich", "Lima", None]}
).astype({"city": TEXT})
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        sheet = read_sheet(path, ["label"], options.pop("encoding", None))
        return ColumnReader(sheet, **options), sheet.notes

    return read


def workbook(frame):
    with pd.ExcelWriter(content := io.BytesIO()) as writer:
        pd.DataFrame({"About": ["Some notes"]}).to_excel(writer, sheet_name="Cover", index=False)
        frame.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
    return content.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped by points": SEMICOLONS.replace(".", ",").replace("1045", "1.045"),
    "grouped by commas": CLEAN.replace("1045", '"1,045"'),
    "grouped by spaces": CLEAN.replace("1045", "1\u202f045"),
    "quoted decimal commas": CLEAN.replace("70.5", '"70,5"').replace("1.125", '"1,125"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Patients; by label, 2024\n\n" + CLEAN,
    "padded title": "label,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "header case": CLEAN.replace("age,body mass,city,label", " AGE ,Body_Mass,City,Label "),
    "spaces": CLEAN.replace(",", ", ").replace("Lima", '"Lima"'),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("label", "label,"),
    "trailing in the rows": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "no last newline": CLEAN.strip(),
    "unnamed index": "".join(f"{n or ''},{row}\n" for n, row in enumerate(CLEAN.splitlines())),
    "spelled gap": CLEAN.replace("1045,", "1045,#N/A"),
    "typed signs": CLEAN.replace("-2", "−2").replace("31", "+31").replace("70.5", "$70.50"),
    "trailing minus": CLEAN.replace("-2", "2-"),
    "accent apart": CLEAN.replace("ü", "u\u0308").replace("Lima", "Lima\u00a0"),
    "percent": CLEAN.replace("70.5", "7050%"),
    "reordered": "label,city,body mass,age\nyes,Zürich,70.5,31\nno,Lima,,1045\nyes,,1.125,-2\n",
    "totals": CLEAN + "1074,71.625,Total,\n",
    "workbook": workbook(EXPECTED.assign(label=["yes", "no", "yes"])),
    "parquet": EXPECTED.assign(label=["yes", "no", "yes"]).set_axis([7, 3, 5]).to_parquet(),
    "parquet decimals": EXPECTED.assign(
        **{"label": ["yes", "no", "yes"], "body mass": [Decimal("70.5"), None, Decimal("1.125")]}
    ).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, name):
    columns, _ = read(SAVED[name])
    inferred = columns.features(["label"])
    inferred = inferred[sorted(inferred, key=str.lower)].set_axis(list(EXPECTED), axis=1)
    for found in (inferred, columns.features_like(EXPECTED)):
        pd.testing.assert_frame_equal(found.reset_index(drop=True), EXPECTED)
    assert columns.labels("label").tolist() == ["yes", "no", "yes"]


NUMBERS = "x,label\n" + "".join(f"{each}.5,a\n" for each in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv is empty"),
        ("\ufeff\r\n,,\n", "t.csv is empty"),
        ("x,label\n\n", "no rows below its header"),
        ("x,lable\n1,a\n", "header in row 1: unknown column 'label'; the nearest is 'lable'"),
        ("label\na\n", "no column is left"),
        ("x,x,label\n1,2,a\n", "two columns are named 'x'"),
        ("x,Label,LABEL\n1,2,a\n", "either of the columns"),
        ("Title\nx,label\n1,a\n\n \n2,\n", "row 6, column 'label': this row has no label"),
        ("x,label\n1,1\n2,NA\n", "row 3, column 'label': this row has no label"),
        ("x,y,label\n1,2,a\n\n1,a\n3,4,b\n", "row 4: the header has 3 cells and this row has 2"),
        ("x,label\n1,5,a\n2,5,b\n", "row 2: the header has 2 cells and this row has 3"),
        ('x,label\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quote opens and is never closed"),
        ('x,label\n2,"b\n3,c\n4,"d\n', "line 2: a quote opens"),
        ("x;label\n1.234;a\n2.500;b\n", "row 2, column 'x': '1.234' could have decimals or thou"),
        (
            "x,label\n1/1/2024,a\n01/02/2024,b\n",
            "row 3, column 'x': '01/02/2024' could have the day",
        ),
        (NUMBERS + "12kg,a\n", "row 14, column 'x': '12kg' is no finite number"),
        (NUMBERS + "inf,a\n", "row 14, column 'x': 'inf' is no finite number"),
        (NUMBERS + '"3,5",a\n', "row 14, column 'x': '3,5' is no finite number"),
        ("x,label\n" + "".join(f"1,{each}.5\n" for each in range(30)) * 3, "many fractions"),
        ("x,label\n" + "".join(f"1,id{each}\n" for each in range(30)), "30 values in 30 rows"),
        (b"PK\x03\x04rest", "is a damaged workbook"),
        (SAVED["parquet"][:-20], "damaged Parquet"),
        (CLEAN.encode("utf-16-le").replace(b"\xfc", b"u"), "NUL bytes"),
        (b"x,label\n\x81,a\n", "is not utf-8 or windows-1252 text"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, content, message):
    def load():
        columns, _ = read(content)
        columns.labels("label"), columns.features(["label"])

    with pytest.raises(InputError, match=message):
        load()


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.234), (",", 1234)])
def test_an_option_settles_the_decimal_mark(read, decimal, value):
    columns, _ = read("x;label\n1.234;a\n", decimal=decimal)
    assert columns.features(["label"])["x"].tolist() == [value]


@pytest.mark.parametrize(
    "spelling",
    ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y %I:%M %p"],
)
def test_dates_in_the_usual_spellings_are_dates(read, spelling):
    dates = pd.Series(pd.to_datetime(["2024-02-01", None, "2023-12-25"]))
    table = pd.DataFrame({"day": dates.dt.strftime(spelling), "label": "a"})
    first, second = (read(each.to_csv(index=False))[0] for each in (table, table[:1]))
    train = first.features(["label"])
    assert train["day"].fillna("").tolist() == ["2024-02-01", "", "2023-12-25"]
    assert second.features_like(train, first.date_formats)["day"].tolist() == ["2024-02-01"]


@pytest.mark.parametrize(
    ("last", "is_totals"),
    [("10,Total,", True), ("10,,", True), ("10,d,b", False), ("5,Total,b", False), ("5,,", False)],
)
def test_a_row_of_totals_is_named_and_an_ordinary_one_is_kept(read, last, is_totals):
    columns, notes = read(f"x,shop,label\n1,a,a\n2,b,a\n3,c,b\n4,a,b\n{last}\n")
    assert len(columns.sheet.cells) == 5 - is_totals
    assert any("row 6 holds totals" in each for each in notes) == is_totals


def test_an_option_settles_the_encoding(read):
    columns, _ = read("x,label\n1,да\n".encode("cp1251"), encoding="cp1251")
    assert columns.labels("label").tolist() == ["да"]


def test_whatever_is_skipped_or_assumed_is_noted(read):
    notes = "\n".join(read("Café\n,x,label\n0,1,a\n\n,,\n1,2,b\n".encode("cp1252"))[1])
    for part in ("Windows-1252", "header is in row 2", "2 empty rows, from row 4", "column 1 has"):
        assert part in notes


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("1 -1.0 +1", [1, -1, 1]),
        ("007 7", ["007", "7"]),
        ("None NA yes", ["None", "NA", "yes"]),
        ("0.5 1", ["0.5", "1"]),
        ("9007199254740993 1", ["9007199254740993", "1"]),
    ],
)
def test_labels_become_numbers_only_if_nothing_is_lost(read, cells, labels):
    columns, _ = read("x,label\n" + "".join(f"0,{each}\n" for each in cells.split()))
    assert columns.labels("label").tolist() == labels


def test_a_test_column_keeps_its_training_type(read):
    train = read("code,flag,label\nA1,TRUE,a\n07,false,b\nNA,True,b\n")[0].features(["label"])
    assert train.to_dict("list") == {"code": ["A1", "07", "NA"], "flag": [True, False, True]}
    test = read("code,flag,label\n07,FALSE,a\n")[0].features_like(train)
    assert test.to_dict("list") == {"code": ["07"], "flag": [False]}
    with pytest.raises(InputError, match="row 2, column 'flag': 'maybe' is no finite number"):
        read("code,flag,label\n07,maybe,a\n")[0].features_like(train)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_BYTES"])
@pytest.mark.parametrize("name", ["clean", "parquet"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit, name):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(LimitError):
        read(SAVED[name])


CELLS = st.text('ab1,;\t"\n é', max_size=6).map(str.strip)


@settings(max_examples=30)
@given(st.lists(st.tuples(CELLS, CELLS).filter(any), min_size=1), st.sampled_from(",;\t"))
def test_what_the_standard_library_writes_is_read_back(rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("x", "label"), *rows])
    sheet = read_delimited(text.getvalue().encode(), "t", ["label"], None)
    assert list(sheet.cells.itertuples(index=False, name=None)) == rows


@settings(max_examples=30)
@given(st.binary(max_size=12) | st.text('x1,;"\n\r .-', max_size=30).map(str.encode), st.booleans())
def test_any_bytes_are_read_or_refused_in_words(tmp_path_factory, content, headed):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(b"x,label\n" * headed + content)
    try:
        columns = ColumnReader(read_sheet(path, ["label"]))
        labels, features = columns.labels("label"), columns.features(["label"])
    except InputError as error:
        message = str(error)
    else:
        message = "any.csv" * (len(labels) == len(features) > 0)
    assert "any.csv" in message
