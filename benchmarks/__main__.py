import argparse
import json
from dataclasses import asdict
from pathlib import Path

import uvloop

from benchmarks import churn, creates, report, scale
from benchmarks.rig import FULL, QUICK
from quotatree.sandbox import binaries

SCENARIOS = {"creates": creates.run, "scale": scale.run, "churn": churn.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--quick", action="store_true", help="small sizes: minutes, not an hour")
    parser.add_argument("--only", action="append", choices=SCENARIOS, help="run just this scenario")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="where results go")
    args = parser.parse_args()
    programs, figures = binaries.kubernetes(), []
    args.output.mkdir(parents=True, exist_ok=True)
    for name in args.only or SCENARIOS:  # Each has a control plane of its own, one at a time.
        found = uvloop.run(SCENARIOS[name](programs, QUICK if args.quick else FULL))
        print(report.table(found), flush=True)
        figures += found
        (args.output / "figures.json").write_text(
            json.dumps([asdict(f) for f in figures], indent=2)
        )
    (args.output / "figures.md").write_text(f"{report.hardware()}\n\n{report.table(figures)}")
    report.plot(figures, args.output / "performance.png")
    print(f"{report.hardware()}\nThe table and the plot are in {args.output}")


main()
