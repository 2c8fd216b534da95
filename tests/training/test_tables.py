"""However a table was saved, it gives the clean file's values or a message that says where."""

import csv
import io
import math
import random

import numpy as np
import pytest

from tinygrad_nn.training.tables import cells, files
from tinygrad_nn.training.tables.columns import Reader
from tinygrad_nn.training.tables.files import read_table
from tinygrad_nn.training.tables.problem import pose

# Made up.
CLEAN = """colour,weight,größe,fruit
red,150.5,7.125,apple
yellow,1120.25,18.25,banana
grün,,7,apple
yellow,118,20.5,banana
"red, striped",-2.5,8,apple
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))
VALUES = {
    "fruit": ["apple", "banana", "apple", "banana", "apple"],
    "colour": ["red", "yellow", "grün", "yellow", "red, striped"],
    "weight": [150.5, 1120.25, np.nan, 118, -2.5],
    "grösse": [7.125, 18.25, 7, 20.5, 8],
}


@pytest.fixture
def posed(tmp_path):
    def posed(content, target="fruit", name="table.csv", decimal=None, encoding=None, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pose(Reader(read_table(path, [target], encoding), decimal), target, **options)

    return posed


def values_of(problem):
    return {cells.key(name): x[problem.rows].tolist() for name, x in problem.values.items()}


def written(change=str, delimiter=",", rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows([map(change, row) for row in rows])
    return text.getvalue()


GERMAN = written(lambda cell: cell.replace(".", ","), ";")
SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1120", "1.120"),
    "quoted thousands": CLEAN.replace("1120.25", '"1,120.25"'),
    "tabs in UTF-16": written(delimiter="\t").encode("utf-16"),
    "bars": written(delimiter="|"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "cp1252": GERMAN.encode("cp1252"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "title": "fruit\nSurvey, spring\n\n" + CLEAN,
    "padded title": "Survey;;;\n;;;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": written(rows=[["", *row, ""] for row in ROWS]),
    "an index": written(rows=[[i or "", *row] for i, row in enumerate(ROWS)]),
    "stray spaces": written(lambda cell: f" {cell}\xa0 "),
    "letter case": CLEAN.replace("fruit", "FRUIT").replace("apple", "Apple", 1),
    "words for missing": CLEAN.replace(",,", ",N/A,"),
    "footnote": CLEAN + "\nSource: made up\n",
    "total": CLEAN + "Total,1386.25,60.875,5\n",
    "average and total": CLEAN + "\nAverage,346.6,12.2,\nTotal:,1386.25,60.875,5\n",
    "average with no gap": CLEAN + "Average,346.6,12.175,\n",
    "mean, median and total": GERMAN + "Mean:;346,5625;12;\nMEDIAN;134,25;8;\nSum;1;2;\n",
    "total after an empty column": written(rows=[["", *r] for r in [*ROWS, ["Sum", 1, 2, 5]]]),
    "header again": written(rows=[*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "line break in a cell": CLEAN.replace("red, striped", "red,\nstriped"),
    "units": written(rows=[ROWS[0], *([a, b and f"{b} g", c, d] for a, b, c, d in ROWS[1:])]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_clean_files_values(form, posed):
    np.testing.assert_equal(values_of(posed(SAVED_AS[form])), VALUES)


def test_one_column_with_decimal_commas(tmp_path):
    (tmp_path / "one.csv").write_text("size\n7,5\n18,25\n")
    table = read_table(tmp_path / "one.csv", ["size"])
    assert Reader(table).numbers("size", "").tolist() == [7.5, 18.25]


def test_columns_lined_up_with_spaces(posed):
    problem = posed("  size  fruit\n   7.5  apple\n  18    banana \n", name="table.txt")
    assert values_of(problem) == {"fruit": ["apple", "banana"], "size": [7.5, 18]}


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
def test_chinese(encoding, posed):
    text = "水果调查\n颜色,大小,水果\n红,７.５,苹果\n黄,18,香蕉\n绿,7,苹果\n"
    found = values_of(posed(text.encode(encoding), "水果"))
    assert found == {"水果": ["苹果", "香蕉", "苹果"], "颜色": [*"红黄绿"], "大小": [7.5, 18, 7]}


@pytest.mark.parametrize("seed", range(40))
def test_utf_8_is_never_misjudged(seed, posed):
    rng = random.Random(seed)
    words = rng.sample("été ễ ščř ação åå où łódź à öl ñ ø цвет 黄 µg €".split(), 2)
    labels = [*words, *rng.choices(words, k=rng.choice([2, 20, 600]))]
    text = "# encoding: cp1252\n" * (seed % 4 == 0) + "n,fruit\n"
    text += "".join(f"{i % 3},{label}\n" for i, label in enumerate(labels))
    problem = posed(text)
    assert [problem.spellings["fruit"][label] for label in problem.values["fruit"]] == labels


def test_another_encoding_is_named_with_a_sample(tmp_path):
    def notes(encoding):
        (tmp_path / "table.csv").write_bytes(CLEAN.encode(encoding))
        return read_table(tmp_path / "table.csv", ["fruit"]).notes

    assert notes("utf-8") == notes("utf-8-sig") == []
    assert notes("cp1252")[0].startswith("The text is read as CP1252, as in 'größe'.")


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("word", ["average", "total"])
def test_a_category_is_not_taken_for_a_summary(word, gap, posed):
    problem = posed(gap.join(["damage,fruit", f"{word},apple", "slight,pear", f"{word},plum"]))
    assert values_of(problem)["fruit"] == ["apple", "pear", "plum"]


@pytest.mark.parametrize(
    ("last", "rows"),
    [("average,2.5", 4), ("Average,3", 4), ("average,2.4", 5), ("average,7", 5), ("average,", 5)],
)
def test_an_average_is_told_from_a_category_by_its_numbers(last, rows, tmp_path):
    def count(first):
        (tmp_path / "t.csv").write_text(f"grade,size\n{first},1\nb,2\nc,3\nd,4\n{last}\n")
        return len(read_table(tmp_path / "t.csv", ["size"]).cells)

    assert (count("a"), count("AVERAGE")) == (rows, 5)


def test_a_named_encoding(posed):
    problem = posed("цвет,fruit\nа,apple\nб,pear\n".encode("cp1251"), encoding="windows-1251")
    assert values_of(problem)["цвет"] == ["а", "б"]


def test_a_workbook(posed, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet("Data")
    sheet["B2"] = "Survey"
    for row in ROWS:
        sheet.append([None, *(float(c) if c[-1:].isdigit() else c or None for c in row)])
    book.save(tmp_path / "table.xlsx")
    np.testing.assert_equal(values_of(posed(None, name="table.xlsx")), VALUES)

    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "table.xlsx")
    assert values_of(posed(None, name="table.xlsx"))["colour"][:3] == ["red", "red", "grün"]

    sheet["C7"] = "heavy"
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match="row 7, column 'weight': 'heavy'"):
        posed(None, name="table.xlsx")

    sheet["XFD1000000"] = "stray"
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match="XFD1000000"):
        posed(None, name="table.xlsx")
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        posed((tmp_path / "table.xlsx").read_bytes()[:500], name="table.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("118", "heavy"), "row 7, column 'weight': 'heavy' is not a"),
        (CLEAN.replace("118", "inf"), "row 5, column 'weight': 'inf'"),
        (CLEAN.replace("118", "1_18"), "row 5, column 'weight': '1_18'"),
        (CLEAN.replace("118", "118 kg"), "row 5, column 'weight': '118 kg'"),
        (SAVED_AS["units"].replace("118 g", "4 oz"), "row 5, column 'weight': '4 oz'"),
        (CLEAN.replace("118", "11%"), "column 'weight': .* same unit as '11%' in row 5"),
        (CLEAN.replace("118,", ""), "row 5 ends before column 'fruit'"),
        (CLEAN.replace("118", "118,5"), "row 5 has 'banana' in column 5"),
        (CLEAN.replace("7,apple", '7,"apple')[:-28], "row 4 seems to leave a quote open"),
        (CLEAN.replace("weight", "Colour"), "two columns are called 'colour'"),
        (CLEAN.replace("fruit", "fruits"), "no column 'fruit'.*Did you mean 'fruits'"),
        (CLEAN.replace("banana", "APPLE"), "needs two different values"),
        ("a;fruit\n1.234;x\n2.500;y\n", "row 2, column 'a': '1.234' may have.*--decimal"),
        ("a,fruit\n1,2\n2,3.5\n3,lots\n", "row 4, column 'fruit': 'lots'"),
        ("a,fruit\n", "no rows below the header"),
        ("fruit\napple\npear\n", "no column is left"),
        ("\n \n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
    ],
)
def test_a_message_says_where(content, message, posed):
    with pytest.raises(ValueError, match=message):
        posed(content)


@pytest.mark.parametrize(
    ("content", "decimal", "expected"),
    [
        ("a;fruit\n1,234;x\n2,500;y\n", None, [1.234, 2.5]),
        ("a;fruit\n1.234;x\n2.500;y\n", ",", [1234, 2500]),
        ("a;b;fruit\n1.234;0,5;x\n2.500;1;y\n", None, [1234, 2500]),
        ("a;b;fruit\n1.234;0.5;x\n2.500;1;y\n", None, [1.234, 2.5]),
        ('a,fruit\n"1,234",x\n"2,500,000",y\n', None, [1234, 2_500_000]),
        ("a,fruit\n1.234,x\n2.500,y\n", None, [1.234, 2.5]),
        ("a,fruit\n12%,x\n5.5 %,y\n", None, [0.12, 0.055]),
        ("a,fruit\n$12,x\n($5),y\n", None, [12, -5]),
    ],
)
def test_marks_and_signs(content, decimal, expected, posed):
    assert values_of(posed(content, decimal=decimal))["a"] == expected


def test_any_number_reads_back_in_either_convention():
    rng = random.Random(0)
    for _ in range(500):
        value = round(rng.uniform(-1, 1) * 10 ** rng.randrange(10), rng.randrange(5))
        text = format(value, rng.choice([",", "", ".15e"]))
        assert math.isclose(cells.number(text, "."), value)
        assert math.isclose(cells.number(text.translate(str.maketrans(",.", ".,")), ","), value)


@pytest.mark.parametrize(
    ("targets", "classifies"),
    [
        ("0 1 1 0 1", True),
        ("1 2 3 1 2", True),
        ("2 4 4 2 4", True),
        ("+ - + - +", True),
        ("1 2 3 4 5", False),
        ("150 120 150 118 130", False),
        ("0.5 1.5 0.5 1.5 0.5", False),
    ],
)
def test_the_task_is_guessed(targets, classifies, posed):
    content = "x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(targets.split()))
    assert posed(content, "y").classifies == classifies
    assert posed(content, "y", task="classification").classifies


def test_a_footnote_under_the_target_is_no_class(posed):
    problem = posed("fruit,a,b\napple,1,2\n,3,4\npear,5,6\nSource: made up,,\n")
    assert values_of(problem)["fruit"] == ["apple", "pear"]
    assert "2 classes" in problem.decisions["fruit"]


def test_columns_that_cannot_help_are_left_out(posed):
    lines = [f"{i},n{i},2024-01-{i + 1:02},same,,{i},{i % 3},{i % 2}" for i in range(25)]
    content = "\n".join(["CustomerID,name,day,flat,blank,x,code,y", *lines])
    assert list(posed(content, "y").values) == ["y", "x", "code"]
    problem = posed(content, "y", categorical=["CODE"], ignore=["x"])
    assert (list(problem.values), list(problem.spellings)) == (["y", "code"], ["y", "code"])


@pytest.mark.parametrize(("limit", "value"), [("BYTES", 100), ("CELLS", 19), ("COLUMNS", 3)])
def test_size_limits(limit, value, posed, monkeypatch):
    monkeypatch.setattr(files, f"MAX_{limit}", value)
    with pytest.raises(ValueError, match=f"more {limit.lower()}.* than the limit of {value}"):
        posed(CLEAN)


def test_category_limits(posed):
    content = "town,y\n" + "".join(f"t{i % 1001},{i % 2}\n" for i in range(2002))
    with pytest.raises(ValueError, match=r"1,001 categories.*--ignore 'town'"):
        posed(content, "y")
    with pytest.raises(ValueError, match="1,001 classes, and the limit is 100"):
        posed(content, "town")
