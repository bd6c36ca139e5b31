"""How the plugin writes amounts and lays out its tables."""

import sys

import pytest

from quotatree.cli.plugin.screen import Screen, heading, without_repeats
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of


@pytest.mark.parametrize(
    ("key", "amounts", "shown"),
    [
        ("memory", ["7942450944", "16345135Ki"], ["7.4Gi", "15.6Gi"]),
        ("memory", ["512Mi", "4Gi", "0"], ["0.5Gi", "4Gi", "0"]),
        ("memory", ["128Mi", "4Gi"], ["0.125Gi", "4Gi"]),
        ("memory", ["100M", "512Mi"], ["95.4Mi", "512Mi"]),
        ("memory", ["1Ki", "1Mi", "2Ti"], ["1Ki", "0.001Gi", "2048Gi"]),
        ("requests.storage", ["1Gi", "10G"], ["1Gi", "9.3Gi"]),
        ("memory", ["-512Mi", "-1500Mi"], ["-0.5Gi", "-1.5Gi"]),
        ("cpu", ["1m", "1500m", "2k"], ["0.001", "1.5", "2000"]),
        ("pods", ["3", "1e60"], ["3", "1e60"]),
    ],
)
def test_a_key_has_one_unit(key, amounts, shown):
    units = Units({key: amount} for amount in amounts)
    assert [units.show(key, amount) for amount in amounts] == shown


@pytest.mark.parametrize(
    ("hard", "used", "left", "shown"),
    [
        ("4Gi", "4095Mi", "1Mi", ["4Gi", "3.9Gi", "1Mi"]),
        ("4Gi", "4097Mi", "0", ["4Gi", "4.1Gi", "0"]),
        ("4Gi", "2049Mi", "2047Mi", ["4Gi", "2Gi", "1.9Gi"]),
        ("1Gi", "1048575Ki", "1Ki", ["1Gi", "0.999Gi", "1Ki"]),
        ("16345135Ki", "16345135Ki", "0", ["15.6Gi", "15.6Gi", "0"]),
        ("16345135Ki", "0", "16345135Ki", ["15.6Gi", "0", "15.6Gi"]),
    ],
)
def test_use_is_not_rounded_onto_its_limit_and_room_is_not_rounded_up(hard, used, left, shown):
    row = {"key": "memory", "hard": hard, "used": used, "left": left}
    units = Units(amounts_of([row]))
    assert [units.of(row, field) for field in ("hard", "used", "left")] == shown


def test_headings_and_notes_are_wrapped_in_a_pipe(capsys):
    long = " ".join(["word"] * 60)
    screen = Screen()
    screen.tree([heading("", "org", "short", "│ "), heading("├── ", "team", long, "│     ")])
    screen.notes([long])
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["org  (short)", "├── team"]
    assert lines[2].startswith("│         (word word")
    assert (max(map(len, lines)) <= 120, "".join(lines).count("word")) == (True, 120)


def test_only_a_row_that_is_too_long_is_folded_and_nothing_is_cut(capsys):
    long = " ".join(["word"] * 60)
    Screen().table(["NAME", "WHY"], [["a", "short"], ["b", long], ["c" * 300, "end"]])
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == ["NAME  WHY", "a     short", "b"]
    assert max(map(len, lines)) <= 120
    assert "".join("".join(lines[3:]).split()) == "word" * 60 + "c" * 300 + "end"


def test_long_names_get_lines_of_their_own_and_figures_stay_in_their_columns(capsys):
    rows = [["n" * 63, "w" * 63, "1", "2"], ["short", "web", "3", "4"]]
    Screen().table(["NAMESPACE", "WORKLOAD", "pods", "cpu"], rows)
    assert capsys.readouterr().out.splitlines() == [
        "NAMESPACE  WORKLOAD  pods  cpu",
        "n" * 63,
        "           " + "w" * 63,
        "                     1     2",
        "short      web       3     4",
    ]


def test_a_cell_that_repeats_the_one_above_is_left_out():
    rows = [["a", "1"], ["a", "1"], ["a", "2"], ["b", "2"]]
    assert without_repeats(rows, 0) == [["a", "1"], ["", "1"], ["", "2"], ["b", "2"]]


def test_columns_and_lines_are_measured_as_a_terminal_shows_them(capsys):
    accented = "e\N{COMBINING ACUTE ACCENT}"
    Screen().table(["WHO", "WHY"], [["平台组", "a"], [accented, "b"]])
    assert capsys.readouterr().out == f"WHO     WHY\n平台组  a\n{accented}       b\n"
    lines = styled("平台组 ab  cd 平台组平台 ").wrapped(7)
    assert [line.plain for line in lines] == ["平台组", "ab  cd", "平台组", "平台"]


@pytest.mark.parametrize(
    ("variables", "printed"),
    [
        ({}, "\x1b[31mover?[0m\x1b[0m it\n"),
        ({"NO_COLOR": "1"}, "over?[0m it\n"),
        ({"TERM": "dumb"}, "over?[0m it\n"),
    ],
)
def test_a_terminal_gets_our_styles_and_no_others(capsys, monkeypatch, variables, printed):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, value in ({"NO_COLOR": "", "TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    Screen().lines([styled("over\x1b[0m", "red") + styled(" it")])
    assert capsys.readouterr().out == printed
