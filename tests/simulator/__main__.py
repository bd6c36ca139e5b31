"""`make simulate`: tries fresh seeds for a while, or replays one."""

import argparse
import secrets
import time
import traceback
from collections import Counter

from tests.simulator import seeds, story
from tests.simulator.violation import ViolationError

# Each comes as often as it is listed. A storm takes as long as four of the others.
_KINDS = [*["storm"] * 3, *story.EPISODES, *["workloads"] * 10]

parser = argparse.ArgumentParser(prog="make simulate", usage='%(prog)s ARGS="[OPTION]..."')
parser.add_argument("--minutes", type=float, default=1, help="how long to try fresh seeds for")
parser.add_argument("--seed", type=int, help="replay this seed, and print its trace if it fails")
args = parser.parse_args()
if args.seed is not None and seeds.kind_of(args.seed) is None:
    parser.error(f"a seed's last two digits must be below {len(seeds.KINDS)}")

runs, codes, failures = Counter(), Counter(), 0
ends = time.monotonic() + 60 * args.minutes
while not runs or (args.seed is None and time.monotonic() < ends):
    fresh = seeds.seed_of(secrets.choice(_KINDS), secrets.randbelow(10**7))
    seed = fresh if args.seed is None else args.seed
    kind = seeds.kind_of(seed)
    runs[kind] += 1
    try:
        codes += seeds.run(seed).codes
    except Exception as error:
        failures += 1
        if not isinstance(error, ViolationError):
            traceback.print_exc()
        elif args.seed is not None:
            for at, *what in error.world.log:
                print(f"{at:8.3f}", *what)
        print(f"Run {runs.total()} ({kind}) failed: {error!r}")
        if args.seed is None:
            print(f'Replay it with: make simulate ARGS="--seed {seed}"', flush=True)
print(f"{failures} of {runs.total()} run(s) failed. Runs by kind: {dict(runs)}")
if codes:
    print(f"Requests by status: {dict(sorted(codes.items()))}")
raise SystemExit(1 if failures else 0)
