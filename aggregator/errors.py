"""Expected failures. Each message gives the cause and, where there is one, the remedy."""


class AggregatorError(Exception):
    """The base of every error that this package raises on purpose."""


class InvalidState(AggregatorError, ValueError):
    """A state, key or time that the aggregator would refuse. Nothing was sent."""


class Unavailable(AggregatorError):
    """The aggregator did not answer in time, or did not accept this side's key."""


class Rejected(AggregatorError):
    """The aggregator refused the request, or the update that it waited for."""


def missing_extra(extra: str, error: ModuleNotFoundError) -> str:
    return (
        f"This needs the `{extra}` extra ({error.name} is missing). In the project's folder, run:"
        f' pip install ".[{extra}]"'
    )
