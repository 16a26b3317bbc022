"""The choice of engine and language, and the file that keeps it. Keys are never part of it."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct, structs

from aggregator import key_store
from aggregator.chat.failures import ChatError
from aggregator.errors import AggregatorError
from aggregator.open_files import when_free
from aggregator.prompt.languages import resolve_language

FORMAT = 2
LOCAL_WINDOW = 8192
MAX_TOKENS = 100_000_000
MAX_TIMEOUT_S = 86_400
MAX_TEXT = 300

Tokens = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]


class Kind(NamedTuple):
    title: str
    key_variable: str
    model: str = ""  # a local engine's default is the first of its own that chats
    local_url: str = ""
    address_variable: str = ""  # which a hosted engine's SDK reads
    hosted_url: str = ""  # where that SDK goes without it


ENGINES = {
    "anthropic": Kind(
        "Anthropic",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5-6",
        address_variable="ANTHROPIC_BASE_URL",
        hosted_url="https://api.anthropic.com",
    ),
    "openai": Kind(
        "OpenAI",
        "OPENAI_API_KEY",
        "gpt-5.5",
        address_variable="OPENAI_BASE_URL",
        hosted_url="https://api.openai.com",
    ),
    "llama.cpp": Kind("llama.cpp", "LLAMA_API_KEY", local_url="http://127.0.0.1:8080"),
    "lmstudio": Kind("LM Studio", "LM_API_TOKEN", local_url="http://127.0.0.1:1234"),
    "ollama": Kind("Ollama", "OLLAMA_API_KEY", local_url="http://127.0.0.1:11434"),
}


class EngineSettings(Struct, frozen=True, kw_only=True):
    """What each engine has of its own. What is empty takes its default."""

    model: Text = ""
    base_url: Text = ""
    context_window: Tokens | None = None
    reply_tokens: Tokens | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=MAX_TIMEOUT_S)] | None = None

    def __post_init__(self) -> None:
        address = re.fullmatch(
            r"https?://(\[[\da-fA-F:.]+\]|[^\s/@?#:\[\]]+)(?::(\d{1,5}))?(/[^\s?#]*)?",
            self.base_url,
        )
        if self.base_url and not (address and int(address[2] or 0) < 2**16):
            raise ChatError("bad_address")


class ChatSettings(EngineSettings, frozen=True, kw_only=True):
    """All that one question needs."""

    engine: str = ""
    language: str = ""
    layout: Literal["", "system", "turn"] = ""
    no_tools: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.engine and self.engine not in ENGINES:
            raise ChatError("unknown_engine", name=self.engine, known=", ".join(ENGINES))
        if self.language:
            structs.force_setattr(self, "language", resolve_language(self.language))

    def engine_settings(self) -> EngineSettings:
        return EngineSettings(**{it: getattr(self, it) for it in EngineSettings.__struct_fields__})

    def chosen_engine(self) -> str:
        """Without a choice, the first hosted engine whose variable has a key, if any.

        The store is not asked: whoever stores a key chooses its engine too.
        """
        with_key = (
            name
            for name, kind in ENGINES.items()
            if not kind.local_url and key_store.from_variable(kind.key_variable)
        )
        return self.engine or next(with_key, "")

    def overridden(self, flags: "ChatSettings") -> "ChatSettings":
        """A model or an address saved for one engine is never used for another."""
        same_engine = flags.engine in ("", self.chosen_engine())
        given = {name: value for name, value in structs.asdict(flags).items() if value}
        kept = self if same_engine else structs.replace(self, **structs.asdict(EngineSettings()))
        return structs.replace(kept, **given)

    def with_defaults(self) -> "ChatSettings":
        """But for the limits, which depend on the model."""
        if not (engine := self.chosen_engine()):
            raise ChatError("no_engine")
        return structs.replace(
            self,
            engine=engine,
            model=self.model or ENGINES[engine].model,
            base_url=self.base_url or ENGINES[engine].local_url,
            language=self.language or "en",
            layout=self.layout or "system",
        )


def key_address(options: ChatSettings) -> str:
    """Where the requests of its engine go, and so what a stored key is filed under."""
    kind = ENGINES[options.engine]
    address = options.base_url or kind.local_url or os.environ.get(kind.address_variable)
    return key_store.origin(address or kind.hosted_url)


def key_of(options: ChatSettings) -> str:
    """Empty if there is none. It may wait for the system's store."""
    kind = ENGINES[options.engine]
    try:
        return key_store.key_for(kind.key_variable, key_address(options))
    except key_store.StoreError:
        if kind.local_url:  # which seldom needs one
            return ""
        raise ChatError("key_store_failed", variable=kind.key_variable) from None


class _File(Struct, kw_only=True):
    format: int
    engine: str = ""
    language: str = ""
    layout: Literal["", "system", "turn"] = ""
    no_tools: bool = False
    # Under "" are those of the engine that a key chooses, while none is chosen.
    engines: dict[str, EngineSettings] = {}

    def settings(self, engine: str = "") -> ChatSettings:
        shared = ChatSettings(
            engine=self.engine, language=self.language, layout=self.layout, no_tools=self.no_tools
        )
        names = [engine or shared.chosen_engine()]
        if not self.engine and engine in ("", shared.chosen_engine()):
            names.insert(0, "")
        own = next((self.engines[name] for name in names if name in self.engines), EngineSettings())
        return structs.replace(shared, engine=engine or self.engine, **structs.asdict(own))

    def put(self, options: ChatSettings) -> None:
        own = options.engine_settings()
        if (unnamed := self.engines.pop("", None)) and (name := ChatSettings().chosen_engine()):
            self.engines[name] = unnamed
        if options.engine or own != EngineSettings():
            self.engines[options.engine] = own
        self.engine, self.language, self.layout = options.engine, options.language, options.layout
        self.no_tools = options.no_tools


class _Format(Struct):
    format: int


def _read(folder: Path) -> _File:
    file, saved = folder / "settings.json", _File(format=FORMAT)
    if not file.exists():
        return saved
    try:
        text = file.read_text("utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Format).format) == FORMAT:
            saved = msgspec.json.decode(text, type=_File)
            saved.settings()  # which checks the engine and the language
        elif found < FORMAT:  # one engine's settings, with the rest
            saved.put(msgspec.json.decode(text, type=ChatSettings))
    except (UnicodeDecodeError, msgspec.DecodeError, AggregatorError) as error:
        raise ChatError("bad_settings_file", file=str(file), said=str(error)) from None
    if found > FORMAT:
        raise ChatError("newer_file", file=str(file))
    return saved


def load_settings(folder: Path, engine: str = "") -> ChatSettings:
    """With what is saved for `engine`, by default the chosen one."""
    return _read(folder).settings(engine)


def save_settings(folder: Path, options: ChatSettings) -> None:
    """Chooses its engine. The other engines keep their settings."""
    saved = _read(folder)  # never over a file that this release cannot read
    saved.put(options)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
        draft.write(msgspec.json.format(msgspec.json.encode(saved)) + b"\n")
    when_free(lambda: Path(draft.name).replace(folder / "settings.json"))
