"""A form from a settings type, and settings from what was typed into it."""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, time
from typing import Any, Literal

import msgspec
from msgspec import Struct, inspect, structs

from aggregator.clock import read_clock
from aggregator.desk.set_up.refusal import Refusal
from aggregator.feeds.run.inputs import LARGEST, BadOption
from aggregator.feeds.run.limits import time_of_day
from aggregator.feeds.run.typed_dates import DATED_BY
from aggregator.markets.hours import trading_day

Control = Literal["text", "list", "number", "choice", "switch", "date", "time"]
Typed = Mapping[str, str]  # by setting. Empty text asks for the default, and a list has a line each

_CONTROLS: dict[type[inspect.Type], Control] = {
    inspect.VarTupleType: "list",
    inspect.StrType: "text",
    inspect.FloatType: "number",
    inspect.IntType: "number",
    inspect.LiteralType: "choice",
    inspect.BoolType: "switch",
    inspect.DateType: "date",
    inspect.TimeType: "time",
}
_UNQUOTED = ("number", "switch")  # in quotes they are a mistake, which saving mends
_NUMBER = re.compile(r"-?\$?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d+)?", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_MAY_BE_THOUSANDS = re.compile(r"-?\$?[1-9]\d{0,2}\.\d{3}")  # as 48.000 is in German


class Field(Struct, frozen=True, kw_only=True):
    """The page has its own words for the settings that it knows, and `label` for others."""

    name: str
    label: str
    help: str
    control: Control
    choices: tuple[object, ...]
    default: str
    is_required: bool
    is_asked: bool  # at first sight. The rest are folded away


class Form:
    def __init__(
        self, kind: type[Struct], asked: Sequence[str], more: Collection[str] | None = None
    ) -> None:
        """By default `more` is every other setting. One that fits no control is left out."""
        by_name = {it.name: it for it in structs.fields(kind)}
        self._types = {name: it.type for name, it in by_name.items()}
        rest = [name for name in by_name if more is None or name in more]
        fields = (_field(by_name[name], name in asked) for name in dict.fromkeys([*asked, *rest]))
        self.fields = {it.name: it for it in fields if it}

    def shown(self, table: Mapping[str, object]) -> dict[str, str]:
        shown = {name: _text(table[name]) for name in self.fields if name in table}
        for name, text in shown.items():
            if self.fields[name].control == "time":  # a browser's box cannot hold "4:10 PM"
                with contextlib.suppress(BadOption):
                    shown[name] = _text(time_of_day(text))
        return shown

    def changes(self, typed: Typed, table: Mapping[str, object]) -> dict[str, object]:
        """What differs from the table. None takes a setting out."""
        before = self.shown(table)
        # No box can mend a misspelt setting, so saving takes it out.
        changes: dict[str, object] = dict.fromkeys(table.keys() - {"type", *self._types})
        for name, text in typed.items():
            if name not in self.fields:
                raise Refusal("other", "This form has no such setting.", name)
            is_quoted = self.fields[name].control in _UNQUOTED and isinstance(table.get(name), str)
            if text.strip() == before.get(name, "") and not is_quoted:
                continue
            if (value := self._value(self.fields[name], text.strip())) != table.get(name):
                changes[name] = value
        for field in self.fields.values():
            if field.is_required and changes.get(field.name, table.get(field.name)) is None:
                raise Refusal("required", "Fill this in.", field.name)
        # A new figure must not inherit the old one's date.
        for name, its_date in DATED_BY.items():
            if name in changes and changes.get(its_date) is None:
                is_dated = changes[name] is not None and its_date in self.fields
                changes[its_date] = trading_day(read_clock().at) if is_dated else None
        return changes

    def _value(self, field: Field, text: str) -> object:
        if not text:
            return None
        if _CONTROL_CHARACTER.search(text):
            raise Refusal("bad_value", "This setting cannot have that value.", field.name)
        value: object = text
        if field.control == "number":
            value = _number(text, field.name)
        elif field.control == "list":
            # Windows' "Copy as path" gives it in quotes.
            value = [it for line in text.splitlines() if (it := line.strip().strip('"'))]
        elif field.control == "text":
            value = text.strip('"')
        elif field.control == "time" and text.count(":") == 1:
            value = f"{text}:00"
        try:
            checked = msgspec.convert(value, self._types[field.name], strict=False)
        except msgspec.ValidationError:
            if field.control == "number" and text.startswith("-"):
                problem = "Write it as a number above 0, with no minus sign."
                raise Refusal("below_zero", problem, field.name) from None
            raise Refusal("bad_value", "This setting cannot have that value.", field.name) from None
        if field.control == "list" and len(checked) == 1 and _takes_text(self._types[field.name]):
            return checked[0]
        return value if field.control in ("number", "list") else checked


def _field(setting: structs.FieldInfo, is_asked: bool) -> Field | None:
    described = inspect.type_info(setting.type)
    words = getattr(described, "extra_json_schema", None) or {}
    kinds = {type(it): it for it in _alternatives(described)}
    control = next((control for kind, control in _CONTROLS.items() if kind in kinds), None)
    if control is None:
        return None
    has_default = setting.default not in (None, msgspec.NODEFAULT)
    return Field(
        name=setting.name,
        label=words.get("title") or setting.name.replace("_", " ").capitalize(),
        help=words.get("description", ""),
        control=control,
        choices=getattr(kinds.get(inspect.LiteralType), "values", ()),
        default=_text(setting.default) if has_default else "",
        is_required=setting.required,
        is_asked=is_asked or setting.required,
    )


def _alternatives(described: inspect.Type) -> list[inspect.Type]:
    if isinstance(described, inspect.Metadata):
        return _alternatives(described.type)
    if isinstance(described, inspect.UnionType):
        return [it for each in described.types for it in _alternatives(each)]
    return [described]


def _takes_text(kind: Any) -> bool:
    return any(isinstance(it, inspect.StrType) for it in _alternatives(inspect.type_info(kind)))


def _number(text: str, name: str) -> float:
    if not (_NUMBER.fullmatch(text) and text[-1].isdigit()) or _MAY_BE_THOUSANDS.fullmatch(text):
        raise Refusal("bad_number", "Write a plain number, as in 48000 or 48000.50.", name)
    number = float(text.replace("$", "").replace(",", ""))
    return int(number) if number.is_integer() and abs(number) < LARGEST else number


def _text(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case list() | tuple():
            return "\n".join(map(str, value))
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case date():
            return value.isoformat()
    return str(value)
