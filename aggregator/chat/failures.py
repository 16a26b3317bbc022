"""Why a question was not answered: a kind and fields, worded last, for flags or for the page."""

from collections.abc import Mapping

from msgspec import Struct

from aggregator.errors import AggregatorError

Field = str | int | float | bool | None

# What a remedy calls each control.
FLAGS = {
    "Window": "--context-window",
    "Reply": "--reply-tokens",
    "Timeout": "--timeout",
    "Model": "--model",
    "Address": "--base-url",
    "Engine": "--engine",
}
PAGE_CONTROLS = {
    **dict.fromkeys(("Window", "Reply", "Timeout", "Model", "Address"), "in the model settings"),
    "Engine": "the engine",
}

WAITS = {
    "starting": "this program to start its client for {engine}",
    "connecting": "{engine} to respond",
    "loading": "{engine} to load the model",
    "reading": "{engine} to read the prompt",
    "thinking": "{engine} to think",
    "writing": "{engine} to go on writing",
    "rate_limit": "{engine} to lift its rate limit",
    "overloaded": "{engine} to recover from an overload",
    "snapshot": "the snapshot",
    "lookup": "a lookup",
    "store": "another program to unlock the threads",
}

_WORDS = {
    "server_down": "The chat server is stopping.",
    # The question
    "empty_question": "The question is empty.",
    "question_too_long": "A question holds at most {limit:,} characters.",
    "too_many_screenshots": "A question holds at most {limit} screenshots, so not {file}.",
    "screenshot_too_large": "{file} is over {limit_mb} MB. Crop or shrink it.",
    "not_a_screenshot": "{file} is not a PNG, JPEG, GIF or WebP image. Save it as one.",
    # The thread
    "bad_name": "A thread's name is 1 to {limit} printable characters.",
    "thread_gone": "There is no thread named {thread!r}.",
    "thread_changed": "This thread has changed since it was shown. Look at it, and send again.",
    "busy": "This thread is still being answered. Wait, or stop the reply.",
    "no_screenshot": "That screenshot has been deleted.",
    "store_locked": "Another program has locked {file}.",
    "store_full": "There is no room on the disk for {file}. Free some, or delete a thread.",
    "store_failed": "Cannot use {file}: {said}. Check the disk, or move the file away.",
    "newer_file": "{file} was written by a newer release. Upgrade to open it.",
    # The settings
    "bad_settings_file": "{file} cannot be read ({said}). Mend or delete it.",
    "bad_setting": "The {label} must be {expected}.",
    "bad_address": "An engine's address looks like http://127.0.0.1:8080, with no password or"
    " query.",
    "unknown_engine": "Unknown engine {name!r}. Use {known}.",
    "hosted_address": "The page cannot send a hosted engine's key to another address.",
    "engine_changed": "The model was changed elsewhere, so nothing was sent.",
    "no_engine": "No engine is set up. Choose one on the page of `aggregator start`, set"
    " ANTHROPIC_API_KEY or OPENAI_API_KEY, or choose a local one with {Engine} llama.cpp,"
    " lmstudio or ollama.",
    "no_key": "{engine} needs a key. Paste it in the model settings on the page of `aggregator"
    " start`, or set {variable} in the environment that starts this program.",
    "bad_key": "A key is one line of at most {limit:,} plain characters. Copy it again.",
    "no_key_store": "This computer has no store for keys. Set the variable {variable}.",
    "key_store_failed": "This computer's store for keys is locked or does not answer. Unlock it"
    " and try again, or set the variable {variable}.",
    "stored_key_refused": "{engine} did not accept the stored key. Paste another in the model"
    " settings on the page of `aggregator start`, or set {variable}.",
    "mangled_key": "{variable} has a stray character. Set it again.",
    "key_refused": "{engine} did not accept the key. Check {variable}.",
    # The model
    "no_model": "{engine} has no model that chats on this machine. Download one in it, or name"
    " another ({Model}).",
    "cannot_chat": "{model} cannot chat. Choose another model ({Model}).",
    "unknown_model": "{engine} does not know that model or address ({said}). Check both.",
    "no_vision": "{model} cannot read screenshots. Choose a vision model, or ask without.",
    "old_engine": "This needs {engine} {version} or newer, which reports its window.",
    "truncating": "This server cuts long prompts silently. Use {Engine} {use}, which prevents"
    " that.",
    "does_not_fit": "This question needs {needed:,} tokens ({prompt:,} for the prompt and"
    " {reply:,} for the reply), and the context window is {window:,}.",
    "too_long": "{engine} found the prompt too long ({said}). Set the context window ({Window})"
    " to the model's size or less, or ask with less text or fewer screenshots.",
    "too_large": "{engine} found the request too large ({said}). Send fewer or smaller"
    " screenshots, or start a new thread.",
    # The answer
    "no_past": "{said}",
    "unreachable": "No answer from {engine} at {address}. Check that it is running, the network"
    " and the address.",
    "not_an_engine": "The server at {address} does not answer as {engine} does. Check the address"
    " ({Address}).",
    "timeout": "Gave up after {seconds:g} s of waiting for {wait}. Ask again, or allow"
    " longer ({Timeout}).",
    "loading": "{engine} is still loading its model. Ask again later.",
    "rate_limit": "{engine} is at a rate limit ({said}). Wait, and ask again.",
    "quota": "The account at {engine} has no credit left ({said}).",
    "overloaded": "{engine} is overloaded ({said}). Ask again later.",
    "refused": "{engine} refused the request ({said}).",
    "engine_failed": "{engine} failed to answer ({said}). Ask again later.",
    "gateway_timeout": "A server on the way gave up waiting for {engine} ({said}). Ask again.",
    "broke_off": "The reply from {engine} broke off ({said}). Ask again.",
    "declined": "The model declined to answer. Put the question another way.",
    "filtered": "The content filter of {engine} stopped the reply. Put the question another way.",
    "reply_limit": "The reply reached its limit of {limit:,} tokens, which includes any reasoning."
    " Allow a longer reply ({Reply}).",
    "window_full": "The reply, with any reasoning, filled the context window. Raise it ({Window}),"
    " or keep more of it for the reply ({Reply}).",
    "ended_early": "{engine} ended the reply early ({said}).",
    "no_answer": "The model ended its reply without a word. Ask again.",
    "lookup_limit": "The model went on calling lookups in place of answering. Ask a narrower"
    " question.",
    "internal": "This program failed ({said}). The fault is not the engine's; please report it.",
}

# What makes room for a question that does not fit, by the engine whose own window is too small.
_WIDEN = {
    "llama.cpp": " Start llama-server with -c {needed} -np 1, or more.",
    "lmstudio": " Load the model in LM Studio with a context length of {needed} or more.",
    "ollama": " Choose a model that takes {needed} tokens or more.",
}


class Failure(Struct, frozen=True):
    kind: str
    fields: dict[str, Field] = {}

    def worded(self, controls: Mapping[str, str] = FLAGS) -> str:
        words = _WORDS.get(self.kind, self.kind) + _WIDEN.get(str(self.fields.get("widen")), "")
        if self.fields.get("raise_setting"):
            words += " Raise the context window ({Window} {needed} or more)."
        if self.fields.get("retry_after_s"):
            words += " It asks for a pause of {retry_after_s:,.0f} s."
        wait = WAITS.get(str(self.fields.get("waiting")), "").format(**self.fields)
        return words.format(**self.fields, **controls, wait=wait)


class ChatError(AggregatorError):
    """Its message is the command line's."""

    def __init__(self, kind: str, /, **fields: Field) -> None:
        self.kind, self.failure = kind, Failure(kind, fields)
        super().__init__(self.failure.worded())
