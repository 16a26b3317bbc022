"""An account's day and balance, from its fills."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import count, groupby
from operator import attrgetter

from msgspec import Struct, structs

from aggregator.errors import AggregatorError
from aggregator.feeds.account.fifo import DUST, FifoPosition, Fill
from aggregator.feeds.account.history import DailyPnl, Past
from aggregator.feeds.account.instruments import market_of
from aggregator.feeds.account.round_trips import (
    FROM_ENTRY,
    Listing,
    Trip,
    listing,
    unlisted,
)
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import first_few, quoted, sentences
from aggregator.markets.contracts import contract, product
from aggregator.markets.hours import DAY, is_trade_date
from aggregator.markets.point_values import currency_of, point_value
from aggregator.markets.venues import CME, STOCKS, Market
from aggregator.modules import Account, Position
from aggregator.modules.account.state import DayLow

MAX_LOWS = 60
FLAT_AT_FIRST = "The account is taken to be flat before its first listed fill."


class Day(Struct):
    """One trading day's closed trades and costs."""

    date: date
    pnl: float = 0.0
    trades: int = 0
    wins: int = 0
    markets: set[Market] = set()  # those traded
    pnl_at: dict[datetime, float] = {}

    def add(self, gains: Iterable[float], fee: float | None, at: datetime | None = None) -> None:
        """Given in time order, `at` gives the day's lows."""
        self.pnl -= fee or 0
        for gain in gains:
            self.pnl += gain
            self.trades += 1
            self.wins += gain > 0
        if at:
            self.pnl_at[at] = round(self.pnl, 2)

    def dated(self, account: Account) -> Account:
        """A day of both stocks and futures turns with the futures."""
        ends = None
        if self.markets == {STOCKS}:
            ends = STOCKS.day_ends(self.date)
        elif not is_trade_date(self.date):
            own = [it for it in self.markets if it.is_trade_date(self.date)]
            ends = min((it.day_ends(self.date) for it in own), default=None)
        return structs.replace(account, trading_day=self.date, day_ends_at=ends)

    def figures(self, account: Account, *notes: str | None) -> Account:
        return structs.replace(
            self.dated(account),
            day_pnl=round(self.pnl, 2) + 0.0,
            day_trades=self.trades,
            win_rate=self.wins / self.trades if self.trades else None,
            day_lows=self.lows() if self.pnl_at else None,
            note=sentences(*notes),
        )

    def lows(self) -> tuple[DayLow, ...]:
        """Of too many, the deepest and the first to reach each round amount, as limits are."""
        lows: list[DayLow] = []
        for at, pnl in self.pnl_at.items():
            if pnl < (lows[-1].pnl if lows else 0):
                lows.append(DayLow(at=at, pnl=pnl))
        if len(lows) <= MAX_LOWS:
            return tuple(lows)
        steps = (digit * 10**power for power in count() for digit in (1, 5))
        step = next(it for it in steps if -lows[-1].pnl < it * (MAX_LOWS - 1))
        firsts = (next(same) for _, same in groupby(lows[:-1], lambda low: -low.pnl // step))
        return (*firsts, lows[-1])


class Ledger:
    """One account, taken to be flat before its first fill. `point_values` add to ours."""

    def __init__(self, point_values: Mapping[str, float] | None = None) -> None:
        self._daily_pnl: dict[date, float] = {}
        self._point_values = point_values or {}
        self._positions: dict[str, FifoPosition] = {}  # by contract
        self._spellings: dict[str, FifoPosition] = {}
        self._markets: dict[FifoPosition, Market] = {}
        self._day: Day | None = None
        self._has_fee: set[bool] = set()  # of the day's fills
        self._closed: dict[date, list[tuple[Trip, datetime]]] = defaultdict(list)
        self._at_open: dict[FifoPosition, Position | None] = {}  # of those traded on that day
        self._has_closed_carried = False
        self._last_at = datetime.min.replace(tzinfo=UTC)

    @property
    def daily_pnl(self) -> DailyPnl:
        return self._daily_pnl | dict.fromkeys(self._expired().values(), math.nan)

    def past(self) -> Past:
        return Past(self.daily_pnl, self._closed, currency_of(self._spellings))

    def add(self, fills: Iterable[Fill]) -> None:
        """A batch may be in any order. One with an unknown contract is refused whole."""
        ordered = sorted(fills, key=attrgetter("at"))
        for fill in ordered:
            if fill.symbol not in self._spellings:
                self._open_position(fill.symbol)
        for at, of_one_time in groupby(ordered, attrgetter("at")):
            tied: dict[FifoPosition, list[Fill]] = {}
            for fill in of_one_time:
                tied.setdefault(self._spellings[fill.symbol], []).append(fill)
            for fifo, its_fills in tied.items():
                for fill in fifo.in_stated_order(its_fills):
                    self._book(fifo, fill)
            self._last_at = max(self._last_at, at)

    def account(self, name: str | None = None, costs: str | None = None) -> Account:
        """The last trading day's figures. `costs` is a sentence on what the fills' fees cover."""
        if self._day is None:
            raise AggregatorError("An account's day needs at least one fill.")
        account = self._day.dated(Account(name=name, currency=currency_of(self._spellings)))
        for fifo in self._positions.values():
            if doubt := fifo.doubt():
                note = (
                    f"P&L and positions are unknown: a fill in {fifo.symbol[:30]} {doubt}. The"
                    " fills may begin with a position already open, or some may be missing."
                )
                return structs.replace(account, note=note)
        expired = self._expired()
        held = {it: it.position() for it in self._positions.values() if it not in expired}
        account = structs.replace(
            account,
            positions=tuple(filter(None, held.values())),
            carried=tuple(filter(None, (self._at_open.get(it, now) for it, now in held.items()))),
        )
        on_expired = None
        if expired:
            names = first_few(it.symbol for it in expired)
            on_expired = (
                f"Expired while held, so no longer a position: {names}. The settlement is missing"
                " from the fills and from P&L."
            )
        if self._day.date in expired.values():
            note = f"So day P&L is unknown; the day's fills alone made {self._day.pnl:+,.2f}."
            return structs.replace(account, note=sentences(on_expired, note))
        trades, on_trades = self.trades()
        return self._day.figures(
            structs.replace(account, trades=trades),
            on_expired,
            costs or self._costs(),
            FROM_ENTRY if self._has_closed_carried else None,
            on_trades,
            "Unless called flat to flat, trades are fill pairs, first in, first out.",
            FLAT_AT_FIRST,
        )

    def trades(self) -> Listing:
        """Those that went flat on the last trading day."""
        if any(map(FifoPosition.doubt, self._positions.values())):
            return unlisted("the fills disagree with what their source states")
        return listing(self._closed[self._day.date] if self._day else ())

    def _expired(self) -> dict[FifoPosition, date]:
        """Positions whose contract had expired by the last fill, with that trading day."""
        ends = {fifo: fifo.expired_at(self._last_at) for fifo in self._positions.values()}
        return {fifo: self._markets[fifo].trade_date(at) for fifo, at in ends.items() if at}

    def _open_position(self, symbol: str) -> None:
        key = contract(symbol)
        if key not in self._positions:
            value = point_value(symbol, self._point_values)
            if value is None:
                raise no_point_value(symbol)
            self._positions[key] = FifoPosition(symbol, value)
            self._markets[self._positions[key]] = market_of(symbol, self._point_values) or CME
        self._spellings[symbol] = self._positions[key]

    def _book(self, fifo: FifoPosition, fill: Fill) -> None:
        day = fill.trading_day or self._markets[fifo].trade_date(fill.at)
        if self._day is None or day > self._day.date:
            self._day, self._has_fee = Day(day), set()
            self._at_open, self._has_closed_carried = {}, False
        if day == self._day.date and fifo not in self._at_open:
            self._at_open[fifo] = fifo.position()
        gains, ended = fifo.add(fill)
        self._daily_pnl[day] = self._daily_pnl.get(day, 0.0) + sum(gains) - (fill.fee or 0)
        if day == self._day.date:
            self._day.add(gains, fill.fee, fill.at)
            self._day.markets.add(self._markets[fifo])
            self._has_closed_carried |= bool(gains and self._at_open[fifo])
            self._has_fee.add(fill.fee is not None)
        if ended:
            self._closed[day].append((ended, fill.at))

    def _costs(self) -> str:
        if True not in self._has_fee:
            return "P&L is gross: the fills state no costs."
        if False in self._has_fee:
            return "P&L is partly gross: only some fills state their costs."
        return "P&L is net of the costs that the fills state."


def account_from_fills(
    fills: Iterable[Fill],
    *,
    name: str | None = None,
    balance: float | None = None,
    point_values: Mapping[str, float] | None = None,
) -> Account:
    """The last trading day's figures. `balance` is its opening one; `point_values` add to ours."""
    ledger = Ledger(point_values)
    ledger.add(fills)
    return with_balance(ledger.account(name), ledger.daily_pnl, balance)


def trades_of_day(
    fills: Sequence[Fill], held: Iterable[Position], point_values: Mapping[str, float]
) -> Listing:
    """For a source with only one day's fills. `held` is what it says is open after them."""
    at_start: dict[str, float] = defaultdict(float)
    for fill in fills:
        at_start[contract(fill.symbol)] -= fill.quantity
    for position in held:
        if contract(position.symbol) in at_start:  # one that was not traded closed nothing
            at_start[contract(position.symbol)] += position.quantity
    if any(abs(quantity) > DUST for quantity in at_start.values()):
        return unlisted("a position was open before the day's fills, or some are missing")
    if not all(point_value(symbol, point_values) for symbol in {fill.symbol for fill in fills}):
        return unlisted("a contract's point value is not known")
    ledger = Ledger(point_values)
    ledger.add(fills)
    return ledger.trades()


def no_point_value(symbol: str) -> SourceError:
    return SourceError(
        Fault.NEEDS_SETTING,
        "the contract's point value is not known. Give the money that one contract makes on a move"
        " of 1.00 with --point-value {}=AMOUNT, or under [point_values] in the settings file."
        " For a stock it is 1.",
        found=quoted(product(symbol)).strip('"'),
        setting="point_values",
    )


def with_balance(
    account: Account, daily: DailyPnl, opening: float | None, on: date | None = None
) -> Account:
    """`on` is the trading day that opened with that balance, by default the last."""
    if opening is None or account.day_pnl is None:
        return account
    on = on or max(daily)
    if why := _uncovered(daily, on):
        balance, note = None, f"Balance is unknown: the opening balance given is for {on}, {why}."
    else:
        balance = round(opening + sum(pnl for day, pnl in daily.items() if day >= on), 2)
        note = (
            f"Balance is the opening balance given for {on}, plus P&L since. Deposits, withdrawals"
            " and costs outside the file are not in it."
        )
        if any(day not in daily for day in _trade_dates(on, max(daily))):
            note += " Days with no row are taken to have no trades."
    return structs.replace(account, balance=balance, note=sentences(account.note, note))


def _uncovered(daily: DailyPnl, on: date) -> str | None:
    first, last = min(daily), max(daily)
    if on > last:
        return "after the file's last trading day"
    if any(_trade_dates(on, first)):
        return f"and the file shows nothing before {first}"
    if doubtful := [day for day, pnl in daily.items() if day >= on and math.isnan(pnl)]:
        return f"and the file's P&L for {min(doubtful)} is incomplete or in doubt"
    return None


def _trade_dates(start: date, before: date) -> Iterator[date]:
    return filter(is_trade_date, (start + n * DAY for n in range((before - start).days)))
