"""A seed stands for one run: its last two digits pick the kind, and the rest seed its dice."""

from functools import partial

from tests.simulator import story, workload_story

# A new episode goes last in its table, so that every earlier seed keeps its meaning.
_RUNS = {
    "storm": story.run,
    "workloads": workload_story.run,
    **{name: partial(story.run, episode=name) for name in story.EPISODES},
}
KINDS = list(_RUNS)
_MOST_KINDS = 100


def seed_of(kind, dice):
    return dice * _MOST_KINDS + KINDS.index(kind)


def kind_of(seed):
    """Return None if a seed stands for no run."""
    return dict(enumerate(KINDS)).get(seed % _MOST_KINDS)


def run(seed):
    """Return the world after a run, or raise what went wrong."""
    return _RUNS[kind_of(seed)](seed // _MOST_KINDS)


def name_of(seed):
    """Name a test by the seed that `make simulate` replays it with."""
    return f"seed {seed}, {kind_of(seed)}"
