"""What range a question about bars means: times, a trading day, or a named part of one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from aggregator.errors import BadArgument
from aggregator.markets import moments
from aggregator.markets.hours import DAY, Span, latest_trading_day
from aggregator.markets.prices import product_of
from aggregator.markets.venues import STOCKS, Market, futures_market, markets_of
from aggregator.modules.bars.held import Part, table_of
from aggregator.modules.bars.table import Bars, Period, Spans, periods
from aggregator.modules.chart import Chart
from aggregator.modules.lookup import Desk
from aggregator.modules.writer import Entry
from aggregator.text import plain

LONGEST_RANGE = 31 * DAY

_NAMES: dict[str, Period] = {
    **dict.fromkeys(("rth", "regular", "cash", "new york", "ny", "us"), "regular hours"),
    **dict.fromkeys(("overnight", "premarket", "pre-market"), "overnight"),
    **dict.fromkeys(("london", "europe", "european"), "London"),
    **dict.fromkeys(("asia", "asian", "tokyo"), "Asia"),
    **dict.fromkeys(("session", "eth", "globex"), "session"),
}
_PERIOD = re.compile(
    rf"(?:(.+?) )??({'|'.join(_NAMES)})(?: trading)?(?: hours| session)?(?: (.+))?"
)


@dataclass
class ChartHours:
    """When a chart's market trades. Its table knows best."""

    desk: Desk
    chart: Entry[Chart]
    table: Bars | None
    market: Market | None

    @classmethod
    def of(cls, desk: Desk, chart: Entry[Chart]) -> "ChartHours":
        table, symbol = table_of(desk, chart), chart.state.symbol
        if table:
            kinds = {"futures": futures_market(symbol), "stocks": STOCKS, "unknown": None}
            return cls(desk, chart, table, kinds[table.hours])
        market = markets_of(symbol)[0]
        return cls(desk, chart, None, market if product_of(symbol) or market is STOCKS else None)

    @property
    def own_period(self) -> Period:
        """What the snapshot calls the session."""
        return "regular hours" if self.table and self.table.is_regular else "session"

    def current_day(self) -> date:
        if self.table:
            begun = [it.day for it in self.table.sessions if it.opens <= self.desk.now]
            return max(begun, default=self.table.sessions[0].day)
        state = self.chart.state
        latest = max((bar.at for bar in state.bars or ()), default=self.chart.basis.as_of)
        return self.day_of(state.session_start or latest)

    def day_of(self, at: datetime) -> date:
        return self.market.stretch(at).day if self.market else at.astimezone(UTC).date()

    def session(self, day: date) -> Span | None:
        for session in self.table.sessions if self.table else ():
            if session.day == day:
                return session.opens, session.closes
        if self.market:
            return self.market.session(day) if self.market.is_trade_date(day) else None
        start = self.chart.state.session_start
        if start and not self.table and self.day_of(start) == day:
            return start, start + DAY
        midnight = datetime.combine(day, time(), UTC)
        return midnight, midnight + DAY

    def parts(self, day: date) -> Iterator[Part]:
        if session := self.session(day):
            for period, (start, end) in periods(day, *session).items():
                if self.market or period == "session":
                    yield Part(period=period, day=day, start=start, end=end)

    def open_spans(self, asked: Part) -> Spans:
        """The parts of a range in which there should be data, up to now."""
        first, last = asked.start.timestamp(), min(asked.end, self.desk.now).timestamp()
        spans = [(first, last)]
        if asked.day is None:
            day = self.day_of(asked.start) - DAY
            days = (day + n * DAY for n in range((asked.end - asked.start).days + 4))
            sessions = filter(None, map(self.session, days))
            spans = [(max(first, a.timestamp()), min(last, b.timestamp())) for a, b in sessions]
        return [(start, end) for start, end in spans if start < end]

    def asked(self, start: str, end: str) -> Part:
        first = self._named(start, is_alone=not end) if start else None
        if not (start or end):
            return self._part(self.current_day(), self.own_period, has_begun=True)
        if first and (not end or end == start):
            return first
        last = self._named(end, first.day if first else None, is_alone=False) if end else None
        begins, ends = self.desk.range(
            first.start.astimezone(self.desk.zone).isoformat() if first else start,
            last.end.isoformat() if last else end,
        )
        ends = ends or self.desk.now
        if begins is None:
            day = self.day_of(datetime.fromtimestamp(ends.timestamp() - 1, UTC))
            begins = self._part(day, self.own_period, has_begun=True).start
        if begins >= ends:
            raise BadArgument("That range is empty. Give a start that is earlier than its end.")
        if min(ends, self.desk.now) - begins > LONGEST_RANGE:
            raise BadArgument(f"A range may be up to {LONGEST_RANGE.days} days long. Narrow it.")
        return Part(start=begins, end=min(ends, begins + 2 * LONGEST_RANGE))

    def _named(self, text: str, usual: date | None = None, *, is_alone: bool) -> Part | None:
        """None for a time, a week, or a day without trading that is one end of a range."""
        if moments.is_time(text):  # "08:00 London" is no part of a day
            return None
        words = " ".join(re.sub(r"['’]s\b|^the |,", "", text.lower()).replace("_", " ").split())
        period, day_words = None, words
        if match := _PERIOD.fullmatch(words):
            period, day_words = _NAMES[match[2]], " ".join(filter(None, (match[1], match[3])))
        if day_words in ("", "current", "this"):
            day = usual or self.current_day()
        elif day_words in ("prior", "previous", "prior day", "previous day"):
            day = self._day_before(self.current_day())
        elif self.market in (None, STOCKS) and day_words in ("today", "yesterday"):
            day = (
                self.market.trade_date(self.desk.now) if self.market else self.day_of(self.desk.now)
            )
            if day_words == "yesterday" or not self.session(day):
                day = self._day_before(day)
        elif day_words == "today":  # some futures, and the demo, trade on weekends too
            day = latest_trading_day(self.desk.now)
            day = max(day, self.current_day()) if self.table else day
        else:
            days = moments.trading_days(day_words, self.desk.zone, self.desk.now)
            if days is None or days[0] != days[1]:
                if period:
                    raise BadArgument(
                        f'"{plain(text)}" is not a part of one day. Write it as london, "yesterday'
                        ' rth" or "2026-03-02 overnight".'
                    )
                return None
            day = days[0]
        if not (period or is_alone or self.session(day)):
            return None
        is_own = match and match[2] == "session"
        return self._part(day, self.own_period if is_own or period is None else period)

    def _day_before(self, day: date) -> date:
        return self.market.day_before(day) if self.market else day - DAY

    def _part(self, day: date, period: Period, *, has_begun: bool = False) -> Part:
        parts = {part.period: part for part in self.parts(day)}
        if not parts:
            raise BadArgument(
                f"{day:%A} {day} is no trading day. Any trading on it belongs to the next one."
                " Give that day, or times."
            )
        if period not in parts:
            raise BadArgument(
                f"This chart's market has no known {period} part. Give times, or one of:"
                f" {', '.join(parts)}."
            )
        part = parts[period]
        if part.start > self.desk.now and has_begun:
            return parts["session"]
        if part.start > self.desk.now:
            raise BadArgument(
                f"Not begun: {period} of {day} begins at"
                f" {part.start.astimezone(self.desk.zone):%Y-%m-%d %H:%M %Z}. For the one before,"
                f' give start="{self._day_before(day)} {period}".'
            )
        return part
