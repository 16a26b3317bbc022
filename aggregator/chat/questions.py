"""A question's text and screenshots, checked."""

import base64
import re
from collections.abc import Sequence

from aggregator.errors import AggregatorError
from aggregator.prompt.turns import Content, ImageBlock, TextBlock, blocks

MAX_CHARACTERS = 200_000
MAX_IMAGES = 4
MAX_IMAGE_BYTES = 5_000_000

# The formats that hosted engines take. They refuse one whose stated type is not its real one.
_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


def screenshot(data: bytes, name: str) -> ImageBlock:
    if len(data) > MAX_IMAGE_BYTES:
        raise AggregatorError(f"{name} is over {MAX_IMAGE_BYTES // 10**6} MB. Crop or shrink it.")
    if not (match := _SIGNATURES.match(data)):
        raise AggregatorError(f"{name} is not a PNG, JPEG, GIF or WebP image. Save it as one.")
    return ImageBlock(f"image/{match.lastgroup}", base64.b64encode(data).decode())


def question(text: str, images: Sequence[ImageBlock]) -> Content:
    if len(text) > MAX_CHARACTERS or len(images) > MAX_IMAGES:
        raise AggregatorError(
            f"A question holds at most {MAX_CHARACTERS:,} characters and {MAX_IMAGES} screenshots."
        )
    text = storable(text)
    if not (content := blocks((*images, TextBlock(text)))):
        raise AggregatorError("The question is empty.")
    return content if images else text


def storable(text: str) -> str:
    """Without lone surrogates, which a console or a JSON stream can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
