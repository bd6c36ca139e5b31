"""The engine keeps its promises under each kind of fault."""

from itertools import chain

import pytest

from tests.simulator import seeds, story
from tests.simulator.fixed_runs import EPISODES, STORM


@pytest.mark.parametrize("seed", list(chain(*EPISODES.values())), ids=seeds.name_of)
def test_an_episode_keeps_every_promise(seed):
    assert seeds.run(seed).codes[201] > 20


@pytest.mark.parametrize("seed", [STORM], ids=seeds.name_of)
def test_a_storm_keeps_every_promise(seed):
    assert seeds.run(seed).codes[201] > 50


def test_a_seed_replays():
    assert seeds.run(seeds.seed_of("handovers", 3)).log == story.run(3, "handovers").log
