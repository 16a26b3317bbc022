"""The interface languages."""

import re

from aggregator.errors import AggregatorError

LANGUAGES = {
    "en": "English",
    "fr": "French",
    "es": "Spanish",
    "it": "Italian",
    "zh-Hans": "Simplified Chinese",
    "ru": "Russian",
    "ar": "Arabic",
}
_BY_PRIMARY = {code.partition("-")[0]: code for code in LANGUAGES}


def resolve_language(tag: str) -> str:
    """The code for a language tag or a locale name, such as `fr-CA` or `zh_CN.UTF-8`."""
    if code := _BY_PRIMARY.get(re.split(r"[-_.@]", tag.strip().lower())[0]):
        return code
    raise AggregatorError(f"Unknown language {tag!r}. Use one of: {', '.join(LANGUAGES)}.")
