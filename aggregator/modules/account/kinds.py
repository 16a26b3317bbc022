"""The kinds of attention that accounts raise, the worst first."""

from aggregator.modules.attention import Kind

LIMIT_REACHED = Kind("limit_reached", "A loss limit or drawdown floor is reached.", 10)
LIMIT_AT_STOPS = Kind("limit_at_stops", "A limit or floor would be reached if the stops fill.", 11)
LIMIT_NEAR = Kind("limit_near", "A limit or floor has under a quarter of its allowance left.", 12)
NO_STOP = Kind("no_stop", "A position has no stop.", 20)
PART_UNCOVERED = Kind("part_uncovered", "Part of a position has no stop.", 21)
THROUGH_STOP = Kind("through_stop", "The price is past a stop that still shows as working.", 22)
THROUGH_TARGET = Kind(
    "through_target", "The price is past a target that still shows as working.", 23
)
LEFTOVER_ORDER = Kind("leftover_order", "An order is still working after its position closed.", 30)
RELEASE_SOON = Kind("release_soon", "A high-impact release is near, with a position or order.", 40)
OVER_MAX_CONTRACTS = Kind("over_max_contracts", "An account is over its size limit.", 50)
FLAT_BY = Kind("flat_by", "A position is open near or after the time to be flat.", 51)
OUT_OF_STEP = Kind("out_of_step", "A copied account is out of step.", 60)
SOURCE_NOT_FRESH = Kind(
    "source_not_fresh", "A source that a position depends on is missing or not fresh.", 70
)
