"""Finds the call that a drawing names, among those of its own answer."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from aggregator.chat.plots import CandlePlot, GammaPlot, Plot
from aggregator.chat.threads import Call, Reply
from aggregator.errors import AggregatorError
from aggregator.figures.layout import Block, passages
from aggregator.markets.venues import root
from aggregator.modules.bars.held import timeframe_s
from aggregator.modules.basis import CONDITIONS
from aggregator.prompt.drawing import NamedLookup, decode_drawing

Problem = Literal["not_called", "failed", "ambiguous", "empty"]

_PROBLEMS: dict[Problem, str] = {
    "not_called": "the model did not make this lookup in this answer",
    "failed": "this lookup failed",
    "ambiguous": "several lookups of this answer could be meant",
    "empty": "this lookup gave no candles or strikes",
}


class Drawn(Struct, frozen=True, omit_defaults=True):
    """A drawing that names a lookup, with its plot or else why it has none."""

    drawing: NamedLookup
    plot: Plot | None = None
    problem: Problem | None = None
    error: str | None = None  # of a call that failed

    def named(self) -> str:
        arguments = _as_text(self.drawing.arguments).items()
        return " ".join([self.drawing.name, *(f"{name}={value}" for name, value in arguments)])

    def worded(self) -> str:
        """For where nothing can be drawn."""
        plot = self.plot
        if plot is None:
            return f"Not drawn, since {_PROBLEMS[self.problem or 'empty']}: {self.named()}"
        if isinstance(plot, CandlePlot):
            what = f"{plot.symbol} candles of {plot.timeframe}, {plot.range}"
        else:
            expiry = f"the {plot.expiry} expiry" if plot.expiry else "all expiries"
            what = f"{plot.symbol} gamma by strike, {expiry}"
        simulated = ", SIMULATED" if plot.simulated else ""
        return (
            f"The chat page draws {what}; data of {plot.as_of}, {CONDITIONS[plot.condition]}"
            f"{simulated}"
        )


def drawn(drawing: NamedLookup, calls: Sequence[Call]) -> Drawn:
    """Arguments may be left out while only one call is left. None may differ from the call's."""
    name, given = drawing.name.strip().lower().rpartition(".")[2], _as_text(drawing.arguments)
    fitting = [
        call
        for call in calls
        if call.name.lower() == name and all(_agrees(call, *each) for each in given.items())
    ]
    if not fitting:
        return Drawn(drawing, problem="not_called")
    in_full = [call for call in fitting if call.arguments.keys() == given.keys()]
    # With no arguments at all, the drawing may mean the call that mended a failed one.
    if in_full and (given or any(call.result for call in in_full)):
        fitting = in_full
    elif within := [it for it in fitting if it.result and it.arguments.keys() <= given.keys()]:
        fitting = within
    plots = {call.plot for call in fitting if call.result}
    if not plots:
        return Drawn(drawing, problem="failed", error=fitting[-1].error)
    if len(plots) > 1:
        return Drawn(drawing, problem="ambiguous")
    plot = plots.pop()
    return Drawn(drawing, plot, None if plot else "empty")


def all_drawn(reply: Reply) -> list[Drawn]:
    found = []
    for block in passages(reply.text):
        if isinstance(block, Block):
            try:
                drawing = decode_drawing(reply.text[block.start : block.end])
            except AggregatorError:
                continue
            if isinstance(drawing, NamedLookup):
                found.append(drawn(drawing, reply.lookups))
    return found


def _as_text(arguments: Mapping[str, Any]) -> dict[str, str]:
    texts = {
        name.lower(): str(value).strip() for name, value in arguments.items() if value is not None
    }
    return {name: value for name, value in texts.items() if value}


def _agrees(call: Call, name: str, value: str) -> bool:
    """With the call's own argument, or with what its result is of."""
    if name in call.arguments and _spelled(value) == _spelled(call.arguments[name]):
        return True
    match name, call.plot:
        case "symbol", CandlePlot(symbol=symbol) | GammaPlot(symbol=symbol):
            return value.upper() in (symbol.upper(), root(symbol))
        case "timeframe", CandlePlot(timeframe=timeframe):
            return (timeframe_s(value) or -1) == timeframe_s(timeframe)
        case "expiry", GammaPlot(expiry=expiry):
            return value.lower() == str(expiry or "all")
    return False


def _spelled(value: str) -> str:
    """So that 9:30 AM is 09:30am."""
    return re.sub(r"\s+|\b0(?=\d:)", "", value.casefold())
