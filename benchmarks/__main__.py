"""Prints a table of times and peak memory. Run it on a machine that is otherwise idle."""

import argparse
import os
import re
import sys

from benchmarks import inputs
from benchmarks.cases import Case, cases
from benchmarks.measure import (
    AVX2_ONLY,
    Contender,
    Measurement,
    Unavailable,
    in_fresh_process,
    measure,
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", help="runs the cases whose name this pattern finds")
    parser.add_argument("--skip", help="leaves out the contenders whose name this pattern finds")
    parser.add_argument(
        "--avx2", action="store_true", help="as on a processor without AVX-512; skips ONNX Runtime"
    )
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

    if given.avx2:
        os.environ.update(AVX2_ONLY)
    skipped = [pattern for pattern in (given.skip, given.avx2 and "ONNX") if pattern]

    device, description = in_fresh_process(inputs.device)
    description += ", AVX2 alone" if given.avx2 else ""
    columns = (
        "Case",
        "Contender",
        "ms",
        "Per second",
        "Time / first",
        "First call, s",
        "Peak MB",
        "Device MB",
        "Lead over fastest rival",
    )
    print(f"{description}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for case in chosen:
        contenders = [
            contender
            for contender in case.contenders
            if not any(re.search(pattern, contender.name, re.IGNORECASE) for pattern in skipped)
        ]
        _print_rows(case, _take_turns(case, contenders, device, given.rounds))


def _take_turns(
    case: Case, contenders: list[Contender], device: str, rounds: int
) -> dict[Contender, Measurement]:
    """Returns the best of each contender that can run here."""
    argument = in_fresh_process(case.prepare)
    turns: dict[Contender, list[Measurement]] = {contender: [] for contender in contenders}
    for _ in range(rounds):
        for contender in list(turns):
            try:
                turns[contender].append(measure(contender, argument, device))
            except Unavailable as reason:
                print(f"{case.name}: {contender.name} {reason}", file=sys.stderr)
                del turns[contender]
    return {contender: Measurement.best(each) for contender, each in turns.items()}


def _print_rows(case: Case, results: dict[Contender, Measurement]) -> None:
    times = [result.seconds for result in results.values()]
    rivals = [result.seconds for contender, result in results.items() if contender.is_rival]
    for contender, (seconds, first, peak, device_peak) in results.items():
        lead = f"{min(rivals) / seconds:.2f}" if rivals and not contender.is_rival else ""
        print(
            f"| {case.name} | {contender.name} | {seconds * 1e3:,.2f} "
            f"| {case.size / seconds:,.1f} {case.unit} | {seconds / times[0]:.2f} "
            f"| {first:.1f} | {peak / 1e6:,.0f} "
            f"| {f'{device_peak / 1e6:,.0f}' if device_peak else ''} | {lead} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
