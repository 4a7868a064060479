"""Files as R, pandas and spreadsheets save them, read without fitting."""

import csv
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal
from python_calamine import CalamineWorkbook

from bayeslatent.cli import formats
from bayeslatent.cli.arguments import build_parser
from bayeslatent.cli.output import write_table
from bayeslatent.cli.study import find_column, name_views, read_study

IDS = pd.Index(["007", "SEPT2", "1e3", "NA", "=s4", "s5", "s6", "s7"], name="sample")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)).round(9), IDS, ["Größe", *"bc"])
TABLE.iloc[2, 1] = np.nan
CLEAN, GERMAN = TABLE.to_csv(), TABLE.to_csv(sep=";", decimal=",")
R = {"na_rep": "NA", "quoting": csv.QUOTE_NONNUMERIC}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*arguments, **files):
    """Write each keyword as a CSV file, and read those and any files among the arguments."""
    for name, content in files.items():
        content = content.to_csv() if isinstance(content, pd.DataFrame) else content
        Path(f"{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    options = build_parser().parse_args(["fit", *(f"{name}.csv" for name in files), *arguments])
    return read_study(name_views(options.files), options, options.covariates)


def assert_is_the_table(view):
    assert_frame_equal(view, TABLE, check_names=False, check_exact=True)


FORMS = {
    "clean": CLEAN,
    "pandas' unnamed index": TABLE.rename_axis(None).to_csv(),
    "R's write.csv": TABLE.rename_axis("").to_csv(**R).replace(',"NA"', ",NA"),
    "R's row names with no header": TABLE.to_csv(sep="\t", index_label=False, **R),
    "R's row numbers beside IDs": TABLE.reset_index().set_axis(range(1, 9)).to_csv(),
    "semicolons and decimal commas": GERMAN,
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": TABLE.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "title": f"My study, 2020\n\n{GERMAN}",
    "title with the delimiter": f"Sizes, masses, and more\n{CLEAN}",
    "padded title": f"My study;;;\n;;;\n{GERMAN}",
    "empty rows": CLEAN.replace("\ns5", "\n\n,,,\ns5") + ",,,\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "empty column": TABLE.assign(remarks="").to_csv(),
    "IDs last": TABLE.assign(sample=IDS).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_table(form):
    assert_is_the_table(read(a=FORMS[form]).views["a"])


def test_other_formats_give_the_clean_table():
    TABLE.to_parquet("a.parquet")
    TABLE.to_csv("b.txt", sep=" ", index_label=False, **R)
    with pd.ExcelWriter("c.xlsx", engine="xlsxwriter") as writer:
        writer.book.strings_to_formulas = False
        TABLE.to_excel(writer, startrow=3, startcol=1)
        writer.book.add_worksheet("Read me").write("A1", "Measured in May.")
        writer.sheets["Sheet1"].write("A1", "My study")
    views = read("a.parquet", "b.txt", "c.xlsx").views
    assert len(views) == 3
    for view in views.values():
        assert_is_the_table(view)


def test_several_sheets_need_a_choice():
    with pd.ExcelWriter("a.xlsx") as writer:
        for name in "bc":
            TABLE[[name]].iloc[5:].to_excel(writer, sheet_name=name)
    with pytest.raises(ValueError, match=r"'b', 'c'.*--sheet"):
        read("a.xlsx")
    assert list(read("a.xlsx", "--sheet", "c").views["a"]) == ["c"]


def test_features_by_samples():
    turned = TABLE.T.rename_axis("gene").assign(about=["x", "x", "y"])
    with pytest.raises(ValueError, match="--transposed"):
        read(a=CLEAN, b=turned)
    study = read("--transposed", "b", a=CLEAN, b=turned)
    assert_is_the_table(study.views["b"])
    assert "not used as features: 'about'" in study.notes[1]

    coded = TABLE.assign(batch=[1, 2] * 4).T
    with pytest.raises(ValueError, match="Row 'batch' is named like a label"):
        read("--transposed", a=coded)
    assert_is_the_table(read("--transposed", "--labels", "batch", a=coded).views["a"])


def test_text_columns_are_labels_and_the_notes_say_so():
    study = read(a=TABLE.assign(site=["A", "B"] * 4), b=TABLE.iloc[:1:-1])
    assert_is_the_table(study.views["a"])
    assert "3 features: 'Größe', 'b', 'c'. Labels, not used as features: 'site'" in study.notes[0]
    assert "lacks 2 of the 8 rows: '007', 'SEPT2'" in study.notes[1]


def plain(**columns):
    return pd.concat([pd.DataFrame(columns), TABLE.reset_index(drop=True)], axis=1).to_csv(
        index=False
    )


def with_row(name, values):
    return pd.concat([TABLE, values.to_frame(name).T])


SCATTERED = [31, 7, 12, 90, 45, 3, 66, 58]
# The content, the message, the options that settle it, and then the number of features.
UNCLEAR = {
    "stray word": (plain(d=["n.d.", *[1.5] * 7]), "line 2 has 'n.d.'", "--missing n.d.", 4),
    "mostly words": (plain(d=[*["<LOD"] * 7, 2]), "line 2 has '<LOD'", "--labels d", 3),
    "units in cells": (plain(d=["5 mg"] * 8), "'5 mg'", "--labels d", 3),
    "mixed decimal marks": (plain(d=["1,5"] * 8), "'1,5'", "--labels d", 3),
    "numeric IDs": (plain(animal=SCATTERED), "'animal'.*like an ID", "--id animal", 3),
    "counts like IDs": (plain(cells=SCATTERED), "'cells'.*like an ID", "--numbers cells", 4),
    "long IDs": (TABLE.assign(tube=np.add(SCATTERED, 80_000)), "'tube'", "--labels tube", 3),
    "leading zeros": (TABLE.assign(zip=["01", "12"] * 4), "leading zeros", "--labels zip", 3),
    "time": (TABLE.assign(t=np.arange(8) / 10), "'t' rises", "--labels t", 3),
    "numbered batch": (TABLE.assign(batch=[1, 2] * 4), "'batch' is named", "--labels batch", 3),
    "repeated ID": (CLEAN.replace("s6", "s5"), "repeats 's5' in line 8", None, None),
    "no header": (TABLE[["c"]].to_csv(header=False, index=False), "--header 0", "--header 0", 1),
    "thousands": ("id;n\na;1.234\nb;987\n", "'1.234' in line 2", "--decimal .", 1),
    "units row": (CLEAN.replace("\n", "\nunit,mm,g,g\n", 1), "line 2 has 'mm'", None, None),
    "cut line": (CLEAN + "s8,1.5", "Line 10.*2 cell", None, None),
    "total": (CLEAN + "Total,1,2,3", "Line 10 .'Total'. seems to sum", "--numbers Total", 3),
    "rounded mean above another row": (CLEAN + "Mean (n=8),0,0,0\nSD,1,1,1", "Line 10", None, None),
    "total by any name": (with_row("Summe", TABLE.sum()), "Line 10 .'Summe'", None, None),
    "mean on top": (with_row("all", TABLE.mean().round(3))[::-1], "Line 2 .'all'", None, None),
    "IDs with a point": (plain(sample=np.add(SCATTERED, 0.1)), "an ID", "--id sample", 3),
    "serial dates": (TABLE.assign(date=[43832, 43833] * 4), "'date'", "--labels date", 3),
    "named dates": (TABLE.assign(day=[43832, 43839] * 4), "'day' looks", "--labels day", 3),
    "distinct percentages": (plain(d=[f"{n}%" for n in SCATTERED]), "'31%'", "--labels d", 3),
    "repeated name": (CLEAN.replace(",c\n", ",b\n"), "named 'b'", None, None),
    "no numbers": ("id,kind\na,x\nb,x\n", "No column holds numbers", None, None),
    "empty": ("", "no table", None, None),
    "binary": (bytes(range(256)), "not text", None, None),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_what_is_unclear_is_refused_with_its_cause(case):
    content, message, cure, n_features = UNCLEAR[case]
    with pytest.raises(ValueError, match=f"a.csv: .*{message}"):
        read(a=content)
    if n_features:
        assert read(*cure.split(), a=content).views["a"].shape[1] == n_features


def test_a_named_column_of_numbers_is_the_id():
    view = read(a=plain(patient_id=SCATTERED)).views["a"]
    assert (list(view.index), list(view)) == (list(map(str, SCATTERED)), list(TABLE))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (CLEAN, plain(), "has none"),
        (CLEAN, CLEAN.replace("007", "7"), "'007' and '7'"),
        (CLEAN, TABLE.set_axis(list("stuvwxyz")), "share no IDs"),
        (TABLE.set_axis(range(8)), TABLE.set_axis(range(1, 9)), "only numbered"),
        (plain(), TABLE.iloc[1:].to_csv(index=False), "8 and 7 rows"),
        (CLEAN, CLEAN.replace("s5", "S-05"), "'s5' and 'S-05'"),
        (CLEAN.replace("s5", "1e+05"), CLEAN.replace("s5", "100000"), "spell IDs differently"),
        (plain(animal=[*"aabbccdd"]), plain(animal=[*"ddccbbaa"]), "'animal' is 'a' and 'd'"),
        (plain(id=range(8), n=[*"abcdefgh"]), plain(id=range(8), n=[*"bcdefghi"]), "orders"),
        ("a,b\n.1,.2\n,\n.3,.5\n.7,.2", "a,b\n.1,.2\n.3,.5\n,\n.7,.2", "different places"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(first, second, message):
    with pytest.raises(ValueError, match=message):
        read(a=first, b=second)


def test_few_shared_ids_draw_a_warning():
    with pytest.warns(UserWarning, match="share only 1 of their 8 and 8 IDs"):
        read(a=CLEAN, b=TABLE.set_axis(["s5", *"tuvwxyz"]))


def test_labels_that_differ_between_assays_do_not_stop_matching():
    assert len(read(a=plain(run=[*"aabbccdd"]), b=plain(run=[*"abababab"])).rows) == 8
    assert len(read(a=TABLE.assign(run=[*"aabb"] * 2), b=TABLE.assign(run=[*"abab"] * 2)).rows) == 8


@pytest.mark.parametrize("name", ["Length", "Gesamt"])
def test_a_column_beside_transposed_samples_is_not_one_of_them(name):
    turned = TABLE.T.assign(**{name: [0.5, 0.1, 7] if name == "Length" else TABLE.sum()})
    with pytest.raises(ValueError, match=f"Column '{name}' seems.*--labels"):
        read("--transposed", a=turned)
    assert_is_the_table(read("--transposed", "--labels", name, a=turned).views["a"])


def test_a_row_of_labels_in_a_transposed_file_is_named():
    with pytest.raises(ValueError, match=r"Line 5 holds text.*--samples"):
        read("--transposed", a=TABLE.assign(site=[*"AB"] * 4).T)


@pytest.mark.parametrize("index", [pd.date_range("2020", periods=8), pd.RangeIndex(5, 13)])
def test_parquet_has_the_ids_that_csv_has(index):
    TABLE.set_axis(index).to_parquet("b.parquet")
    views = read("b.parquet", a=TABLE.set_axis(index)).views
    assert_frame_equal(views["a"], views["b"])


def test_covariates_come_from_any_file_by_id_and_are_not_features():
    pd.DataFrame({"batch": [1, 1, 1, 2, 2, 2, 2, 2]}, IDS)[::-1].to_csv("samples.csv")
    options = ["--samples", "samples.csv", "--covariates", "c", "batch", "--labels", "batch"]
    study = read(*options, a=CLEAN)
    assert list(study.views["a"]) == ["Größe", "b"]
    assert list(study.design["covariates"]["batch"]) == list("11122222")
    assert study.design["covariates"]["c"].equals(TABLE["c"])
    with pytest.raises(ValueError, match="disagree on 'c'"):
        read(*options, a=CLEAN, b=TABLE + 1)


def test_a_large_file_is_refused(monkeypatch):
    monkeypatch.setattr(formats, "MOST_TEXT_BYTES", 100)
    with pytest.raises(ValueError, match="reads up to 100"):
        read(a=CLEAN)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_written_text_stays_text(name):
    write_table(TABLE, Path(name))
    assert_is_the_table(read(name).views["a"])
    written = pd.DataFrame({"@a": ["+b", "-c", "{=1}"], "d": [-1.5, 2.0, 3.0]}, IDS[[0, 1, 4]])
    write_table(written, Path(name))
    if name == "a.csv":
        lines = Path(name).read_text().splitlines()
        assert lines[:2] == ['"sample","\'@a","d"', '"007","\'+b",-1.5']
        assert lines[3].startswith('"\'=s4"')
    else:
        with CalamineWorkbook.from_path(name) as book:
            back = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
        assert back[1:] == written.reset_index().values.tolist()


def test_a_numeric_mark_for_missing_cells_matches_however_it_is_spelled():
    assert_is_the_table(read("--missing=-999", a=TABLE.fillna(-999.0)).views["a"])


def test_an_empty_sample_of_a_transposed_file_stays_a_row():
    table = TABLE.set_axis([f"s{i}" for i in range(8)]).mask(np.eye(8, 1, -5, bool).repeat(3, 1))
    view = read("--transposed", a=table.T.rename_axis("gene")).views["a"]
    assert_frame_equal(view, table, check_names=False)


def test_row_names_beside_an_empty_last_column_are_ambiguous():
    with pytest.raises(ValueError, match="one cell more than the header"):
        read(a=TABLE.assign(note="").to_csv(sep="\t", index_label=False))


def test_a_stray_quote_does_not_swallow_rows():
    lines = TABLE.assign(note=[*"ab", '"', *"cd", '"', *"ef"]).to_csv(
        quoting=csv.QUOTE_NONE, quotechar="'"
    )
    with pytest.raises(ValueError, match="open quote"):
        read("--delimiter", ",", a=lines)


@pytest.mark.parametrize("letter", "ÜÅé€")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("stated", [False, True])
def test_accented_ids_are_read_as_written(letter, encoding, stated):
    options = ["--encoding", encoding] if stated else []
    view = read(*options, a=f"id,x\n{letter}0,1.5\n{letter}1,0.2\n".encode(encoding)).views["a"]
    assert (view.index.name, list(view.index)) == ("id", [f"{letter}0", f"{letter}1"])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_is_read_as_written(encoding):
    rows = "".join(f"s{i},0.5,{'x' * 300}\n" for i in range(1000))
    assert read(a=f"id,x,note\n{rows}Ü,1.5,x\n".encode(encoding)).rows[-1] == "Ü"


def test_a_stated_encoding_is_used_or_named_in_the_error():
    japanese = "id,x\n基因,1.5\nb,0.2\n".encode("shift_jis")
    assert read("--encoding", "shift_jis", a=japanese).rows[0] == "基因"
    assert read("--encoding", "utf-8", a=CLEAN.encode("utf-8-sig")).rows.name == "sample"
    for wrong in "utf-8", "unheard-of":
        with pytest.raises(ValueError, match=f"a.csv: It is not text in {wrong}"):
            read("--encoding", wrong, a=japanese)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("dose\n18,8\n60,0\n", "--decimal ,"),
        ('"dose"\r\n18,8\r\n60\r\n', "--decimal ,"),
        ("Doses, by day\n\ndose\n18,8\n60,0\n", "--decimal , --header 3"),
        ("18,8\n60,0\n", "--decimal , --header 0"),
        ("dose, mg\n18,8\n60,0\n", "--decimal , --delimiter ;"),
        ("dose, mg;mass, g\n18,8;1,5\n60,0;2,5\n", ""),
        ("18,8;1,5\n60,0;2,5\n", "--header 0"),
    ],
)
def test_a_decimal_comma_is_not_taken_for_the_delimiter(content, options):
    view = read("--by-position", *options.split(), a=content).views["a"]
    assert list(view.iloc[:, 0]) == [18.8, 60.0]


@pytest.mark.parametrize(("header", "options"), [("dose", []), ("a,dose", ["--decimal", ","])])
def test_a_comma_that_may_be_either_is_refused_with_both_cures(header, options):
    content = f"{header}\n18,8\n60,0\n"
    with pytest.raises(ValueError, match=r"'18,8' may be.*--decimal ','.*--delimiter ','"):
        read(*options, a=content)
    assert list(read(*options, "--delimiter", ",", a=content).views["a"]["dose"]) == [8, 0]


@pytest.mark.parametrize("cell", ["<0,1", "1.234,5", "12,5%"])
def test_a_stray_among_decimal_commas_does_not_split_the_column(cell):
    with pytest.raises(ValueError, match=f"line 3 has '{cell}'"):
        read("--by-position", "--decimal", ",", a=f"dose\n18,8\n{cell}\n60,0\n")


def test_commas_still_delimit_whole_numbers():
    assert read(a="a,b\n18,8\n60,0\n").views["a"].shape == (2, 2)
    assert read("--decimal", ",", a="id,a,b\nx,18,8\ny,60,0\n").views["a"].shape == (2, 2)


def workbook_with(cell, *, recalculate):
    """`a.xlsx`, whose second sheet has this XML as its cell B3."""
    with xlsxwriter.Workbook("draft.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "=1+1")
        sheet = book.add_worksheet("Data")
        sheet.write_column("A1", ["id", "a", "b", "c"])
        sheet.write_column("B1", ["x", 1.5, 7, 0.25])
    with ZipFile("draft.xlsx") as draft, ZipFile("a.xlsx", "w") as final:
        for name in draft.namelist():
            xml = draft.read(name).decode().replace('<c r="B3"><v>7</v></c>', cell)
            final.writestr(name, xml if recalculate else xml.replace(' fullCalcOnLoad="1"', ""))
    return "a.xlsx"


@pytest.mark.parametrize(
    ("cell", "recalculate"),
    [
        ('<c r="B3"><f>B2*2</f><v/></c>', True),  # as openpyxl writes it
        ('<c r="B3"><f>B2*2</f><v>0</v></c>', True),  # as XlsxWriter does
        ('<c r="B3" t="str"><f>B2*2</f></c>', False),
    ],
)
def test_a_formula_that_was_never_calculated_is_named(cell, recalculate):
    with pytest.raises(ValueError, match="Cell B3 of sheet 'Data' holds a formula"):
        read(workbook_with(cell, recalculate=recalculate))


@pytest.mark.parametrize(
    ("cell", "recalculate", "value"),
    [
        ('<c r="B3"><f>B2*2</f><v>3</v></c>', True, 3),
        ('<c r="B3"><f>B2*0</f><v>0</v></c>', False, 0),
        ('<c r="B3" t="str"><f>""</f><v></v></c>', False, np.nan),
        ('<c r="B3" t="e"><f>1/0</f><v>#DIV/0!</v></c>', False, np.nan),
    ],
)
def test_a_calculated_formula_gives_its_value(cell, recalculate, value):
    view = read(workbook_with(cell, recalculate=recalculate)).views["a"]
    np.testing.assert_array_equal(view["x"], [1.5, value, 0.25])


@pytest.fixture(params=["a.parquet", "a.xlsx"])
def typed(request):
    """Saves a table in a format that has types, and gives the file's name."""

    def save(table):
        if request.param == "a.xlsx":
            write_table(table, Path(request.param))
        else:
            table.to_parquet(request.param)
        return request.param

    return save


def test_stored_numbers_do_not_depend_on_the_decimal_mark(typed):
    views = read(typed(TABLE), "--decimal", ",", b=GERMAN).views
    assert_is_the_table(views["a"])
    assert_is_the_table(views["b"])


def test_codes_stored_as_text_are_labels(typed):
    labels = {"zip": ["01", "12"] * 4, "batch": ["1", "2"] * 4, "ill": [True, False] * 4}
    study = read(typed(TABLE.assign(**labels)))
    assert_is_the_table(study.views["a"])
    assert list(study.files[0].labels.iloc[0]) == ["01", "1", "True"]


def test_measurements_stored_as_text_need_a_choice(typed):
    file = typed(TABLE.assign(d=["1.5", "0.25"] * 4))
    with pytest.raises(ValueError, match=r"'d' is stored as text.*--numbers.*--labels"):
        read(file)
    assert list(read(file, "--numbers", "d").views["a"]["d"]) == [1.5, 0.25] * 4
    assert_is_the_table(read(file, "--labels", "d").views["a"])


def test_a_workbooks_text_among_numbers_is_read_or_refused():
    write_table(TABLE.assign(d=[0, "1.5"] * 4), Path("a.xlsx"))
    assert list(read("a.xlsx").views["a"]["d"]) == [0, 1.5] * 4
    for column, message in ([0, "<0.1"], "line 3 has '<0.1'"), (["3", "8"], "stored as text"):
        write_table(TABLE.assign(d=column * 4), Path("a.xlsx"))
        with pytest.raises(ValueError, match=message):
            read("a.xlsx")


def test_parquet_keeps_decimals_long_integers_and_text():
    tubes = pd.array([2**60 + 1, None] * 4, dtype="Int64")
    counts = pd.array([3, None] * 4, dtype="Int64")
    columns = {"price": [Decimal("1.25"), None] * 4, "n": counts, "visit": ["1", "2"] * 4}
    TABLE.assign(**columns, tube=tubes).to_parquet("a.parquet")
    study = read("a.parquet", "--labels", "tube")
    np.testing.assert_array_equal(study.views["a"].iloc[:2, 3:], [[1.25, 3], [np.nan, np.nan]])
    assert list(study.files[0].labels.iloc[0]) == ["1", str(2**60 + 1)]


@pytest.mark.parametrize("options", [[], ["--labels", "IGHV"]])
@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_equal_values_agree_however_the_files_spell_them(options, form):
    known = pd.DataFrame({"IGHV": [0.0, 1.0] * 4}, IDS)
    known.to_csv("samples.csv", **form)
    turned = TABLE.assign(IGHV=["0", "1"] * 3 + ["NA"] * 2).T
    study = read("--transposed", "--samples", "samples.csv", *options, a=turned)
    assert list(find_column("IGHV", study.files, study.rows)) == ["0", "1"] * 4

    known.replace(1.0, 2.0).to_csv("samples.csv", **form)
    study = read("--transposed", "--samples", "samples.csv", *options, a=turned)
    with pytest.raises(ValueError, match="disagree on 'IGHV' in row 'SEPT2', 'NA', 's5'"):
        find_column("IGHV", study.files, study.rows)


def test_constant_columns_are_features():
    view = read(a=TABLE.assign(zero=0, level=2.5)).views["a"]
    assert list(view) == [*TABLE, "zero", "level"]
