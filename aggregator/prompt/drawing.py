"""The `senz-viz` vocabulary: the JSON with which the model draws."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Raw, Struct

from aggregator.errors import AggregatorError

FENCE = "senz-viz"
MAX_PLACES = 20
_ARGUMENTS = ("symbol", "start", "end", "timeframe", "expiry")  # of the lookups that can be drawn

Label = Annotated[str, Meta(max_length=120)]
Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
Volume = Annotated[float, Meta(ge=0, le=1e15)]
Kind = Literal["support", "resistance", "price", "other"]
_ROWS = Meta(min_length=1, max_length=200)


class Level(Struct, frozen=True):
    """A horizontal line at a price."""

    price: Number
    label: Label = ""
    kind: Kind = "other"


class Candle(Struct, frozen=True):
    """Its high and low enclose its open and close."""

    open: Number
    high: Number
    low: Number
    close: Number
    label: Label = ""

    def __post_init__(self) -> None:
        if self.low > min(self.open, self.close) or self.high < max(self.open, self.close):
            raise ValueError("Expected `high` and `low` to enclose `open` and `close`")


class LabelledValue(Struct, frozen=True):
    label: Label
    value: Number


class ProfileRow(Struct, frozen=True):
    price: Number
    volume: Volume


class FootprintRow(Struct, frozen=True):
    """The volume traded at the bid and at the ask, at one price."""

    price: Number
    bid: Volume
    ask: Volume


Overlay = Annotated[tuple[Level, ...], Meta(max_length=40)]


class _Titled(Struct, frozen=True, kw_only=True, tag=str.lower):
    title: Label = ""


class Levels(_Titled, frozen=True):
    """Price levels, to scale."""

    levels: Annotated[tuple[Level, ...], Meta(min_length=1, max_length=40)]


class Candles(_Titled, frozen=True):
    """Candles, oldest first."""

    candles: Annotated[tuple[Candle, ...], _ROWS]
    levels: Overlay = ()


class Bars(_Titled, frozen=True):
    """A bar chart."""

    bars: Annotated[tuple[LabelledValue, ...], _ROWS]


class Profile(_Titled, frozen=True):
    """A volume profile."""

    rows: Annotated[tuple[ProfileRow, ...], _ROWS]
    levels: Overlay = ()


class Footprint(_Titled, frozen=True):
    """The footprint of one bar."""

    rows: Annotated[tuple[FootprintRow, ...], _ROWS]


class NamedLookup(_Titled, frozen=True, tag="lookup"):
    """The candles or the gamma by strike of a lookup that was called in the same answer."""

    name: Label
    arguments: Annotated[dict[Label, Label | int | float | None], Meta(max_length=12)] = {}
    levels: Overlay = ()


Drawing = Levels | Candles | Bars | Profile | Footprint | NamedLookup
_decoder: msgspec.json.Decoder[Drawing] = msgspec.json.Decoder(Drawing)


def decode_drawing(block: str) -> Drawing:
    try:
        try:
            drawing = _decoder.decode(block)
            if not isinstance(drawing, NamedLookup):
                return drawing
        except msgspec.ValidationError:
            pass
        return _decoder.decode(_as_meant(block))
    except (msgspec.DecodeError, RecursionError) as error:
        raise AggregatorError(str(error)) from None


def with_places(drawing: Drawing, block: str) -> dict[str, Any]:
    """As JSON, in which each row has `places`: the decimals that its numbers were written with."""
    fields: dict[str, Any] = msgspec.to_builtins(drawing)
    written = msgspec.json.decode(block, type=dict[str, Raw])
    for name, rows in fields.items():
        if rows and isinstance(rows, tuple):
            as_written = msgspec.json.decode(written[name], type=list[dict[str, Raw]])
            for row, own in zip(rows, as_written, strict=True):
                numbers = (field for field, value in row.items() if isinstance(value, float))
                row["places"] = {field: _places(own[field]) for field in numbers}
    return fields


def _places(number: Raw) -> int:
    fraction = bytes(number).partition(b".")[2]
    return min(len(fraction), MAX_PLACES) if fraction.isdigit() else 0  # none for 1.8e9


def _as_meant(block: str) -> bytes:
    drawing: Any = msgspec.json.decode(block)
    match drawing:
        case {"levels": list(levels)}:
            # A kind only picks a colour, so one that the model made up must not cost the drawing.
            for level in levels:
                if isinstance(level, dict):
                    kind = str(level.get("kind")).strip().lower()
                    level["kind"] = kind if kind in get_args(Kind) else "other"
    match drawing:
        case {"lookup": dict(call)}:
            drawing = _as_lookup(call | {"levels": []} | drawing)
        case {"lookup": str(name)}:
            drawing = _as_lookup(drawing | {"name": name})
        case {"type": "lookup"} | {"name": str(), "arguments": _}:
            drawing = _as_lookup(drawing)
    return msgspec.json.encode(drawing)


def _as_lookup(drawing: dict[str, Any]) -> dict[str, Any]:
    """Arguments count wherever they stand: without one, another call could be drawn."""
    arguments: dict[str, Any] = {}
    for name, value in drawing.items():
        if name in ("arguments", "args", "parameters", "params", "input"):
            given = msgspec.json.decode(value) if isinstance(value, str) and value else value
            if given and not isinstance(given, dict):
                raise msgspec.ValidationError(f"Expected `object` - at `$.{name}`")
            arguments |= given or {}
        elif name in _ARGUMENTS:
            arguments[name] = value
    return drawing | {"type": "lookup", "arguments": arguments}
