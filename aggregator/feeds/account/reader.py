"""Accounts, from an export of fills, orders or closed trades."""

from dataclasses import replace
from typing import cast

from msgspec import structs

from aggregator.core.limits import MIB
from aggregator.feeds.account.closed_trades import ClosedTrades
from aggregator.feeds.account.costs import BARE_COSTS, Costs
from aggregator.feeds.account.executions import Executions
from aggregator.feeds.account.history import Past, history
from aggregator.feeds.account.layouts import EXPORTS, Export
from aggregator.feeds.account.ledger import FLAT_AT_FIRST, Day, with_balance
from aggregator.feeds.account.orders import WorkingOrders, traded
from aggregator.feeds.account.repeats import without_headers, without_repeats
from aggregator.feeds.account.rows import stated_days
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import DEFAULTS, Document, Options, Reading, first_few, sentences
from aggregator.feeds.tables.layouts import LastLine
from aggregator.feeds.tables.table import Table, choose, groups, known, unread_note
from aggregator.markets.hours import trading_day
from aggregator.modules import Account

MAX_BYTES = 16 * MIB  # some 70,000 of Tradovate's fills, which are the widest
MAX_LINES = 200_000  # short rows cost far more memory than their bytes
MAX_ACCOUNTS = 500  # a trade copier runs a few dozen

_LIKE_A_COST = r"fee(?!d)|comm(?!ent|od|and|on)|cost(?!.?basis)|charge|tax|rebate|levy|brokerage"
_LIKE_A_CHECK = (
    r"side\b|direction|effect\b|open.?close|p[&/n]l|profit|multiplier"
    r"|(?<!dis)position(?!.?id)|\bpos\b"
)


def read_account(document: Document, *, options: Options = DEFAULTS) -> list[Reading]:
    """One reading an account, keyed by its name."""
    document.check_size(MAX_BYTES)
    document.check_count(max(map(document.data.count, b"\r\n")), MAX_LINES, "lines")
    listed = without_headers(Table.read(document, EXPORTS, options))
    export, names = cast("Export", listed.layout), _names(listed, options)
    table, on_repeats = without_repeats(traded(listed, export))
    costs, working = Costs(table), WorkingOrders(listed, export)
    read = ClosedTrades if "entered" in table else Executions
    trading = read(table, export, costs, options.point_values) if len(table) else None
    warning = trading and document.precedes(max(trading.times))
    caveats = sentences(listed.caveats(), _unread(listed), on_repeats)
    rows_of, idle = groups(table.texts("account")), None
    readings = []
    for name, cell in names.items():
        if trading and cell in rows_of:
            on_costs = sentences(costs.note(rows_of[cell]), export.costs_left_out)
            account, past = trading.account(rows_of[cell], on_costs or "")
            on_days = trading.days_note(rows_of[cell])
            account = structs.replace(account, note=sentences(on_days, account.note))
            on_past = sentences(caveats, on_days, on_costs, read is Executions and FLAT_AT_FIRST)
        else:
            account, past = idle = idle or _idle(listed)
            on_past = None
        orders, on_orders = working.of(cell)
        account = structs.replace(account, orders=orders, note=sentences(account.note, on_orders))
        if listed.last_line is LastLine.CUT:  # the lost row may be any account's
            note = "A row is missing, so P&L, positions and orders are unknown."
            account = Account(currency=account.currency, trading_day=account.trading_day, note=note)
        account = with_balance(account, past.daily, options.balance, options.balance_date)
        account = structs.replace(account, name=name or None, note=sentences(caveats, account.note))
        warnings, tables = (
            (warning,) if warning else (),
            history(account, past, on_past, len(names)),
        )
        readings.append(
            Reading(account, document.written_at, account.name, warnings, tables=tables)
        )
    return readings


def _names(table: Table, options: Options) -> dict[str, str]:
    """The accounts to report, each with what its rows have in the account column."""
    document = table.document
    cells = {cell: cell for cell in table.texts("account", required="account" in table) or [""]}
    try:
        names = dict(choose(document, cells, options.account, "account"))
    except SourceError as error:  # its words name the account that was asked for
        raise replace(error, problem="it holds nothing for that --account, only {}.") from None
    if len(names) > MAX_ACCOUNTS:
        problem = f"it holds over {MAX_ACCOUNTS} accounts. Choose one with --account."
        raise document.error(problem, Fault.TOO_LARGE, setting="account")
    if options.balance is not None and len(names) > 1:
        raise document.needs(
            "account", "it holds several accounts. Say whose --balance it is with --account."
        )
    return names


def _idle(table: Table) -> tuple[Account, Past]:
    """With no fill to go by, a position held from before would not show."""
    day = max(filter(None, stated_days(table)), default=trading_day(table.document.written_at))
    note = "No trades: the export lists none. It does not show a position held from before."
    return Day(day).figures(Account(trades=()), note), Past({day: 0.0})


def _unread(table: Table) -> str | None:
    costs = table.unread(_LIKE_A_COST)
    costs += [it for it in table.unread(BARE_COSTS) if it not in costs and _has_amounts(table, it)]
    return sentences(
        costs and f"Columns that may be costs are not counted in P&L: {first_few(costs)}.",
        unread_note(table.unread(_LIKE_A_CHECK), "a check on P&L"),
    )


def _has_amounts(table: Table, title: str) -> bool:
    try:
        return any(known(table.numbers(table.take(title), required=False)))
    except SourceError:
        return False
