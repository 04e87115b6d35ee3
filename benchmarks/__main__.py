"""Prints a table of times and peak memory. Run it on a machine that is otherwise idle."""

import argparse
import re
import sys

from benchmarks import inputs
from benchmarks.cases import cases
from benchmarks.measure import Measurement, in_fresh_process, measure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", help="runs the cases whose name this pattern finds")
    parser.add_argument("--data_dir", help="a ModelNet40 folder; without it, shapes are generated")
    parser.add_argument(
        "--scans", nargs="*", help="files in metres; without them, one is generated"
    )
    parser.add_argument("--classifier", help="a model, to time `predict` with")
    parser.add_argument("--segmenter", help="a run of custom_segmentation, likewise")
    parser.add_argument(
        "--survey_points",
        type=int,
        nargs="*",
        default=[20_000_000, 100_000_000],
        help="the sizes of the LAZ files that the segmenter labels",
    )
    parser.add_argument("--block_points", type=int, help="in place of the usual size of a block")
    parser.add_argument("--batch_size", type=int, help="in place of each case's own")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contender")
    given = parser.parse_args()
    chosen = [case for case in cases(given) if re.search(given.only, case.name, re.IGNORECASE)]
    if not chosen:
        parser.error(f"--only matches none of: {'; '.join(case.name for case in cases(given))}")

    device, description = in_fresh_process(inputs.device)
    columns = (
        "Case",
        "Contender",
        "ms",
        "Per second",
        "Time / first",
        "First call, s",
        "Peak MB",
        "Device MB",
    )
    print(f"{description}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for case in chosen:
        argument = in_fresh_process(case.prepare)
        contenders = [contender for contender in case.contenders if contender.is_installed()]
        for missing in set(case.contenders) - set(contenders):
            print(f"{case.name}: {missing.name} needs {', '.join(missing.needs)}", file=sys.stderr)
        rounds = [
            [measure(one, argument, device) for one in contenders] for _ in range(given.rounds)
        ]
        results = [Measurement.best(turns) for turns in zip(*rounds, strict=True)]
        for contender, (seconds, first, peak, device_peak) in zip(contenders, results, strict=True):
            print(
                f"| {case.name} | {contender.name} | {seconds * 1e3:,.2f} "
                f"| {case.size / seconds:,.1f} {case.unit} | {seconds / results[0].seconds:.2f} "
                f"| {first:.1f} | {peak / 1e6:,.0f} "
                f"| {f'{device_peak / 1e6:,.0f}' if device_peak else ''} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
