"""Made-up gamma by strike, which adds up to the made-up total and has its walls."""

import math
from datetime import datetime

from aggregator.markets.hours import trading_day, trading_day_ends
from aggregator.modules import Expiry, GammaProfile, Gex, ImpliedMove, StrikeGamma, Strikes
from aggregator.modules.strikes.table import NEAREST_STRIKES

STEP = 5  # between two strikes
SHARES = (0.5, 0.3, 0.2)  # of the gamma, by expiry
YEAR_S = 365 * 24 * 3600


def strikes(gex: Gex, at: datetime) -> Strikes:
    """This market never shuts, so an expiry lasts until the next trading day begins."""
    assert gex.spot
    assert gex.atm_iv
    money, ends_at, expiries = round(gex.spot / STEP) * STEP, at, []
    for share in SHARES:
        day, ends_at = trading_day(ends_at), trading_day_ends(ends_at)
        years = (ends_at - at).total_seconds() / YEAR_S
        points = round(gex.spot * gex.atm_iv * math.sqrt(years * 2 / math.pi), 2)
        move = ImpliedMove(points=points, method="iv", strike=money, iv=gex.atm_iv)
        gamma = _profile(gex, money, share)
        expiries.append(Expiry(day=day, ends_at=ends_at, gamma=gamma, move=move))
    return Strikes(
        symbol=gex.symbol,
        as_of=at,
        spot=gex.spot,
        gamma=_profile(gex, money, 1),
        expiries=tuple(expiries),
        simulated=True,
    )


def _profile(gex: Gex, money: int, share: float) -> GammaProfile:
    assert gex.total_gex
    assert gex.zero_gamma
    total, reach = gex.total_gex * share, NEAREST_STRIKES // 2 * STEP
    near = range(money - reach, money + reach + 1, STEP)
    net = {float(it): 0.08 * math.tanh((it - gex.zero_gamma) / 40) for it in near}
    net |= {wall: size for wall, size in ((gex.call_wall, 0.45), (gex.put_wall, -0.3)) if wall}
    rows = (StrikeGamma(strike=it, net_gex=round(net[it] * total)) for it in sorted(net))
    return GammaProfile(
        total_gex=total, call_wall=gex.call_wall, put_wall=gex.put_wall, rows=tuple(rows)
    )
