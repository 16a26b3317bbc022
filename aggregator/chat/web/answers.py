"""An answer's Markdown as a tree for the page, which builds elements from it and parses nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

from aggregator.chat.named_lookups import drawn
from aggregator.chat.threads import Call, Context
from aggregator.chat.web.marks import Marked, Snapshots, figures_of, is_digit, mark
from aggregator.errors import AggregatorError
from aggregator.prompt.drawing import FENCE, NamedLookup, decode_drawing, with_places

_Rule = Callable[[StateInline, bool], bool]


def _needing_no_spaces(tokenize: _Rule) -> _Rule:
    """CommonMark wants a space outside `**` where punctuation is inside, but Chinese has no spaces.

    A lone `*` is often a product or a footnote, so it is freed only beside a wide character.
    """

    def rule(state: StateInline, silent: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not tokenize(state, silent):
            return False
        before, after = (
            state.src[start - 1 : start] or " ",
            state.src[state.pos : state.pos + 1] or " ",
        )
        is_wide = any(east_asian_width(side) in "WF" for side in (before, after))
        if state.src[start] != "_" and (is_wide or state.pos - start > 1):
            for delimiter in state.delimiters[known:]:
                delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
        return True

    return rule


# Links and images stay as they were written: a headline could have talked the model into them.
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["table", "strikethrough"])
    .disable(["link", "image", "autolink", "reference"])
)
_MARKDOWN.inline.ruler.at("emphasis", _needing_no_spaces(emphasis.tokenize))
_MARKDOWN.inline.ruler.at("strikethrough", _needing_no_spaces(strikethrough.tokenize))
_INLINE = ("strong", "em", "s", "code", "span")


class Node(Struct, omit_defaults=True):
    """An HTML element by its tag, or else `figure`, `drawing`, `malformed` or `unplotted`."""

    tag: str
    children: "list[Node | str]" = []
    data: Any = None


def answer_tree(
    text: str,
    context: Context | None,
    snapshots: Snapshots = (None, None),
    calls: Sequence[Call] = (),
    question: str = "",
) -> Node:
    """Without a context the answer is still arriving, so it is too soon to find fault with it."""
    lookups = [call.result for call in calls if call.result]
    marked = (
        Marked(text, figures_of(text, context, snapshots, question, lookups)) if context else None
    )
    tokens = _MARKDOWN.parse(marked.source if marked else text)
    depths = (inner.level for token in tokens for inner in (token, *(token.children or ())))
    if max(depths, default=0) >= _MARKDOWN.options["maxNesting"] - 1:
        return Node("pre", [text])  # the parser drops what lies deeper
    root = Node("div", _nodes(SyntaxTreeNode(tokens), marked, calls))
    if marked:
        _mark_figures(root, marked)
    return root


def _nodes(
    parent: SyntaxTreeNode, marked: Marked | None, calls: Sequence[Call]
) -> list[Node | str]:
    nodes: list[Node | str] = []
    for node in parent.children:
        if node.type == "text":
            nodes.append(node.content)
        elif node.type == "fence" and node.info.strip().lower() == FENCE:
            nodes.append(_drawing(node, marked, calls))
        elif node.type in ("fence", "code_block"):
            nodes.append(Node("pre", [node.content]))
        elif node.type == "code_inline":
            nodes.append(Node("code", [node.content]))
        elif nodes and is_digit(str(nodes[-1])[-1:]) and _is_arithmetic(node):
            nodes += [node.markup, *_nodes(node, marked, calls), node.markup]
        elif node.type in ("th", "td"):
            align = str(node.attrs.get("style", "")).removeprefix("text-align:")
            nodes.append(Node(node.tag, _nodes(node, marked, calls), align or None))
        else:
            start = node.attrs.get("start")
            nodes.append(Node(node.tag or "span", _nodes(node, marked, calls), start))
    return nodes


def _is_arithmetic(node: SyntaxTreeNode) -> bool:
    """For markup that follows a digit: 5*3*2 is not 532, nor is 2**3**2 232."""
    if node.type == "strong":
        return any(
            first.type == "text" and is_digit(first.content[:1]) for first in node.children[:1]
        )
    return node.type == "em"


def _drawing(node: SyntaxTreeNode, marked: Marked | None, calls: Sequence[Call]) -> Node:
    block = marked.restored(node.content) if marked else node.content
    try:
        drawing = decode_drawing(block)
    except AggregatorError as error:
        return (
            Node("malformed", data={"text": block, "reason": str(error)}) if marked else Node("p")
        )
    marks = marked.drawn(*node.map) if marked and node.map else []
    data = {"drawing": with_places(drawing, block), "marks": marks}
    if not isinstance(drawing, NamedLookup):
        return Node("drawing", data=data)
    found = drawn(drawing, calls)
    if found.plot:
        return Node("drawing", data=data | {"plot": found.plot})
    why = {"problem": found.problem, "named": found.named(), "error": found.error}
    return Node("unplotted", data=why) if marked else Node("p")


def _leaves(node: Node) -> Iterator[tuple[Node | None, int, str]]:
    """The text as it is read, each piece with its parent and its place there."""
    for index, child in enumerate(node.children):
        if isinstance(child, str):
            yield node, index, child
        else:
            yield from _leaves(child)
            yield None, 0, "" if child.tag in _INLINE else "\n"


def _mark_figures(root: Node, marked: Marked) -> None:
    leaves = list(_leaves(root))
    whole = "".join(text for _, _, text in leaves)
    spans, whole, end = list(marked.spans(whole))[::-1], marked.restored(whole), 0
    for parent, index, text in leaves:
        at, end = end, end + len(text)
        pieces: list[Node | str] = []
        while spans and spans[-1].start < end:
            span = spans[-1]
            first, last = max(span.start, at), min(span.end, end)
            pieces += [whole[at:first], Node("figure", [whole[first:last]], mark(span.figure))]
            at = last
            if span.end > end:  # as in **1.8** billion
                break
            spans.pop()
        if parent and pieces:
            parent.children[index] = Node("span", [*pieces, whole[at:end]])
