"""The arithmetic behind the benchmarks' table."""

from benchmarks.report import Figure, interval, table
from benchmarks.sides import ratio

ROUNDS = [1.3, 0.88, 1.2, 2.26, 1.4, 1.1, 1.5]


def test_an_interval_leaves_out_a_wild_round_and_narrows_with_more_rounds():
    assert interval(ROUNDS) == interval(sorted(ROUNDS)) == (1.1, 1.5)
    assert interval(ROUNDS * 7) == (1.2, 1.4)


def test_only_a_figure_with_several_rounds_has_an_interval():
    *_, several, one = table([Figure("Several", ROUNDS), Figure("One", [1.5])]).splitlines()
    assert several == "| Several | 1.30 (1.10 to 1.50) |  |  |"
    assert one == "| One | 1.50 |  |  |"


def test_our_side_is_set_against_the_floor_of_the_same_round():
    figure = ratio("Latency", [[3 * load, 4 * load, load, 2 * load] for load in (1, 2, 9)], "ms")
    assert table([figure]).splitlines()[-1] == (
        "| Latency | 0.75 (0.75 to 0.75) | 1.50 (1.50 to 1.50) | 6 ms; native 8; floor 4 |"
    )
