"""What holds for every feed with a `type`."""

import pytest

from aggregator import AggregatorError, key_store
from aggregator.desk.settings import load
from aggregator.feeds.vendors.connector import settings_type
from tests.connectors.following import MODULES

DATABENTO = 'type = "databento"\nsymbols = "ESH4"\naddress = "127.0.0.1:1"'
TASTYTRADE = 'type = "tastytrade"\nsymbol = "SPX"\naddress = "http://127.0.0.1:1"'
TOPSTEPX = 'type = "topstepx"\naddress = "http://127.0.0.1:1"'


def connectors(folder, table):
    (folder / "desk.toml").write_text(f"[[feed]]\n{table}")
    return load(folder / "desk.toml").connectors(MODULES)


@pytest.mark.parametrize("setting", ["key", "api_key"])
@pytest.mark.parametrize(
    ("table", "secret", "advice"),
    [
        (DATABENTO, "db-0123456789abcdef", "DATABENTO_API_KEY"),
        (TASTYTRADE, "eyJhbGciOiJFZERTQSIsInR5cCI6.e30", "TASTYTRADE_REFRESH_TOKEN"),
        (TOPSTEPX, "123e4567-e89b-12d3-a456-426614174000", "TOPSTEPX_API_KEY"),
        (TOPSTEPX, "open sesame", "TOPSTEPX_API_KEY"),
        ('type = "ninjatrader"', "Zx9" * 40, "needs no secret"),
    ],
)
def test_a_secret_in_the_file_is_refused_unseen(
    tmp_path, monkeypatch, setting, table, secret, advice
):
    monkeypatch.setenv("TOPSTEPX_API_KEY", "open sesame")
    with pytest.raises(AggregatorError, match=advice) as raised:
        connectors(tmp_path, f'{table}\n{setting} = "{secret}"')
    assert secret[-8:] not in str(raised.value)


@pytest.mark.parametrize(
    "key", ["db-main", "50KTC-V2-123456-12345678", "my_evening_futures_charts"]
)
def test_a_name_is_a_good_key(tmp_path, key):
    assert connectors(tmp_path, f'{DATABENTO}\nkey = "{key}"')[0].info.key == key


def test_a_stored_secret_is_no_key_either(tmp_path):
    key_store.store_key("TOPSTEPX_API_KEY", "http://127.0.0.1:1", "open sesame")
    with pytest.raises(AggregatorError, match="looks like a secret") as raised:
        connectors(tmp_path, f'{TOPSTEPX}\nkey = "open sesame"')
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("vendor", "settings", "address"),
    [
        ("databento", {"symbols": "ESH4"}, "tcp://glbx-mdp3.lsg.databento.com:13000"),
        (
            "databento",
            {"symbols": "A", "dataset": "XNAS.ITCH"},
            "tcp://xnas-itch.lsg.databento.com:13000",
        ),
        ("databento", {"symbols": "ESH4", "address": "tcp://[::1]"}, "tcp://[::1]:13000"),
        ("tastytrade", {"symbol": "SPX"}, "https://api.tastyworks.com:443"),
        ("topstepx", {"address": "https://API.TopstepX.com/"}, "https://api.topstepx.com:443"),
        ("nats", {"bucket": "a", "address": "tls://B,a:1"}, "nats://a:1,tls://b:4222"),
        ("ninjatrader", {}, ""),
    ],
)
def test_where_secrets_go(vendor, settings, address):
    kind = settings_type(vendor)
    assert kind(**settings).secret_address() == address  # which connects to nothing
