"""Prints a table of times and peak memory. Run it on a machine that is otherwise idle."""

import argparse
import sys

from benchmarks import inputs
from benchmarks.cases import CASES
from benchmarks.measure import Measurement, in_fresh_process, measure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", help="runs the cases whose name contains this")
    parser.add_argument("--data_dir", help="a ModelNet40 folder; without it, shapes are generated")
    parser.add_argument("--batch_size", type=int, help="in place of each case's own")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contender")
    given = parser.parse_args()
    cases = [case for case in CASES if given.only.lower() in case.name.lower()]
    if not cases:
        parser.error(f"--only matches none of: {'; '.join(case.name for case in CASES)}")

    device, description = in_fresh_process(inputs.device)
    print(f"{description}\n")
    print(
        "| Case | Contender | ms | Clouds/s | Time / ours | Peak MB | Device MB |\n"
        + "|---" * 7
        + "|"
    )
    for case in cases:
        batch_size = given.batch_size or case.batch_size
        clouds = in_fresh_process(inputs.clouds, given.data_dir, batch_size)
        contenders = [contender for contender in case.contenders if contender.is_installed()]
        for missing in set(case.contenders) - set(contenders):
            print(f"{case.name}: {missing.name} needs {', '.join(missing.needs)}", file=sys.stderr)
        rounds = [[measure(one, clouds, device) for one in contenders] for _ in range(given.rounds)]
        results = [Measurement.best(turns) for turns in zip(*rounds, strict=True)]
        for contender, (seconds, peak, device_peak) in zip(contenders, results, strict=True):
            print(
                f"| {case.name}, batch {batch_size} | {contender.name} | {seconds * 1e3:,.2f} "
                f"| {batch_size / seconds:,.1f} | {seconds / results[0].seconds:.1f} "
                f"| {peak / 1e6:,.0f} | {f'{device_peak / 1e6:,.0f}' if device_peak else ''} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
