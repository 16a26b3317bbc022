"""What CME specifies for each futures product that we know."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class Product(NamedTuple):
    """products.toml explains the fields."""

    group: str
    point_value: float
    tick: float
    expiry: str
    parts: int | None = None


# Not importlib.resources, which takes longer to import than all of this package.
_GROUPS = tomllib.loads(Path(__file__).with_name("products.toml").read_text("utf-8"))
PRODUCTS = {
    name: Product(group, **fields)
    for group, products in _GROUPS.items()
    for name, fields in products.items()
}
