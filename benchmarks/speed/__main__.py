import argparse
import os
import platform
import statistics
from collections import defaultdict

import psutil

from benchmarks.speed import measures

REPEATED = {"floor": measures.floor, "kopf": measures.kopf, "ours": measures.ours, "singly": measures.singly}
LONG = {"scale": measures.scale, "clusters": measures.clusters, "bystanders": measures.bystanders}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description="Prints medians and ranges.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(REPEATED | LONG)}; default: all")
    parser.add_argument(
        "--rounds", type=int, default=3, help=f"of {', '.join(REPEATED)}, by turns; the others run once"
    )
    options = parser.parse_args()
    chosen = options.parts or list(REPEATED | LONG)
    if unknown := set(chosen) - set(REPEATED | LONG):
        parser.error(f"there is no part {unknown.pop()}")

    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, Python {platform.python_version()}")
    figures = defaultdict(list)
    for part in [part for part in chosen if part in REPEATED] * options.rounds + [
        part for part in chosen if part in LONG
    ]:
        for name, value in (REPEATED | LONG)[part]():
            figures[name].append(value)
            print(f"  {name}: {value:.2f}", flush=True)
    print("\n| Measure | Median | Range |\n|---|---|---|")
    for name, values in sorted(figures.items()):
        spread = f"{min(values):.2f} to {max(values):.2f}" if len(values) > 1 else "one run"
        print(f"| {name} | {statistics.median(values):.2f} | {spread} |")


main()
