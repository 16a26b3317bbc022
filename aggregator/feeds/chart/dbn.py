"""Databento's binary encoding, as a live stream or a file, plain or in zstd: bars and trades."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

import databento_dbn as dbn
import numpy as np
from numpy.typing import NDArray

from aggregator.core.limits import MIB
from aggregator.feeds.chart.batches import (
    DAY,
    HOUR,
    MICROSECOND,
    MINUTE,
    Batch,
    bar_batch,
    moment,
    trade_batch,
)
from aggregator.feeds.chart.series import Instruments, Series
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Document, check_size, sentences
from aggregator.feeds.sources.growing_dbn import GrowingDbn

MAX_METADATA_BYTES = 16 * MIB  # the names of about 100,000 instruments
HEADER_BYTES = 16

_HEADER = [("", "V4"), ("id", "<u4"), ("at", "<u8")]
_TRADE = [("price", "<i8"), ("size", "<u4")]
_SIDE = [("action", "u1"), ("side", "u1")]
_BY_PRICE = np.dtype([*_HEADER, *_TRADE, *_SIDE])
_BY_ORDER = np.dtype([*_HEADER, ("", "V8"), *_TRADE, ("", "V2"), *_SIDE])
_OHLCV = np.dtype([*_HEADER, ("prices", "<i8", 4), ("volume", "<u8")])
_R = dbn.RType
# Best first: where several types tell of the same trades, a file's chart is made from one.
_TYPES: dict[int, tuple[np.dtype[np.void], timedelta | None]] = {
    **{int(it): (_BY_PRICE, None) for it in (_R.MBP_0, _R.MBP_1, _R.MBP_10, _R.TCBBO, _R.CMBP_1)},
    int(_R.MBO): (_BY_ORDER, None),
    int(_R.OHLCV_1S): (_OHLCV, timedelta(seconds=1)),
    int(_R.OHLCV_1M): (_OHLCV, MINUTE),
    int(_R.OHLCV_1H): (_OHLCV, HOUR),
    int(_R.OHLCV_1D): (_OHLCV, DAY),
    int(_R.OHLCV_EOD): (_OHLCV, DAY),
    int(_R.OHLCV_DEPRECATED): (_OHLCV, None),
}
_MESSAGE_BYTES = {int(_R.SYMBOL_MAPPING): 176, int(_R.SYSTEM): 320, int(_R.ERROR): 320}
_VERSION_1_MESSAGE_BYTES = 80
_IS_MESSAGE = np.isin(np.arange(256), list(_MESSAGE_BYTES))


class SymbolBatch(NamedTuple):
    """One symbol's records of one type, as a batch of trades or of bars."""

    symbol: str
    rtype: int
    batch: Batch


class DbnStream:
    """Turns a stream's bytes, cut anywhere, into batches. It begins with the metadata.

    A record with no price or no time is an error, unless the caller reports those `left_out`.
    """

    def __init__(self, source: str = "", *, may_leave_out: bool = False) -> None:
        self.dataset = ""
        self.left_out, self._may_leave_out = 0, may_leave_out
        self._source, self._rest = source, b""
        self._decoder: dbn.DBNDecoder | None = None
        self._message_bytes = _MESSAGE_BYTES
        self._names: dict[int, list[tuple[date, date, str]]] = {}
        self._rolling: set[str] = set()  # symbols whose every id is another contract
        self._reused: list[int] = []  # ids whose symbol depends on the day

    @property
    def is_between_records(self) -> bool:
        return self._decoder is not None and not self._rest

    def feed(self, data: bytes) -> list[Any]:
        """Batches, and between them each SymbolMappingMsg, SystemMsg and ErrorMsg, in order."""
        data = self._rest + data
        if self._decoder is None:
            size = 8 + int.from_bytes(data[4:8], "little")
            if not b"DBN".startswith(data[:3]):
                raise self._invalid("it does not begin as DBN does")
            check_size(f"{self._source}, in its list of symbols", size, MAX_METADATA_BYTES)
            if len(data) < size:
                self._rest = data
                return []
            self._decoder = dbn.DBNDecoder()
            self._start(self._decoded(data[:size]), version=data[3])
            data = data[size:]
        starts, end = self._starts(data)
        self._rest = data[end:]
        rtypes, done = np.frombuffer(data, np.uint8)[starts + 1], 0
        found: list[Any] = []
        for place in np.flatnonzero(_IS_MESSAGE.take(rtypes)).tolist():
            found += self._records(data, starts[done:place], rtypes[done:place])
            start, done = int(starts[place]), place + 1
            if 4 * data[start] < self._message_bytes[data[start + 1]]:  # the decoder would panic
                raise self._invalid("a record is too short")
            found.append(message := self._decoded(data[start : start + 4 * data[start]]))
            if isinstance(message, dbn.SymbolMappingMsg):
                self._names[message.instrument_id] = [
                    (date.min, date.max, message.stype_out_symbol)
                ]
        return [*found, *self._records(data, starts[done:], rtypes[done:])]

    def _decoded(self, data: bytes) -> Any:
        assert self._decoder is not None
        try:
            (record,) = self._decoder.write_and_decode(data)
        except (dbn.DBNError, RuntimeError, ValueError):
            raise self._invalid("its metadata or a message cannot be decoded") from None
        return record

    def _start(self, metadata: dbn.Metadata, version: int) -> None:
        self.dataset = metadata.dataset
        self._message_bytes = {
            rtype: (size if version > 1 else _VERSION_1_MESSAGE_BYTES) + 8 * metadata.ts_out
            for rtype, size in _MESSAGE_BYTES.items()
        }
        try:
            mappings = metadata.mappings
        except ValueError:
            raise self._invalid("its list of symbols cannot be decoded") from None
        for symbol, spans in mappings.items():
            if str(metadata.stype_in) != "raw_symbol":  # a stock's id changes from day to day
                self._rolling.add(symbol)
            for span in spans:
                if span["symbol"].isdecimal():
                    entry = span["start_date"], span["end_date"], symbol
                    self._names.setdefault(int(span["symbol"]), []).append(entry)
        self._reused = [key for key, spans in self._names.items() if len({s[2] for s in spans}) > 1]

    def _starts(self, data: bytes) -> tuple[NDArray[np.intp], int]:
        """Where each whole record starts, and where the last ends. A first byte gives the size."""
        array, runs, at = np.frombuffer(data, np.uint8), [np.empty(0, np.intp)], 0
        total, steps = len(data), 1
        while at < total and at + 4 * data[at] <= total:
            walked: list[int] = []
            while len(walked) < steps and at < total and at + (size := 4 * data[at]) <= total:
                if size < HEADER_BYTES:
                    raise self._invalid("a record is too short")
                walked.append(at)
                at += size
            # Most streams hold long runs of one size, which need no walk.
            size = at - walked[-1]
            same = array[at : total - size + 1 : size][:4096] == size // 4
            count = len(same) if same.all() else int(same.argmin())
            runs += [np.array(walked), np.arange(at, at + size * count, size)]
            at, steps = at + size * count, 1 if count > 64 else 256
        return np.concatenate(runs), at

    def _records(
        self, data: bytes, starts: NDArray[np.intp], rtypes: NDArray[np.uint8]
    ) -> Iterator[SymbolBatch]:
        for rtype in sorted(_TYPES.keys() & np.flatnonzero(np.bincount(rtypes)).tolist()):
            kind, chosen = _TYPES[rtype][0], starts[rtypes == rtype]
            size = 4 * int(np.frombuffer(data, np.uint8)[chosen].min())
            if size < kind.itemsize:
                raise self._invalid("a record is too short")
            if chosen[-1] - chosen[0] == (len(chosen) - 1) * size:  # back to back, so not copied
                rows = np.ndarray(len(chosen), kind, data, chosen[0], strides=(size,))
            else:  # a record at every byte, of which the real ones are picked
                count = len(data) - kind.itemsize + 1
                everywhere = np.ndarray(count, f"V{kind.itemsize}", data, strides=(1,))
                rows = everywhere[chosen].view(kind)
            if kind is not _OHLCV and not (is_trade := rows["action"] == ord("T")).all():
                rows = rows[is_trade]
            if len(rows := self._defined(rows)):
                yield from self._by_symbol(rtype, _batch(rows))

    def _defined(self, rows: Batch) -> Batch:
        prices = rows["prices"].max(axis=1) if rows.dtype == _OHLCV else rows["price"]
        lacking = (prices == dbn.UNDEF_PRICE) | (rows["at"] == dbn.UNDEF_TIMESTAMP)
        if not lacking.any():
            return rows
        if not self._may_leave_out:
            problem = "one of its bars or trades has no price or no time."
            raise SourceError(Fault.BAD_VALUE, problem, source=self._source)
        self.left_out += int(lacking.sum())
        defined: Batch = rows[~lacking]
        return defined

    def _by_symbol(self, rtype: int, batch: Batch) -> Iterator[SymbolBatch]:
        keys, parts = batch["contract"].astype(np.int64), [batch]
        if self._reused:
            keys |= batch["at"] // (DAY // MICROSECOND) * np.isin(keys, self._reused) << 32
        if (keys != keys[0]).any():
            order = keys.argsort(kind="stable")
            parts = np.split(batch[order], np.flatnonzero(np.diff(keys[order])) + 1)
        for part in sorted(parts, key=lambda part: int(part["at"][0])):
            number, day = int(part["contract"][0]), moment(int(part["at"][0])).date()
            spans = self._names.get(number) or [(day, day, f"instrument {number}")]
            name = next((name for start, end, name in spans if start <= day < end), spans[-1][2])
            if name not in self._rolling:
                part["contract"] = 0
            yield SymbolBatch(name, rtype, part)

    def _invalid(self, why: str) -> SourceError:
        return SourceError(Fault.INVALID, f"it is not valid DBN: {why}.", source=self._source)


def _batch(rows: Batch) -> Batch:
    at = rows["at"] // 1000
    if rows.dtype == _OHLCV:
        return bar_batch(at, tuple(rows["prices"].T / 1e9), rows["volume"], contract=rows["id"])
    side = (rows["side"] == ord("B")).astype(np.int8) - (rows["side"] == ord("A"))
    return trade_batch(at, rows["price"] / 1e9, rows["size"], side, rows["id"])


class DbnFile:
    """A file's records so far, by instrument."""

    def __init__(self, name: str, wanted: str | None) -> None:
        self.instruments = Instruments(wanted)
        self._has_skipped = False
        self._stream = DbnStream(name, may_leave_out=True)
        self._ranks: dict[str, int] = {}
        self._file = GrowingDbn()

    def read(self, document: Document) -> None:
        for data in self._file.new_bytes(document):
            for item in self._stream.feed(data):
                if isinstance(item, SymbolBatch):
                    self._add(document, item)
                elif isinstance(item, dbn.ErrorMsg):
                    self._has_skipped |= (
                        item.code == dbn.ErrorCode.SKIPPED_RECORDS_AFTER_SLOW_READING
                    )
        self.instruments.exchange = self._stream.dataset
        self._file.check_end(document, self._stream.is_between_records)
        if not self.instruments.series and self._stream.left_out:
            raise document.error("its bars or trades have no price or no time.", Fault.BAD_VALUE)
        if not self.instruments.series:
            problem = "it holds no bars or trades. Request the schema ohlcv-1m or trades."
            raise document.error(problem, Fault.EMPTY)

    def warning(self) -> str | None:
        count = self._stream.left_out
        return sentences(
            self._has_skipped
            and "Databento skipped records in this recording, so its figures may be incomplete.",
            count and f"The file's bars or trades with no price or time ({count:,}) are left out.",
        )

    def _add(self, document: Document, records: SymbolBatch) -> None:
        name, rank = records.symbol, list(_TYPES).index(records.rtype)
        if self.instruments.wants(name) and rank <= self._ranks.setdefault(name, rank):
            if rank < self._ranks[name]:
                self._ranks[name], self.instruments.series[name] = rank, None
            blank = Series(document.name, _TYPES[records.rtype][1])
            self.instruments.add(document, name, records.batch, blank)
