// The set-up dialog, which exists only under `aggregator start`. It polls only while it can be seen.

import { $, html, say } from "./dom.js";
import { showFailures } from "./failures.js";
import { t } from "./language.js";
import { patch } from "./patch.js";
import { openPicker } from "./picker.js";
import { fileAt } from "./server.js";
import { editAccount, editPlan } from "./set-up-account.js";
import { NINJATRADER, overviewParts, sourceName } from "./set-up-overview.js";
import { api, oneAtATime, worded } from "./set-up-screen.js";
import { addSource, chooseContent, editSource } from "./set-up-source.js";
import { setup } from "./setup.js";

const POLL_MS = 1000;
const PATIENCE_MS = 5000;

const state = {}; // the server's `kinds`, `account` form, `overview` and `indicator`, and what was done here
let [asking, timer] = [];

const isSeen = () => $("set-up").open && !$("set-up-overview").hidden && !document.hidden;
const kindOf = (id) => state.kinds.find((it) => it.id === id);
const sourceOf = (id) => state.overview.sources.find((it) => it.id === id);

async function load(own) {
  if (!state.kinds) Object.assign(state, await api("GET", "forms")); // slow the first time
  const signal = AbortSignal.any([own, AbortSignal.timeout(PATIENCE_MS)]);
  const overview = await api("GET", "overview", { signal });
  const hasNinjaTrader = overview.sources.some(({ kind }) => kind === NINJATRADER);
  return { overview, indicator: hasNinjaTrader ? await api("GET", "indicator", { signal }) : null };
}

// What must be known without opening the dialog.
function showAlert(hasFileProblem) {
  const isOutdated = state.indicator?.state === "outdated";
  const { sources = [], accounts = [] } = state.overview ?? {};
  const isLeftOut = [...sources, ...accounts].some((it) => it.mistake);
  const key = hasFileProblem ? "fileProblem" : isLeftOut ? "tableProblem" : isOutdated ? "ntOutdated" : null;
  $("set-up-alert").hidden = !key;
  if (!key || $("set-up-why").dataset.text === key) return;
  $("set-up-why").dataset.text = key;
  say($("set-up-why"), t(key));
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const [found, error] = await load(signal).then((it) => [it], (it) => [null, it]);
  if (signal.aborted) return;
  Object.assign(state, found);
  showFailures($("set-up-lost"), ...(error ? [error] : []));
  $("set-up-steps").classList.toggle("lost", Boolean(error));
  showAlert(error ? error.kind === "other" : Boolean(found.overview.problem));
  if (isSeen()) timer = setTimeout(refresh, POLL_MS);
  if (found) patch($("set-up-steps"), overviewParts(state));
}

// What was on show before a pause is not known to hold still.
function resume() {
  $("set-up-steps").classList.add("lost");
  return refresh();
}

function open() {
  if (!$("set-up").open) $("set-up").showModal();
  resume();
}

const ACTIONS = {
  add: (id) => addSource(kindOf(id), state.overview.sources),
  file: () => chooseContent(state.kinds, state.overview.sources),
  change: (id) => editSource(kindOf(sourceOf(id).kind), id, state.overview.sources),
  limits: (name) => editAccount(state.account, state.overview.accounts.find((it) => it.name === name), state.overview),
  plan: editPlan,
  model: () => openPicker(),

  async remove(id) {
    if (confirm(t("confirmRemove", { name: sourceName(sourceOf(id), state.kinds) }))) await api("DELETE", "source", { id });
  },

  async install() {
    const wasOutdated = state.indicator.state === "outdated";
    await api("PUT", "indicator");
    state.isUpdated = wasOutdated; // the old one runs on until it is compiled
  },

  async download() {
    const href = URL.createObjectURL(await fileAt("set-up/indicator-file"));
    html("a", { href, download: "SnapshotExport.cs" }).click();
  },

  // Only a tab that opens with the click gets past a pop-up blocker. The link is for when even that does not.
  async demo() {
    const tab = window.open();
    if (tab) tab.opener = null;
    try {
      state.demoUrl = await api("POST", "demo");
      tab?.location.replace(state.demoUrl);
    } catch (error) {
      tab?.close();
      throw error;
    }
  },

  ask() {
    $("set-up").close();
    $("question").focus();
  },
};

async function clicked({ target }) {
  const button = target.closest("[data-do]");
  showFailures($("set-up-problem"));
  button.ariaBusy = true;
  try {
    await ACTIONS[button.dataset.do](button.value);
  } catch (error) {
    showFailures($("set-up-problem"), error.kind === "changed_meanwhile" ? worded({ kind: "list_changed" }) : worded(error));
    $("set-up-problem").scrollIntoView({ block: "nearest" });
  }
  button.ariaBusy = null;
  refresh().then(() => {
    if (isSeen() && !button.isConnected) ($("set-up").querySelector("[data-do=install]") ?? $("set-up-title")).focus();
  });
}

export async function startSetUp() {
  if (!setup?.can_set_up || !$("show-set-up").hidden) return;
  $("show-set-up").hidden = false;
  $("show-set-up").onclick = $("set-up-mend").onclick = open;
  $("set-up-close").onclick = () => $("set-up").close();
  const act = oneAtATime(clicked);
  $("set-up-steps").onclick = (event) => void (event.target.closest("[data-do]") && act(event));
  $("set-up").addEventListener("changed", resume);
  $("picker").addEventListener("saved", refresh);
  addEventListener("focus", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || resume());
  await refresh();
  const { sources, has_data } = state.overview ?? {};
  const isBusy = $("question").value || document.querySelector("dialog[open]");
  if (sources?.length === 0 && !has_data && !isBusy) open();
}
