"""Bad updates: their frames, and the field and words that must explain each."""

GOOD = b'{"state": {"symbol": "SPX", "spot": 1}}'
SECRET = "31337"


def _state(topic, state):
    return [topic, b'{"state": %s}' % state]


BAD_UPDATES = {
    "not JSON": ([b"gex", b"spot=31337"], "message", "not valid JSON"),
    "not UTF-8": (_state(b"gex", b'{"symbol": "\xff"}'), "message", "not valid JSON"),
    "empty": ([b"gex", b""], "message", "not valid JSON"),
    "not an object": ([b"gex", b"[31337]"], "message", "expected object"),
    "no state": ([b"gex", b'{"symbol": "SPX"}'], "state", "required"),
    "no symbol": (_state(b"gex", b'{"spot": 31337}'), "state.symbol", "required"),
    "wrong type": (_state(b"gex", b'{"symbol": "X", "spot": "31337"}'), "state.spot", "float"),
    "NaN": (_state(b"gex", b'{"symbol": "X", "spot": NaN}'), "message", "not valid JSON"),
    "infinite": (
        _state(b"gex", b'{"symbol": "X", "call_wall": 1e999}'),
        "state.call_wall",
        "range",
    ),
    "percent for a fraction": (_state(b"account", b'{"win_rate": 31337}'), "state.win_rate", "1"),
    "wrong choice": (
        _state(b"flow", b'{"trade_count": 1, "mega_trades": [{"side": "31337"}]}'),
        "state.mega_trades[0].side",
        "one of buy, sell",
    ),
    "unknown module": ([b"weather", GOOD], "topic", "unknown module"),
    "topic not UTF-8": ([b"gex/\xff", GOOD], "topic", "UTF-8"),
    "empty key": ([b"gex/", GOOD], "topic", "1 to 128"),
    "one frame": ([b"gex " + GOOD], "topic", "unknown module"),
    "topic alone": ([b"gex"], "message", "two frames"),
    "five frames": ([b"chart", GOOD, b"", b"", b""], "message", "two frames"),
    "too large": ([b"gex", GOOD + b" " * 2**21], "message", "too large"),
    "deeply nested": ([b"gex", b'{"x": %s' % (b"[" * 200_000)], "message", "nested too deeply"),
    "future version": ([b"gex", b'{"state": [], "v": 2}'], "v", "wire version"),
    "as_of ahead": ([b"gex", b'{"as_of": "2999-01-01T00:00:00Z", ' + GOOD[1:]], "as_of", "future"),
    "sent_at ahead": (
        [b"gex", b'{"sent_at": "2999-01-01T00:00:00Z", ' + GOOD[1:]],
        "sent_at",
        "future",
    ),
    "no offset": ([b"news", b'{"as_of": "2020-01-01T00:00:00", "state": null}'], "as_of", "zone"),
    "bare heartbeat": ([b"gex", b'{"heartbeat_s": 1, ' + GOOD[1:]], "heartbeat_s", "requires"),
}
