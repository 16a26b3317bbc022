// The dialog that chooses the engine and its model.

import { $, html, say } from "./dom.js";
import { action, Failure, showFailures } from "./failures.js";
import { t } from "./language.js";
import { clearKey, forgetKey, hasKey, saveKey, showKey } from "./model-key.js";
import { hasTools, listModels, loadSetup, remoteHost, saveOptions, setup } from "./setup.js";

const form = $("options").elements;
const NUMBERS = ["context_window", "reply_tokens", "timeout_s"];
const SLOW_MS = 1000;
let typed = {}; // by engine, until the dialog closes
let listing = 0;

const showProblem = (...failures) => showFailures($("picker-problem"), ...failures);

// What is no number goes as 0, for the server to refuse. Null would quietly mean the default.
const number = ({ value, validity }) => (validity.badInput ? 0 : value === "" ? null : Number(value));

const entered = () => ({
  engine: form.engine.value,
  model: form.model.value.trim(),
  base_url: setup.engines[form.engine.value]?.local_url ? form.base_url.value.trim() : "",
  ...Object.fromEntries(NUMBERS.map((name) => [name, number(form[name])])),
});

function showRemote() {
  const host = remoteHost(entered());
  say($("remote-hint"), host && t("remoteHint", { host }));
}

function fillForm() {
  const kind = setup.engines[form.engine.value];
  const own = typed[form.engine.value] ?? kind?.saved ?? {};
  for (const name of ["model", ...NUMBERS]) form[name].value = own[name] ?? "";
  form.model.placeholder = kind?.model ?? "";
  form.base_url.value = own.base_url || (kind?.local_url ?? "");
  form.base_url.closest("label").hidden = !kind?.local_url;
  const needsKey = kind && !kind.ready && !setup.can_set_up;
  say($("key-hint"), needsKey ? t("needsKey", { name: kind.key_variable }) : "");
  clearKey();
  showKey(entered());
  $("models").replaceChildren();
  showRemote();
  showProblem();
  $("listing").hidden = true;
  listing++;
}

async function offerModels() {
  const kind = setup.engines[form.engine.value];
  if (!(kind?.ready || hasKey)) return;
  const mine = ++listing;
  const timer = setTimeout(() => ($("listing").hidden = mine !== listing), SLOW_MS);
  const result = await listModels(entered()).catch((error) => error);
  clearTimeout(timer);
  $("listing").hidden = true;
  if (mine !== listing) return;
  const models = result instanceof Error ? [] : result.filter(({ chats }) => chats);
  $("models").replaceChildren(...models.map(({ name, remote }) =>
    html("option", { value: name, label: remote && `${name} · ${t("remote")} · ${remote}` })));
  form.model.placeholder = kind.model || (models.find(({ remote }) => !remote)?.name ?? "");
  showRemote();
  if (result instanceof Error) showProblem(result);
  else showProblem();
}

export const openPicker = action(async (control) => {
  await loadSetup(); // or saving would undo what another tab has set
  if ($("picker").open) return;
  form.engine.replaceChildren(
    ...Object.entries(setup.engines).map(([value, kind]) => html("option", { value }, kind.title)),
  );
  form.engine.value = setup.options.engine;
  form.layout.value = setup.options.layout || "system";
  form.tools.checked = hasTools();
  form.tools.disabled = setup.no_tools;
  $("tools-hint").textContent = t(setup.no_tools ? "toolsLocked" : "lookupsHint");
  typed = {};
  fillForm();
  $("picker").showModal();
  form[control]?.focus?.();
});

$("model").onclick = $("add-engine").onclick = () => openPicker();
form.engine.onchange = fillForm;
form.model.onfocus = offerModels; // not sooner: the address may still be about to change
$("options").oninput = ({ target }) => {
  if (target === form.engine) return;
  typed[form.engine.value] = entered();
  showRemote();
  if (target === form.base_url) showKey(entered());
};
$("forget-key").onclick = () => forgetKey(entered()).then(loadSetup).then(() => form.key.focus(), showProblem);
$("picker").addEventListener("close", () => (form.key.value = ""));
$("cancel").onclick = () => $("picker").close();
$("options").onsubmit = async (event) => {
  event.preventDefault();
  try {
    if (!form.engine.value) throw new Failure({ kind: "unknown_engine" });
    const tools = form.tools.disabled ? {} : { no_tools: !form.tools.checked };
    await saveKey(entered());
    await saveOptions({ ...entered(), layout: form.layout.value, ...tools });
    $("picker").close();
    $("picker").dispatchEvent(new Event("saved"));
  } catch (error) {
    listing++; // a list that is on its way must not take this message away
    showProblem(error);
    $("picker-problem").scrollIntoView({ block: "nearest" });
    if (error.control !== "model") form[error.control]?.focus?.({ preventScroll: true });
  }
};
