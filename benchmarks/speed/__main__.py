import argparse
import os
import platform
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from benchmarks.speed import measures
from benchmarks.speed.applications import applications, forms, idle
from benchmarks.speed.commits import commits
from benchmarks.speed.dashboard import dashboard
from benchmarks.speed.far import far
from benchmarks.speed.fleets import fleets
from benchmarks.speed.flux import Programs
from benchmarks.speed.growth import growth
from benchmarks.speed.interfaces import interfaces
from benchmarks.speed.sources import sources
from benchmarks.speed.thousand import thousand

Parts = dict[str, Callable[[], measures.Figures]]
REPEATED: Parts = {"floor": measures.floor, "kopf": measures.kopf, "ours": measures.ours, "singly": measures.singly}
LONG: Parts = {
    "scale": measures.scale,
    "clusters": measures.clusters,
    "bystanders": measures.bystanders,
    "commits": commits,
}
SCALED = {
    "growth": growth,
    "sources": sources,
    "forms": forms,
    "fleets": fleets,
    "dashboard": dashboard,
    "thousand": thousand,
}
# They take the scale too, and leave Flux out without its programs.
BESIDE_FLUX: dict[str, Callable[[float, Programs | None], measures.Figures]] = {
    "far": far,
    "applications": applications,
    "idle": idle,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description="Prints medians and ranges.")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join([*REPEATED, *BESIDE_FLUX, *LONG, *SCALED])}, interfaces; default: all",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help=f"of {', '.join([*REPEATED, *BESIDE_FLUX])}, by turns; the others run once",
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help=f"multiplies the sizes in {', '.join([*BESIDE_FLUX, *SCALED])}; try it out with 0.2",
    )
    parser.add_argument(
        "--manifests", type=Path, action="append", default=[], metavar="FILE", help="for interfaces; may be repeated"
    )
    Programs.add_options(parser)
    options = parser.parse_args()
    flux = Programs.of(parser, options)
    repeated = REPEATED | {name: partial(part, options.scale, flux) for name, part in BESIDE_FLUX.items()}
    parts = repeated | LONG | {name: partial(part, options.scale) for name, part in SCALED.items()}
    parts["interfaces"] = partial(interfaces, options.manifests)
    chosen = options.parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")

    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, Python {platform.python_version()}")
    figures = defaultdict(list)
    for part in [part for part in chosen if part in repeated] * options.rounds + [
        part for part in chosen if part not in repeated
    ]:
        for name, value in parts[part]():
            figures[name].append(value)
            print(f"  {name}: {value:.2f}", flush=True)
    print("\n| Measure | Median | Range |\n|---|---|---|")
    for name, values in sorted(figures.items()):
        spread = f"{min(values):.2f} to {max(values):.2f}" if len(values) > 1 else "one run"
        print(f"| {name} | {statistics.median(values):.2f} | {spread} |")


main()
