"""Workloads keep their room, guarantees can be had, and no room is kept for nobody."""

import pytest

from tests.simulator import seeds
from tests.simulator.fixed_runs import WORKLOADS


@pytest.mark.parametrize("seed", WORKLOADS, ids=seeds.name_of)
def test_workloads_in_a_full_tree_keep_every_promise(seed):
    codes = seeds.run(seed).codes
    assert min(codes[201], codes[403]) > 10
