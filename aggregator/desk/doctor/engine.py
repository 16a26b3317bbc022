"""The engine that answers. It is asked about its models, which is free, and never a question."""

import asyncio

from aggregator import key_store
from aggregator.chat.failures import PAGE_CONTROLS, ChatError, Failure
from aggregator.chat.settings import ENGINES, ChatSettings, load_settings
from aggregator.data_folder import data_folder
from aggregator.desk.doctor.check import INSTALL_ALL, Check

NAME = "Engine"
PATIENCE_S = 30
_OUR_FIELDS = ("engine", "variable", "version", "use", "waiting", "widen")
_CHOOSE = "Choose a model on the page of `aggregator start`."


async def check_engine() -> Check:
    try:
        options = load_settings(data_folder())
    except (ChatError, OSError):
        finding = "settings.json in the data folder cannot be read by this release."
        return Check(NAME, "failed", finding, "Upgrade, or delete it and choose a model again.")
    if not options.chosen_engine():
        return Check(NAME, "to do", "None is chosen.", _CHOOSE)
    options = options.with_defaults()
    title = ENGINES[options.engine].title
    try:
        from aggregator.chat.engines import load_class

        await load_class(options)  # on a slow computer, its wait is not the engine's fault
        async with asyncio.timeout(PATIENCE_S):
            return await _ask(options)
    except ModuleNotFoundError:
        return Check(NAME, "failed", f"{title} needs the `chat` extra.", INSTALL_ALL)
    except TimeoutError:
        finding = f"{title} did not answer within {PATIENCE_S} s."
        return Check(NAME, "failed", finding, "Check that it is running, and the network.")
    except ChatError as error:
        # The other fields hold addresses, names of models and the server's own words.
        fields = {
            name: "…" if isinstance(value, str) and name not in _OUR_FIELDS else value
            for name, value in error.failure.fields.items()
        }
        words = Failure(error.kind, fields).worded(PAGE_CONTROLS)
        finding, _, advice = words.replace(" (…)", "").replace(" at …", "").partition(". ")
        return Check(NAME, "failed", f"{finding.rstrip('.')}.", advice or _CHOOSE)


async def _ask(options: ChatSettings) -> Check:
    from aggregator.chat.engines import list_models, locate

    kind = ENGINES[options.engine]
    if kind.local_url:
        where = "another computer" if (await locate(options)).remote else "this computer"
        return Check(NAME, "ok", f"{kind.title} answers, and has a model on {where}.")
    place = "variable" if key_store.from_variable(kind.key_variable) else "store"
    try:
        models = await list_models(options)
    except ChatError as error:
        if error.kind not in ("unknown_model", "refused"):
            raise
        # A gateway may have no such list, and a key may be allowed only to ask.
        return Check(NAME, "not tried", f"{kind.title} answers, but does not list its models.")
    finding = f"{kind.title} accepts the key from the {place}"
    if not any(model.name.startswith(options.model) for model in models):
        return Check(NAME, "warning", f"{finding}, but does not list the chosen model.", _CHOOSE)
    return Check(NAME, "ok", f"{finding}, and lists the chosen model. Credit was not checked.")
