import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from tests.io.helpers import labelled, saved

ROWS = "1.5,-2.25,5400000.1,7\n0,1e3,3,8\n"
CLEAN = f"x,y,z,label\n{ROWS}"
POINTS = [[1.5, -2.25, 5400000.1], [0, 1000, 3]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    **{repr(gap): CLEAN.replace(",", gap) for gap in (";", "|", "\t", " ", "   ", ", ", " ; ")},
    "decimal commas": SEMICOLONS,
    "decimal commas and spaces": SEMICOLONS.replace(";", " "),
    "decimal commas and tabs": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": 'x,y,z,label\n"1,5","-2,25","5400000,1",7\n0,1e3,3,8\n',
    "all quoted": "".join('"{}"\n'.format(line.replace(",", '","')) for line in CLEAN.splitlines()),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin title": b"Relev\xe9 de la cour\n" + CLEAN.encode(),
    "no last newline": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n,,,\n \n"),
    "comments": "# 1,2,3,4\n// hello\n" + CLEAN.replace("7\n", "7  # seven\n% 5,6,7,8\n"),
    "title": f"Scan of 2 May 2024,,,\nsep=,\n{CLEAN}",
    "count": f"2\n{CLEAN}",
    "cloudcompare": f"//X,Y,Z,scalar_Label\n2\n{ROWS}",
    "savetxt": f"# x y z label\n{ROWS}",
    "units": f"X (m) Y (m) Z [m] Class\n{ROWS.replace(',', ' ')}",
    "row of units": f"Easting,Northing,Elevation,Class\nm,m,m,id\n{ROWS}",
    "other order": "Label,Z,note,Y,X\n7,5400000.1,=1+1,-2.25,1.5\n8,3,\"a, #b\",1e3,0\n",
    "index": ",x,y,z,label\n0,1.5,-2.25,5400000.1,7\n1,0,1e3,3,8\n",
    "row names": '"x" "y" "z" "label"\n"1" 1.5 -2.25 5400000.1 7\n"2" 0 1e3 3 8\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("7\n", "7\nx,y,z,label\n"),
    "thousands": CLEAN.replace("5400000.1", '"5,400,000.1"'),
    "thousands points": SEMICOLONS.replace("5400000", "5.400.000"),
    "thousands spaces": SEMICOLONS.replace("5400000", "5\xa0400\xa0000"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "line break in a cell": 'x,y,z,note,label\n1.5,-2.25,5400000.1,"a\n\n""b"", c",7\n0,1e3,3,d,8',
    "line break before a point": 'note,x,y,z,label\na,1.5,-2.25,5400000.1,7\n"b\nc",0,1e3,3,8\n',
    "inches": 'x,y,z,note,label\n1.5,-2.25,5400000.1,12" pipe,7\n0,1e3,3,a,8\n',
    "empty cell": "x,y,z,intensity,label\n1.5,-2.25,5400000.1,,7\n0,1e3,3,NA,8\n",
}  # fmt: skip


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_reads_as_the_clean_one_and_takes_new_columns(tmp_path, name):
    path = saved(tmp_path, VARIANTS[name])
    cloud = pcnets.read(path)
    assert (cloud.points.tolist(), cloud.labels.tolist()) == (POINTS, [7, 8])

    again = pcnets.read(labelled(path, labels=[3, 4]))
    assert again.points.tolist() == POINTS
    assert (again.fields["label"].tolist(), again.fields["confidence"].tolist()) == (
        [3, 4],
        [0, 0.0625],
    )
    for old, new in zip(cloud.fields.values(), list(again.fields.values())[:-2], strict=True):
        np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize("head", ["", "2\n", "My first scan\n", "0,1,2,3\n", "# made today\n"])
def test_without_a_header_the_first_columns_are_coordinates(tmp_path, head):
    path = saved(tmp_path, head + ROWS)
    assert (pcnets.read(path).points.tolist(), pcnets.read(path).labels) == (POINTS, None)
    named = pcnets.read(path, columns=["y", "x", "z", "label"])
    assert (named.points[0].tolist(), named.labels.tolist()) == ([-2.25, 1.5, 5400000.1], [7, 8])


def test_a_missing_coordinate_keeps_its_row(tmp_path):
    points = pcnets.read(saved(tmp_path, "x,y,z\nnan,nan,nan\n1,,3\n1,2,3\n#DIV/0!,2,3\n")).points
    assert np.isfinite(points).all(axis=1).tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n4 5\x10.5 6\n7 8 9\n", "line 2 has a bad number"),
        ("1 2\x10.5 3\n4 5 6\n7 8 9\n", "line 1 has a bad number"),
        ("# note\n\nx,y,z\n1,2,3\n4,5,6\n7,8", "line 6 has other columns"),
        ("1 2 3\n4 5 6 7\n4 5 6\n", "line 2 has other columns"),
        ("x;y;z\n1,5;2,5;3,5\n1.234;2;3\n", "line 3 has .* could be decimals"),
        ("x;y;z\n" + "1;2;3\n" * 200 + "1.5;2;3\n1,5;2;3\n", "decimal mark"),
        ("x,y,z\n1,5,2,5,3,5\n1,5,2,5,3,5\n", "3 columns, but rows have 6"),
        ("id,lon,lat,h\n1,2,3,4\n", r"no x, y and z among id, lon, lat, h.*data\.columns"),
        ("x,x,y,z\n1,2,3,4\n", "mean the same"),
        ("5\n1 2 3\n4 5 6\n", "2 points, but its header says 5"),
        ("x,y\n1,2\n", "no rows of at least three numbers"),
        ("x,y,z\n", "no rows"),
        ("1,2,3,a\n4,5,6,b,c,7\n7,8,9,b,c,7\n", "line 1 has other columns"),
        ('x,y,z,note\n1,2,3,a\n4,5,6,"b\n7,8,9,c\n', "line 3 has a quote that is not closed"),
        ('x,y,z,note\n1,2,3,"a\n4,5,6,b\n7,8,9,c"\n', "line 2 has a quote"),
        ('1 2 3 a\n4 5 6 "b""\n', "line 2 has a quote"),
        ('x;y;z;a;b\n1;2;3;4" pipe;"a\n4;5;6;b;c\n', "line 2 has a quote"),
        ("nan nan nan\n", "no finite point"),
    ],
)
def test_a_table_that_is_broken_or_ambiguous_says_why(tmp_path, content, message):
    with pytest.raises(UsageError, match=rf"points\.CSV: .*{message}"):
        pcnets.read(saved(tmp_path, content))


def test_decimal_commas_that_begin_late(tmp_path):
    path = saved(tmp_path, "x;y;z\n" + "1;2;3\n" * 200 + "1,5;2;3\n")
    assert pcnets.read(path).points[-1].tolist() == [1.5, 2, 3]


@pytest.mark.parametrize("top", [1, 255, 65535])
def test_colors_in_any_range(tmp_path, top):
    colors = pcnets.read(saved(tmp_path, f"x y z R G B\n0 0 0 {top} {top / 5} 0\n")).colors
    np.testing.assert_allclose(colors, [[1, 0.2, 0]])


def test_text_that_we_write_is_no_formula(tmp_path):
    pcnets.write(tmp_path / "a.csv", pcnets.Cloud([[-1, 2, 3]], {"=name": np.array(["@x,y"])}))
    assert (tmp_path / "a.csv").read_text() == "x,y,z,'=name\n-1.0,2.0,3.0,\"'@x,y\"\n"


@pytest.mark.parametrize("head", ["0,1,2\n{}", ",0,1,2\n0,{}", "u,v,w\n{}"])
def test_a_header_that_names_no_axis_still_gets_the_new_columns(tmp_path, head):
    path = saved(tmp_path, head.format("1.5,2,3\n"))
    assert pcnets.read(path, columns="z,y,x").points.tolist() == [[3, 2, 1.5]]
    header, row = (line.split(",") for line in labelled(path).read_text().splitlines())
    assert len(header) == len(row) and (header[-2], row[-2]) == ("label", "1")


def test_many_rows_without_a_point_may_come_first(tmp_path):
    rows = "".join(f"{number},,,\n" for number in range(1500))
    points = pcnets.read(saved(tmp_path, f",x,y,z\n{rows}1500,1,2,3\n")).points
    assert (len(points), points[-1].tolist()) == (1501, [1, 2, 3])


def test_a_column_of_remarks_may_begin_late_but_not_a_word_among_labels(tmp_path):
    rows = "1,2,3,\n" * 200 + "1,2,3,tree\n"
    assert pcnets.read(saved(tmp_path, f"x,y,z,code\n{rows}")).fields["code"][-1] == "tree"
    with pytest.raises(UsageError, match="line 202"):
        pcnets.read(saved(tmp_path, f"x,y,z,label\n{rows}"))


@pytest.mark.parametrize("seed", range(12))
def test_a_labelled_table_is_the_original_with_two_more_cells_on_each_line(tmp_path, seed):
    rng, gap, ending = (
        np.random.default_rng(seed),
        ",;\t "[seed % 4],
        ["\n", "\r\n", "\r"][seed % 3],
    )
    notes = ["M\xfcller", '"a, b; c"', "007", f'"two{ending}lines"', '""']
    rows = [["X (m)", "Y (m)", "Z (m)", "stamp", "note", '"Label"']]
    for stamp in rng.integers(2**62, 2**63, 20):
        point = (f"{x:.{rng.integers(1, 20)}e}" for x in rng.normal(size=3))
        rows.append([*point, str(stamp), rng.choice(notes), "+2"])

    def content(rows):
        lines = [gap.join(row) + "  # checked" * (row is rows[5]) for row in rows]
        return ending.join(["# Survey of the yard", *lines[:9], "", *lines[9:]]).encode("latin-1")

    path = saved(tmp_path, content(rows))
    assert pcnets.read(path).fields["stamp"].tolist() == [int(row[3]) for row in rows[1:]]
    new = [[*rows[0][:5], '"original_Label"', "label", "confidence"]]
    new += [[*row, str(i % 7 + 1), f"{i % 16 / 16:.4f}"] for i, row in enumerate(rows[1:])]
    assert labelled(path).read_bytes() == content(new)
