"""The seeds that every `make test` runs. They must pass, and must notice each planted fault."""

from tests.simulator import story
from tests.simulator.seeds import seed_of

EPISODES = {name: [seed_of(name, dice) for dice in (0, 1)] for name in story.EPISODES}
WORKLOADS = [seed_of("workloads", dice) for dice in (7, 1, 6, 3, 0, 2, 4, 5)]
STORM = seed_of("storm", 11)
