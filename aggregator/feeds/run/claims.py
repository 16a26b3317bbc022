"""Which feed holds a topic that several give. It never depends on which of them started first."""

from collections.abc import Callable
from typing import Protocol

from msgspec import UNSET, structs

from aggregator.bus.log import logger
from aggregator.core.outgoing import Outgoing
from aggregator.feeds.run.later_reports import checked_against
from aggregator.feeds.run.naming import FeedInfo
from aggregator.modules.registry import Registry


class Claimant(Protocol):
    feed: FeedInfo
    place: int  # in the settings


def _rank(who: Claimant, message: Outgoing) -> tuple[bool, bool, float, int]:
    """The lowest holds the topic: a platform, or else the newest file, and then the first listed.

    A platform that fails still holds it, since an export may lack orders and open positions.
    """
    is_file = not who.feed.is_platform
    written = message.as_of.timestamp() if is_file and message.as_of else 0.0
    return message.is_clear(), is_file, -written, who.place


class Claims:
    """Each feed's latest message for each topic. Only the holder's is sent, with its tables."""

    def __init__(self, modules: Registry, send: Callable[[Outgoing], object]) -> None:
        self._send = send
        self._parents = {name: it.table_of for name, it in modules.items() if it.table_of}
        self._offers: dict[str, dict[Claimant, Outgoing]] = {}
        self._shown: dict[str, tuple[Claimant, Outgoing]] = {}
        # Each feed's last state of an account, also once it gives the account no more.
        self._reports: dict[str, dict[str, Outgoing]] = {}

    def offer(self, who: Claimant, message: Outgoing) -> None:
        """One with neither a state nor a problem claims a topic from before a restart."""
        offers = self._offers.setdefault(message.topic, {})
        had_state = who in offers and bool(offers[who].encoded)
        offers[who] = message
        if message.encoded and message.topic.partition("/")[0] == "account":
            self._reports.setdefault(message.topic, {})[who.feed.identity] = message
        self._settle(message.topic)
        if len(offers) > 1 and message.encoded and not had_state:
            self._log_choice(message.topic)

    def withdraw(self, who: Claimant, topic: str) -> None:
        del self._offers[topic][who]
        if not self._offers[topic]:
            del self._offers[topic]
            self._reports.pop(topic, None)
        self._settle(topic)

    def settle_all(self) -> None:
        """After the feeds' order has changed."""
        for topic in self._offers:
            self._settle(topic)

    def holder(self, topic: str) -> Claimant | None:
        offers = self._offers.get(topic, {})
        name, slash, key = topic.partition("/")
        if name in self._parents and (parent := self.holder(self._parents[name] + slash + key)):
            offers = {it: offers[it] for it in offers if it is parent or name in it.feed.modules}
        return min(offers, key=lambda it: _rank(it, offers[it]), default=None)

    def is_outranked(self, who: Claimant, message: Outgoing) -> bool:
        offers = self._offers.get(message.topic, {})
        return any(_rank(it, offers[it]) < _rank(who, message) for it in offers if it is not who)

    def _settle(self, topic: str) -> None:
        """Tables first, so that whoever sees a state can look into it."""
        name, slash, key = topic.partition("/")
        for table, parent in self._parents.items():
            if parent == name:
                self._settle(table + slash + key)
        holder, clear = self.holder(topic), Outgoing(topic, None)
        before, shown = self._shown.pop(topic, (None, None))
        message = self._offers[topic][holder] if holder else clear
        if holder and (message.problem or not holder.feed.is_platform):
            message = self._with_latest_report(message)
        if holder:
            self._shown[topic] = holder, message
        if message == shown or not (holder or before):
            return
        if message.encoded is UNSET and before not in (None, holder):
            self._send(clear)  # or the other's state would pass for this feed's last
        if message != Outgoing(topic):
            self._send(message)

    def _with_latest_report(self, message: Outgoing) -> Outgoing:
        dated = {it.as_of: it for it in self._reports.get(message.topic, {}).values() if it.as_of}
        if not dated:
            return message
        report = dated[max(dated)]
        is_offered = report in self._offers[message.topic].values()
        message = checked_against(message, report, is_offered=is_offered)
        if message.problem and is_offered and message.as_of != report.as_of:
            # Or its P&L and trades would pass for the last that are known.
            which = "a newer report" if message.as_of else "another report"
            remark = f"{which} of this account exists and may differ; see the trades lookup"
            return structs.replace(message, problem=f"{message.problem}; {remark}")
        return message

    def _log_choice(self, topic: str) -> None:
        holder = self.holder(topic)
        for other in self._offers[topic]:
            if holder and other is not holder:
                logger().info(
                    "feed.yielded", topic=topic, source=other.feed.name, to=holder.feed.name
                )
