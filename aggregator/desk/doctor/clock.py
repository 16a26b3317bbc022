"""This computer's clock against the data. No time server is asked."""

from collections.abc import Sequence

from aggregator.desk.doctor.check import Check
from aggregator.desk.doctor.sources import Source
from aggregator.feeds.run.errors import Fault
from aggregator.feeds.run.inputs import AFTER_ITS_FILE, LATEST_IS_AHEAD
from aggregator.text import duration

NAME = "Clock"
CLOSE_S = 60  # a quiet market may go as long without a trade
# What a snapshot says of data from the future: refused, dated back, or left out of a stream.
_AHEAD = (Fault.AHEAD.value, AFTER_ITS_FILE, LATEST_IS_AHEAD)

_SET_IT = "Set the clock by the internet (Windows: Settings, Date & time, Sync now)"


def check_clock(sources: Sequence[Source], live_markdown: str) -> Check:
    texts = [live_markdown, *(source.markdown for source in sources)]
    if any(words in text for words in _AHEAD for text in texts):
        finding = "Some data is dated in the future, by this computer's clock."
        return Check(NAME, "failed", finding, f"{_SET_IT}. If it is right, check source_tz.")
    ages = [source.market_age_s for source in sources if source.market_age_s is not None]
    if not ages:
        return Check(NAME, "not tried", "There is no chart to hold it against.")
    age = duration(max(min(ages), 0))
    if min(ages) <= CLOSE_S:
        return Check(NAME, "ok", f"It agrees with the newest chart, which is {age} old.")
    finding = f"No data is ahead of it. The newest chart is {age} old, too old to tell more."
    return Check(NAME, "not tried", finding, f"{_SET_IT} if that chart is live.")
