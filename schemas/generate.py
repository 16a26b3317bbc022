"""Writes this folder from the Structs: `python schemas/generate.py`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_origin
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Raw, structs

from aggregator.clock import Clock
from aggregator.core.assembly import Core
from aggregator.core.updates import encode, update_type
from aggregator.core.wire import Receipt, Reply, Request, SnapshotData, Status, TopicData, Update
from aggregator.demo.chart import bars
from aggregator.demo.market import SIMULATED, gex, history
from aggregator.demo.strikes import strikes
from aggregator.modules import Panel, PanelTable
from aggregator.modules.bars.table import before
from aggregator.modules.registry import BUILT_IN, Registry
from aggregator.prompt import Texts
from aggregator.prompt.drawing import Drawing

AT = datetime(2026, 3, 2, 15, 17, 2, tzinfo=UTC)
PANEL = Panel(
    title="Plan",
    text="Trade only the first two hours.\nStop after two losses.",
    values={"Most contracts": 3, "Bias": "long"},
    table=PanelTable(columns=("Level", "Price"), rows=(("Pivot", 5310),)),
)
BARS = bars(AT)
EXAMPLES = {
    "panel": PANEL,
    "strikes": strikes(gex(AT), AT),
    "account_history": history(AT, days=1),
    "bars": structs.replace(
        BARS, sessions=(before(BARS.sessions[0], BARS.sessions[0].rows[2].end),)
    ),
}
Topics = dict[str, TopicData[dict[str, Any]]]


def _ignore(level: str, event: str, /, **fields: object) -> None:
    pass


def _messages() -> dict[str, tuple[Any, bytes]]:
    """Each type with an example. The replies are a real store's answers."""
    found: dict[str, tuple[Any, bytes]] = {}
    for module in BUILT_IN:
        name = module.name
        state = EXAMPLES.get(name) or SIMULATED[name](AT)
        update = Update(
            v=1, source=f"{name}-4f1c", seq=17, sent_at=AT, as_of=AT, heartbeat_s=1.0, state=state
        )
        found[f"state.{name}"] = module.state_type, encode(state)
        found[f"update.{name}"] = update_type(module), encode(update)

    now = Clock(AT, AT.timestamp(), 0.0)
    core = Core(Registry(), ZoneInfo("America/New_York"), _ignore, now, run_id="9c41e07b")
    core.store.apply([[b"gex", found["update.gex"][1]]], now)

    def reply_to(request: bytes) -> bytes:
        answer = core.responder.handle([], [request], now)
        assert answer is not None
        return answer.reply

    def part(reply: bytes, name: str) -> bytes:
        return bytes(msgspec.json.decode(reply, type=dict[str, Raw])[name])

    receipt = Receipt("gex", "gex-4f1c", 17)
    request = encode(Request(op="snapshot", id=1, only=["gex"], after=receipt))
    reply = reply_to(request)
    drawing = Texts.load().drawing.split("```senz-viz")[1].split("```")[0]
    return found | {
        "senz-viz": (Drawing, drawing.encode()),
        "request": (Request, request),
        "reply": (Reply[Topics], reply),
        "snapshot": (SnapshotData[Topics], part(reply, "snapshot")),
        "status": (Status, part(reply_to(b'{"op": "status"}'), "status")),
    }


def _schema(kind: Any) -> bytes:
    schema = msgspec.json.schema(kind)
    if get_origin(kind) is Update:
        schema["anyOf"] = [{"required": ["state"]}, {"required": ["problem"]}]
    return encode({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema})


def files() -> dict[str, str]:
    written = {}
    for name, (kind, example) in _messages().items():
        written[f"{name}.schema.json"] = _schema(kind)
        written[f"examples/{name}.json"] = example
    return {name: msgspec.json.format(data).decode() + "\n" for name, data in written.items()}


if __name__ == "__main__":
    for name, content in files().items():
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content, encoding="utf-8", newline="\n")
