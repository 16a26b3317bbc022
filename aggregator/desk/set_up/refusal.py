from aggregator.errors import AggregatorError


class Refusal(AggregatorError):
    """Nothing was changed. The page may word `kind` in its own language, beside `field`."""

    def __init__(self, kind: str, message: str, field: str = "", **figures: float) -> None:
        super().__init__(message)
        self.kind, self.field, self.figures = kind, field, figures


def changed_meanwhile() -> Refusal:
    return Refusal(
        "changed_meanwhile",
        "This was changed elsewhere since you opened it, so nothing was saved. Open it again.",
    )
