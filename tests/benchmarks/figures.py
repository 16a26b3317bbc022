"""How long the figure check takes: python -m tests.benchmarks.figures"""

import contextlib
import json
import statistics
import time
from pathlib import Path

from aggregator import AggregatorError, Snapshot, check_figures
from tests.figures.measure import LABEL

SET = Path(__file__).parents[1] / "figures" / "sets" / "copies"


def milliseconds(answer, snapshot):
    start = time.process_time()
    with contextlib.suppress(AggregatorError):
        check_figures(answer, snapshot)
    return (time.process_time() - start) * 1000


def main():
    snapshot = Snapshot.from_json((SET / "a.snapshot.json").read_bytes())
    lines = (SET / "a.answers.jsonl").read_text("utf-8").splitlines()
    answers = [LABEL.sub(r"\2", json.loads(line)["answer"]) for line in lines]
    cases = {
        "An answer about a desk with five accounts": answers,
        "5,000 numbers": ["ES is 3.98 below VWAP, and you are down $75.25. " * 2_500],
        "Refusing 30,000 numbers": ["VWAP is 4,738.98 " * 29_000 + "1 " * 1_000] * 3,
    }
    for title, each in cases.items():
        took = statistics.median(milliseconds(it, snapshot) for it in each)
        print(f"| {title} | {took:,.0f} ms |")


if __name__ == "__main__":
    main()
