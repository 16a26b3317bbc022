"""Lookups as the tools of a model."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
from msgspec import Struct

from aggregator.modules.lookup import Lookup
from aggregator.prompt.tokens import Estimate, estimate_tokens

# What a chat template says of how to call a tool.
TEMPLATE_TOKENS = {"flat": 0, "cautious": 120}


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema

    @classmethod
    def of(cls, lookup: Lookup[Any]) -> Self:
        return cls(lookup.name, lookup.description, lookup.schema())

    def for_anthropic(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.parameters}

    def for_openai(self) -> dict[str, Any]:
        return {"type": "function", "function": msgspec.structs.asdict(self)}

    def for_responses(self) -> dict[str, Any]:
        # Strict would make every argument required.
        return {"type": "function", **msgspec.structs.asdict(self), "strict": False}


def tools_tokens(tools: Sequence[Tool], estimate: Estimate) -> int:
    if not tools:
        return 0
    listed = msgspec.json.encode([tool.for_openai() for tool in tools]).decode()
    return estimate_tokens(listed, estimate) + TEMPLATE_TOKENS[estimate]
