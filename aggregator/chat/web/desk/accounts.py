"""Every account: its day, its positions with their stops, and the room to its limits."""

from datetime import datetime

from aggregator.chat.web.desk.reading import Reading, View, figure_view
from aggregator.modules.account import figures
from aggregator.modules.account.exposure import Cover, Exposure
from aggregator.modules.account.limit_attention import limits
from aggregator.modules.account.risk import Passed
from aggregator.modules.account.said_once import FLOOR_DOUBTS
from aggregator.modules.account.state import Account
from aggregator.modules.writer import Entry


def name_of(entry: Entry[Account]) -> str:
    return entry.state.name or entry.key


def accounts_view(reading: Reading) -> View:
    held = reading.held("account")
    names = [name_of(it) for it in held]
    return {
        "listed": [_account(reading, it, names.count(name_of(it)) > 1) for it in held],
        "sums": [
            {
                "is_practice": entry.state.simulated,
                "currency": entry.state.currency,
                "day_pnl": reading.figure(entry, figures.SUM_DAY_PNL),
                "open_pnl": reading.figure(entry, figures.SUM_OPEN_PNL),
                **({"leaves_out_days": True} if _leaves_out_days(reading, entry) else {}),
            }
            for entry in held
            if reading.fact(entry, figures.SUM_DAY_PNL)
        ],
        "failing": reading.failing_blanks("account"),
    }


def _leaves_out_days(reading: Reading, entry: Entry[Account]) -> bool:
    """Whether the day's sum is of fewer accounts than the other sums."""
    day, every = (reading.fact(entry, it) for it in (figures.SUM_DAY_PNL, figures.SUM_BALANCE))
    return bool(day and every and day.fact.about != every.fact.about)


def _account(reading: Reading, entry: Entry[Account], has_namesake: bool) -> View:
    account, now = entry.state, reading.standings[entry]
    positions = None
    if now.exposures is not None:
        positions = [_position(reading, entry, it) for it in now.exposures]
    return {
        **reading.source(entry),
        "name": f"{name_of(entry)} ({entry.topic})" if has_namesake else name_of(entry),
        "currency": account.currency,
        "trading_day": account.trading_day,
        "balance": reading.figure(entry, figures.BALANCE),
        "day_pnl": reading.figure(entry, figures.DAY_PNL),
        "positions": positions,
        "other_orders": now.other_orders,
        "limits": _limits(reading, entry),
    }


def _position(reading: Reading, entry: Entry[Account], each: Exposure) -> View:
    position = each.position
    is_unsure = each.protection() is None
    pnl = reading.fact(entry, figures.POSITION_PNL, position.symbol)
    # Two positions in one symbol have facts of one id.
    if pnl and pnl.fact.value != each.pnl:
        own = (it for it in reading.written if it.fact.topic == entry.topic)
        pnl = next(
            (it for it in own if (it.fact.id, it.fact.value) == (pnl.fact.id, each.pnl)), None
        )
    return {
        "symbol": position.symbol,
        "quantity": position.quantity,
        "entry": position.avg_price,
        "pnl": figure_view(pnl),
        "stops": _covers(each.stops),
        "targets": _covers(each.targets),
        "uncovered": None if is_unsure else each.uncovered(each.stops or []),
        "passed": each.passed,
        "has_expired": bool(each.expired_at),
    }


def _covers(covers: list[Cover] | None) -> list[View]:
    return [
        {"price": it.price, "quantity": it.quantity, "is_changing": it.order.is_changing}
        for it in covers or ()
    ]


def _limits(reading: Reading, entry: Entry[Account]) -> list[View]:
    account, now = entry.state, reading.standings[entry]
    warnings = {it.about: it.kind.name for it in limits(account, now, reading.out)}
    found: list[View] = []
    if account.daily_loss_limit is not None:
        found.append(
            {
                "name": "loss",
                "allowance": account.daily_loss_limit,
                "room": reading.figure(entry, figures.LOSS_ROOM),
                "at_stops": reading.figure(entry, figures.LOSS_ROOM_AT_STOPS),
                "is_carried": bool(now.loss_from_close),
                "from_close": reading.figure(entry, figures.LOSS_ROOM_FROM_CLOSE),
                "passed_at": _surely_at(now.loss.passed),
                "warning": warnings.get("daily_loss_limit"),
            }
        )
    if account.drawdown_floor is not None or account.drawdown_trails:
        found.append(
            {
                "name": "floor",
                "allowance": account.drawdown,
                "room": reading.figure(entry, figures.FLOOR_ROOM),
                "at_stops": reading.figure(entry, figures.FLOOR_ROOM_AT_STOPS),
                "is_at_most": bool(account.floor_at_least),
                "why_at_most": account.floor_at_least and FLOOR_DOUBTS[account.floor_at_least],
                "typed_for": None if account.floor_at_least else account.drawdown_floor_date,
                "passed_at": _surely_at(now.floor.passed),
                "warning": warnings.get("drawdown_floor"),
            }
        )
    return found


def _surely_at(passed: Passed | None) -> datetime | None:
    """One that is in doubt is left to Attention, which has room to say why."""
    return passed.at if passed and not passed.positions_at else None
