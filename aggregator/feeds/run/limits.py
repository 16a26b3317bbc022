"""What is typed in for accounts, and how it joins what a source states."""

import contextlib
import re
from collections.abc import Mapping, Sequence, Set
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Self, get_args

from msgspec import Meta, Struct, convert, structs

from aggregator.feeds.run.inputs import LARGEST, BadOption, Positive, Reading
from aggregator.markets.hours import trading_day
from aggregator.modules import Account
from aggregator.modules.account.state import Trails
from aggregator.modules.fields import Time
from aggregator.modules.writer import Entry
from aggregator.text import plain

Money = Annotated[float, Meta(gt=-LARGEST, lt=LARGEST)]

# These tell in an export too, and where a vendor calls every account simulated, as Topstep does.
PRACTICE_NAME = re.compile(
    r"Sim\d+|Playback101|Backtest"  # NinjaTrader
    r"|D[FU][A-Z]?\d{3,}[A-Z]?"  # Interactive Brokers
    r"|PRAC-.+|PRACTICE[A-Z]{3}\d+"  # Topstep
)

_RULES = (
    '"intraday" (it follows the highest balance with open P&L), "daily" (the highest closing'
    ' balance) or "never"'
)
_EXAMPLES = {"drawdown": 2000, "drawdown_stops_at": 50000, "max_contracts": 5}


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    daily_loss_limit: Positive | None = None
    drawdown_floor: Money | None = None
    drawdown_floor_date: date | None = None

    def __post_init__(self) -> None:
        if self.drawdown_floor_date and self.drawdown_floor is None:
            raise BadOption("drawdown_floor_date needs drawdown_floor")

    def dated(self, typed_at: datetime) -> Self:
        if self.drawdown_floor is None or self.drawdown_floor_date:
            return self
        return structs.replace(self, drawdown_floor_date=trading_day(typed_at))

    def beneath(self, account: Account) -> Account:
        """Fills in what the account does not have. A floor and its date go together."""
        if account.daily_loss_limit is None and self.daily_loss_limit is not None:
            account = structs.replace(account, daily_loss_limit=self.daily_loss_limit)
        if account.drawdown_floor is None and self.drawdown_floor is not None:
            account = structs.replace(
                account,
                drawdown_floor=self.drawdown_floor,
                drawdown_floor_date=self.drawdown_floor_date,
            )
        return account


NO_LIMITS = Limits()


class AccountTable(Limits, frozen=True, kw_only=True):
    """`[accounts.NAME]`. Unlike a limit, `simulated` wins over the source."""

    simulated: bool | None = None
    drawdown: Positive | None = None
    drawdown_trails: Trails | None = None
    drawdown_stops_at: Money | None = None
    drawdown_reset_at: Time | None = None
    max_contracts: Positive | None = None
    flat_by: Annotated[time, Meta(tz=False)] | None = None

    @classmethod
    def read(cls, table: Any) -> Self:
        """From TOML, with a trader's words for the mistakes that a trader makes."""
        if isinstance(table, dict):
            if table.get("drawdown_trails", "never") not in get_args(Trails):
                raise BadOption(f"drawdown_trails is {_RULES}")
            for name, example in _EXAMPLES.items():
                value = table.get(name, 1)
                is_size = name in ("drawdown", "max_contracts")
                if type(value) not in (int, float) or (is_size and not value > 0):
                    kind = "a number above 0" if is_size else "a balance"
                    raise BadOption(
                        f"{name} is {kind}, with no quotes, commas or $, as in {name} = {example}"
                    )
            if "flat_by" in table:
                table = table | {"flat_by": time_of_day(table["flat_by"])}
        return convert(table, cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        floor, highest = self.drawdown_floor, self.drawdown_stops_at
        if self.drawdown_trails is None and (self.drawdown or highest is not None):
            raise BadOption(f"add drawdown_trails, to say how your firm moves the floor: {_RULES}")
        if self.drawdown_trails in ("intraday", "daily") and self.drawdown is None:
            raise BadOption(
                "add drawdown, to say how far below the highest balance the floor trails,"
                " as in drawdown = 2000"
            )
        if floor is not None and highest is not None and floor > highest:
            raise BadOption(
                "drawdown_floor is above drawdown_stops_at, the highest that the floor goes."
                " Both are balances, as in drawdown_floor = 48000 and drawdown_stops_at = 50000"
            )

    def beneath(self, account: Account) -> Account:
        given = {
            name: value
            for name, value in structs.asdict(self).items()
            if name not in Limits.__struct_fields__ and getattr(account, name) is None
        }
        if self.simulated is not None:
            given["simulated"] = self.simulated
        return super().beneath(structs.replace(account, **given))


def time_of_day(value: object) -> time:
    """A bare "4:10" is refused, since it would be taken for the night."""
    if isinstance(value, time):
        return value
    text = value.upper().replace(" ", "") if isinstance(value, str) else ""
    for layout in ("%H:%M", "%H:%M:%S") if text[2:3] == ":" and "M" not in text else ("%I:%M%p",):
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, layout).replace(tzinfo=UTC).time()
    raise BadOption(
        'flat_by is a time of day in the desk\'s zone, as in flat_by = "16:10" or "4:10 PM"'
    )


class AccountTables:
    """The `[accounts]` tables. The aggregator applies them too, for any other publisher's sake."""

    def __init__(self, by_name: Mapping[str, Limits]) -> None:
        self._by_name = by_name

    def amend(self, key: str, state: Account) -> Account:
        if PRACTICE_NAME.fullmatch(state.name or key):
            state = structs.replace(state, simulated=True)
        name = self.name_of(key, state)
        return state if name is None else self._by_name[name].beneath(state)

    def remarks(self, entries: Sequence[Entry[Account]]) -> list[str]:
        """An account without a table may be the one whose name is misspelt."""
        found = {self.name_of(it.key, it.state) for it in entries if not it.is_shared}
        names = self.unmatched(found) if None in found else ""
        if not names:
            return []
        return [f"\nSettings for {names} are not applied: no account with data has that name."]

    def name_of(self, key: str, account: Account) -> str | None:
        """That of the account's table, if it has one."""
        return next((name for name in (key, account.name) if name in self._by_name), None)

    def unmatched(self, found: Set[str | None]) -> str:
        names = sorted(self._by_name.keys() - found)
        listed = ", ".join(f'"{plain(name)}"' for name in names[:3])
        return f"{listed} and {len(names) - 3} more" if len(names) > 3 else listed


class DeskLimits:
    """The tables and each feed's own limits, over the feeds of a process that bring accounts."""

    def __init__(self, by_name: Mapping[str, Limits], feed_count: int) -> None:
        self._tables, self._feed_count = AccountTables(by_name), feed_count
        self._found: dict[object, set[str | None]] = {}  # names, by feed
        # By feed. An unchanged source gets the same readings back, which need no new check.
        self._last: dict[object, tuple[object, list[Reading]]] = {}

    def apply(
        self,
        feed: object,
        key: str | None,
        limits: Limits,
        readings: Sequence[Reading],
        read_from: str | None = None,
    ) -> Sequence[Reading]:
        """`key` and `limits` are the feed's own. An account's table wins over those limits."""
        self._found[feed] = {
            self._tables.name_of(_key(it, key), it.state)
            for it in readings
            if isinstance(it.state, Account)
        }
        basis = tuple(readings), (warning := self._unmatched())
        if feed not in self._last or self._last[feed][0] != basis:
            self._last[feed] = (
                basis,
                [self._limited(it, key, limits, warning, read_from) for it in readings],
            )
        return self._last[feed][1]

    def _limited(
        self,
        reading: Reading,
        key: str | None,
        limits: Limits,
        warning: str | None,
        read_from: str | None,
    ) -> Reading:
        if not isinstance(reading.state, Account):
            return reading
        account = limits.beneath(self._tables.amend(_key(reading, key), reading.state))
        if read_from:
            account = structs.replace(account, read_from=read_from)
        warnings = (*reading.warnings, warning) if warning else reading.warnings
        return structs.replace(reading, state=account, warnings=warnings)

    def _unmatched(self) -> str | None:
        """Nothing until every feed has been read, since any may have the name."""
        names = self._tables.unmatched(set().union(*self._found.values()))
        if not names or len(self._found) < self._feed_count:
            return None
        return f"Settings for {names} match no account of these feeds, but may match another's."


def _key(reading: Reading, feed_key: str | None) -> str:
    """A feed's key names only an account that has no name of its own."""
    return reading.key or getattr(reading.state, "name", None) or feed_key or ""
