"""`make bench`: what quotatree costs, on a real API server. docs/performance.md has the method."""

import argparse
from pathlib import Path

import msgspec
import uvloop

from benchmarks import (
    bursts,
    churn,
    cpu,
    creates,
    deletes,
    jobs,
    plugin,
    report,
    scale,
    shapes,
    siblings,
    small,
    transports,
)
from benchmarks.rig import FULL, QUICK
from quotatree.sandbox import binaries

SCENARIOS = {
    "creates": creates.run,
    "shapes": shapes.run,
    "cpu": cpu.run,
    "bursts": bursts.run,
    "siblings": siblings.run,
    "jobs": jobs.run,
    "deletes": deletes.run,
    "small": small.run,
    "scale": scale.run,
    "churn": churn.run,
    "transports": transports.run,
    "plugin": plugin.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="make bench", usage='%(prog)s ARGS="[--quick] [--only SCENARIO]..."'
    )
    parser.add_argument("--quick", action="store_true", help="small sizes: minutes, not an hour")
    parser.add_argument(
        "--only",
        action="append",
        choices=SCENARIOS,
        help="run just this scenario, and keep the others' last results; may be repeated",
    )
    args = parser.parse_args()
    sizes, output = (
        (QUICK, Path("build/bench-quick")) if args.quick else (FULL, Path("build/bench"))
    )
    programs = binaries.kubernetes()
    output.mkdir(parents=True, exist_ok=True)
    results = {name: output / f"{name}.json" for name in SCENARIOS}
    for name in args.only or SCENARIOS:  # Each has a control plane of its own, one at a time.
        print(f"Running {name}", flush=True)
        found = uvloop.run(SCENARIOS[name](programs, sizes))
        print(report.table(found), flush=True)
        results[name].write_bytes(msgspec.json.encode(found))
    figures = [
        figure
        for path in filter(Path.exists, results.values())
        for figure in msgspec.json.decode(path.read_bytes(), type=list[report.Figure])
    ]
    (output / "figures.md").write_text(f"{report.hardware()}\n\n{report.table(figures)}")
    report.plot(figures, output / "performance.png")
    print(f"{report.hardware()}\nThe table and the plot are in {output}")


try:
    main()
except KeyboardInterrupt:
    raise SystemExit("Interrupted") from None
