"""The stops and targets that were seen working while a position was open."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from msgspec import structs

from aggregator.clock import Clock
from aggregator.markets.likeness import is_same_contract
from aggregator.modules.account.exposure import Cover, exposure
from aggregator.modules.account.state import Account, Position, RoundTrip
from aggregator.modules.fields import Record
from aggregator.modules.writer import Entry, Writer

MAX_WATCHES = 2000  # of one account's day
MAX_PRICES = 4
SAME_FILL = timedelta(seconds=1)  # sources round a fill's time in their own ways


class Sighting(Record, frozen=True):
    at: datetime  # when these orders were first seen
    orders: tuple[tuple[float | None, float], ...]  # price and size, the nearest first
    held: float  # the position's size then, without its sign


class Sightings(Record, frozen=True):
    first: Sighting
    last: Sighting
    gone_at: datetime | None = None  # since then the position was seen without any


class Watch(Record, frozen=True, kw_only=True):
    """A position while nothing shows that it may be another one. One trade may have several."""

    symbol: str
    is_long: bool
    opened_at: datetime | None = None
    avg_price: float | None = None
    after: datetime | None = None  # the close of the contract's last trade
    since: datetime
    until: datetime
    is_open: bool = True
    knows_orders: bool = False
    stops: Sightings | None = None
    targets: Sightings | None = None

    def position(self) -> tuple[object, ...]:
        return self.symbol, self.is_long, self.opened_at, self.avg_price, self.after


def watches(entry: Entry[Account]) -> tuple[Watch, ...] | None:
    """None if the positions are unknown."""
    account, at = entry.state, entry.basis.as_of
    if account.positions is None:
        return None
    left = {index: order.quantity for index, order in enumerate(account.orders or ())}
    found = []
    for position in filter(lambda it: it.quantity, account.positions):
        without_charts = Writer(UTC, Clock(at, at.timestamp(), 0.0), lambda state_type: ())
        covers = exposure(entry, position, left, without_charts)
        watch = Watch(
            symbol=position.symbol,
            is_long=position.quantity > 0,
            opened_at=position.opened_at,
            avg_price=position.avg_price,
            after=last_close(account.trades or (), position.symbol),
            since=at,
            until=at,
            knows_orders=account.orders is not None and not covers.unsure,
            stops=_sighted(covers.stops, position, at),
            targets=_sighted(covers.targets, position, at),
        )
        found.append(watch)
    return tuple(found)


def last_close(trades: Iterable[RoundTrip], symbol: str) -> datetime | None:
    return max((it.closed_at for it in trades if is_same_contract(it.symbol, symbol)), default=None)


def _sighted(covers: list[Cover] | None, position: Position, at: datetime) -> Sightings | None:
    if not covers:
        return None
    sizes: dict[float | None, float] = {}
    for cover in covers:
        sizes[cover.price] = sizes.get(cover.price, 0) + cover.quantity
    seen = Sighting(at, tuple(sizes.items())[:MAX_PRICES], abs(position.quantity))
    return Sightings(seen, seen)


def continued(kept: Sequence[Watch], new: Sequence[Watch]) -> tuple[Watch, ...]:
    """What was kept of one topic, and then what its next state shows."""
    waiting = {watch.position(): watch for watch in new}
    held = {(watch.symbol, watch.is_long) for watch in new}
    found = []
    for watch in reversed(kept):
        if watch.is_open and (later := waiting.pop(watch.position(), None)):
            watch = _joined(watch, later) if later.since >= watch.until else watch
        elif watch.is_open and (watch.symbol, watch.is_long) not in held:
            watch = structs.replace(watch, is_open=False)
        found.append(watch)
    return (*reversed(found), *waiting.values())[-MAX_WATCHES:]


def _joined(watch: Watch, later: Watch) -> Watch:
    def followed(old: Sightings | None, new: Sightings | None) -> Sightings | None:
        if old is None:
            return new
        if new is None:
            is_gone = later.knows_orders and not old.gone_at and later.since >= old.last.at
            return structs.replace(old, gone_at=later.since) if is_gone else old
        first = min(old.first, new.first, key=lambda it: it.at)
        if watch.until > later.until:  # two feeds watched it, and this one for longer
            return structs.replace(old, first=first)
        is_same = (old.last.orders, old.last.held) == (new.last.orders, new.last.held)
        return Sightings(first, old.last if is_same else new.last, new.gone_at)

    return structs.replace(
        watch,
        until=max(watch.until, later.until),
        knows_orders=watch.knows_orders or later.knows_orders,
        stops=followed(watch.stops, later.stops),
        targets=followed(watch.targets, later.targets),
    )


def of_trade(seen: Iterable[Watch], trip: RoundTrip) -> Watch | None:
    def is_its(watch: Watch) -> bool:
        if watch.since > trip.closed_at or not _is_alike(watch, trip):
            return False
        if watch.after and watch.after >= trip.closed_at:
            return False
        if trip.opened_at is None:  # then only the trade before it shows when it can have begun
            return watch.avg_price is not None and watch.avg_price == trip.entry_price
        if watch.opened_at:
            return watch.opened_at > trip.opened_at - SAME_FILL
        return watch.since >= trip.opened_at

    return _as_one(filter(is_its, seen), trip.closed_at)


def of_position(
    seen: Iterable[Watch], position: Position, after: datetime | None, now: datetime
) -> Watch | None:
    """`after` is the close of its contract's last trade."""

    def is_its(watch: Watch) -> bool:
        if not _is_alike(watch, position):
            return False
        if watch.opened_at and position.opened_at:
            return abs(watch.opened_at - position.opened_at) < SAME_FILL
        if position.opened_at:
            return watch.since >= position.opened_at
        if after and watch.after != after and watch.since <= after:
            return False
        return watch.is_open and watch.avg_price == position.avg_price

    return _as_one(filter(is_its, seen), now)


def _is_alike(watch: Watch, held: Position | RoundTrip) -> bool:
    return watch.is_long == (held.quantity > 0) and is_same_contract(watch.symbol, held.symbol)


def _as_one(its: Iterable[Watch], end: datetime) -> Watch | None:
    def by_then(seen: Sightings | None) -> Sightings | None:
        if seen is None or seen.first.at > end:
            return None
        return seen if seen.last.at <= end else Sightings(seen.first, seen.first)

    whole = None
    for watch in sorted(its, key=lambda it: it.since):
        watch = structs.replace(watch, stops=by_then(watch.stops), targets=by_then(watch.targets))
        whole = _joined(whole, watch) if whole else watch
    return whole
