"""The modules that one aggregator, publisher or client knows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from aggregator.errors import AggregatorError, InvalidState
from aggregator.modules import calendar, chart, flow, gex, news, panel
from aggregator.modules.account import section as account
from aggregator.modules.bars import table as bars
from aggregator.modules.module import Module
from aggregator.modules.strikes import table as strikes
from aggregator.modules.trades.merge import HISTORY, OF_ACCOUNTS

ENTRY_POINTS = "aggregator.modules"
BUILT_IN: tuple[Module[Any], ...] = (
    chart.MODULE,
    gex.MODULE,
    flow.MODULE,
    replace(account.MODULE, keeps=OF_ACCOUNTS),
    news.MODULE,
    calendar.MODULE,
    panel.MODULE,
    bars.MODULE,
    strikes.MODULE,
    HISTORY,
)

Modules = Iterable[Module[Any]]


class Registry(Mapping[str, Module[Any]]):
    """By name, in the order of their sections: ours, those given, then those installed."""

    def __init__(self, given: Modules = ()) -> None:
        self._given = _by_name([*BUILT_IN, *given])

    @cached_property
    def _all(self) -> dict[str, Module[Any]]:
        """Lazy, since looking through the installed packages is slow and few programs need it."""
        more = (module for module in _installed() if module not in self._given.values())
        return _by_name([*self._given.values(), *more])

    def __getitem__(self, name: str) -> Module[Any]:
        return self._given.get(name) or self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def sections(self) -> dict[str, Module[Any]]:
        """All but the tables."""
        return {name: module for name, module in self.items() if not module.table_of}

    def of_type(self, state_type: type) -> Module[Any]:
        ancestors = getattr(state_type, "__mro__", ())
        by_type = {module.state_type: module for module in self._given.values()}
        if state_type not in by_type:
            by_type = {module.state_type: module for module in self.values()}
        for ancestor in ancestors:
            if ancestor in by_type:
                return by_type[ancestor]
        names = ", ".join(known.__name__ for known in by_type)
        raise InvalidState(f"Expected one of {names}. Give any other module in `modules`.")


def _by_name(modules: list[Any]) -> dict[str, Module[Any]]:
    if not all(isinstance(module, Module) for module in modules):
        raise AggregatorError(f"`modules`, and entry points in {ENTRY_POINTS}, take only Modules.")
    for trait in ("name", "heading", "state_type"):
        values = [getattr(module, trait) for module in modules]
        if twice := [value for value in values if values.count(value) > 1]:
            raise AggregatorError(f"Two modules have the {trait} {twice[0]!r}. Each needs its own.")
    return {module.name: module for module in modules}


def _installed() -> Iterator[Any]:
    from importlib.metadata import entry_points

    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        try:
            yield point.load()
        except Exception as error:
            raise AggregatorError(
                f"The module {point.name} ({point.value}) cannot be loaded: {error!r}. Mend or"
                " uninstall its package."
            ) from error
