"""Expected failures. Each message gives the cause and, where there is one, the remedy."""


class AggregatorError(Exception):
    """The base of every error that this package raises on purpose."""


class InvalidState(AggregatorError, ValueError):
    """A state, key or time that the aggregator would refuse. Nothing was sent."""


class Unavailable(AggregatorError):
    """The aggregator did not answer in time, or did not accept this side's key."""


class Rejected(AggregatorError):
    """The aggregator refused the request, or the update that it waited for."""


class BadArgument(Rejected):
    """A lookup or a moment that cannot be understood. The message says how to mend it."""


def missing_extra(extra: str, error: ModuleNotFoundError) -> str:
    """Right with or without a checkout. It says `all`, since uv and pipx keep no earlier extra."""
    if error.name == "databento_dbn":  # on a newer Python the extra leaves it out
        return (
            "Databento's data needs Python 3.14 or older (databento-dbn is missing). Run your"
            " install command again with such a Python. For uv, add: --python 3.13"
        )
    return (
        f"This needs the `{extra}` extra ({error.name} is missing). Run your install command again"
        " with [all] right after the package's name or path. For pipx, add --force."
    )
