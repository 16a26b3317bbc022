"""Checks the figures in an answer against the facts that the model was shown."""

from aggregator.figures.check import check_figures
from aggregator.figures.verdicts import Figure, Verdict

__all__ = ["Figure", "Verdict", "check_figures"]
