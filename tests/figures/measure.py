"""Measures the figure check on labelled answers: python -m tests.figures.measure FOLDER [--show]

The folder, or each folder in it, holds pairs of NAME.snapshot.json and NAME.answers.jsonl. Each
line of the second has a `language`, an `answer` whose figures are marked ⟦KIND|text⟧, and perhaps
a `question` and `lookups`, the names of files beside it that `aggregator lookup --json` wrote.
"""

import argparse
import json
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from aggregator import LookupResult, Snapshot
from aggregator.figures import Figure, check_figures
from aggregator.prompt.languages import LANGUAGES

LABEL = re.compile(r"⟦(\w+)\|([^⟧]*)⟧")
TRUE, FALSE = ("ok", "old"), ("wrong", "invented")
GREEN, FLAGGED = ("confirmed", "old"), ("contradicted", "absent")
# Each target: the kinds of figure, the verdicts counted, and the least and greatest share.
TARGETS = {
    "Wrong or invented, confirmed or old": (FALSE, GREEN, 0, 0.02),
    "Wrong or invented, flagged": (FALSE, FLAGGED, 0.6, 1),
    "True, confirmed or old": (TRUE, GREEN, 0.6, 1),
    "True, contradicted": (TRUE, ("contradicted",), 0, 0.01),
    "True, flagged": (TRUE, FLAGGED, 0, 0.03),
    "Stale, shown as fresh": (("old",), ("confirmed",), 0, 0),
}
OTHERS = {
    "Fresh, shown as old": (("ok",), ("old",)),
    "The model's own arithmetic, flagged": (("derived",), FLAGGED),
}


class Outcome(NamedTuple):
    kind: str  # "none" for a figure that has no label
    verdict: str  # "none" for a label that has no figure
    around: str
    figure: Figure | None


def outcomes(labelled, check):
    """What `check`, given the bare answer, makes of each labelled figure."""
    answer = LABEL.sub(r"\2", labelled)
    figures = check(answer)
    spans = []
    for label in LABEL.finditer(labelled):
        start = len(LABEL.sub(r"\2", labelled[: label.start()]))
        end = start + len(label[2])
        found = next((it for it in figures if it.start < end and start < it.end), None)
        spans.append((label[1], start, end, found))
    taken = [span[3] for span in spans]
    spans += [("none", it.start, it.end, it) for it in figures if it not in taken]
    for kind, start, end, found in spans:
        around = (
            f"{answer[max(start - 70, 0) : start]}⟦{answer[start:end]}⟧{answer[end : end + 30]}"
        )
        yield Outcome(kind, found.verdict if found else "none", around.replace("\n", "⏎"), found)


def measure(folder):
    """The outcomes of each answer."""
    found = []
    for answers in sorted(Path(folder).rglob("*answers.jsonl")):
        saved = answers.with_name(answers.name.replace("answers.jsonl", "snapshot.json"))
        snapshot = Snapshot.from_json(saved.read_bytes())
        for line in filter(str.strip, answers.read_text("utf-8").split("\n")):
            row = json.loads(line)
            check = partial(
                check_figures,
                snapshot=snapshot,
                language=row["language"] if row["language"] in LANGUAGES else "en",  # as the page
                question=row.get("question", ""),
                lookups=[
                    msgspec.json.decode((answers.parent / name).read_bytes(), type=LookupResult)
                    for name in row.get("lookups", ())
                ],
            )
            found.append(list(outcomes(row["answer"], check)))
    return found


def share(answers, kinds, verdicts):
    counts = Counter(it.verdict in verdicts for each in answers for it in each if it.kind in kinds)
    return counts[True], counts.total()


def alarms(answers):
    """Of the answers with no wrong or invented figure, those that have any figure flagged."""
    truthful = [each for each in answers if not any(it.kind in FALSE for it in each)]
    return sum(any(it.verdict in FLAGGED for it in each) for each in truthful), len(truthful)


def is_miss(outcome):
    if outcome.kind in FALSE:
        return outcome.verdict not in FLAGGED
    if outcome.kind in TRUE:
        return outcome.verdict != {"ok": "confirmed", "old": "old"}[outcome.kind]
    return outcome.verdict in FLAGGED


def line_of(title, count, total):
    return f"{title:<38}{count:>5} of {total:<5}{count / (total or 1):>7.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--show", action="store_true", help="list the misses")
    arguments = parser.parse_args()
    if not (found := measure(arguments.folder)):
        parser.error("the folder has no labelled answers")
    for title, (kinds, verdicts, *bounds) in (TARGETS | OTHERS).items():
        count, total = share(found, kinds, verdicts)
        line = line_of(title, count, total)
        if bounds:
            least, most = bounds
            line += f"  target {f'at least {least:.0%}' if least else f'at most {most:.0%}'}"
            line += "" if least * total <= count <= most * total else "  MISSED"
        print(line)
    print(line_of("Truthful answers with an alarm", *alarms(found)))
    misses = [it for each in found for it in each if arguments.show and is_miss(it)]
    for it in sorted(misses, key=lambda it: it[:2]):
        fact = it.figure and it.figure.fact
        print(f"{it.kind} {it.verdict}: {it.around}", f"[{fact.id} {fact.about}]" if fact else "")


if __name__ == "__main__":
    main()
