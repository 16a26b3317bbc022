// The desk view. It asks for nothing while it cannot be seen, and never passes old figures for live.

import { accountsPart, attentionPart } from "./desk-accounts.js";
import { paintDrawings } from "./desk-drawings.js";
import { eventsPart, gammaPart, sessionPart } from "./desk-market.js";
import { reviewPart } from "./desk-review.js";
import { clock, fullTime } from "./desk-words.js";
import { $, say } from "./dom.js";
import { addText } from "./draft.js";
import { t } from "./language.js";
import { startNotifications } from "./notifications.js";
import { patch } from "./patch.js";
import { isSelectingIn } from "./selection.js";
import { call } from "./server.js";
import { setup } from "./setup.js";
import { showEnd } from "./transcript.js";

const POLL_MS = 500;
const PATIENCE_MS = 3000;
const narrow = matchMedia("(width < 900px)"); // where the desk takes the conversation's place

const choice = JSON.parse(sessionStorage.deskChoice ?? "{}");
let [view, askedAt, failure, asking, timer] = [];

const isSeen = () => !$("desk").hidden && !document.hidden;

function show() {
  const waited = Date.now() - askedAt;
  clock.isLost = Boolean(failure) || waited > PATIENCE_MS + 2 * POLL_MS;
  $("desk").classList.toggle("lost", clock.isLost);
  if (view) Object.assign(clock, { zone: view.zone, now: Date.parse(view.now) + Math.max(0, waited) });
  const warning = failure ? [view && t("deskLost", { time: fullTime(view.now) }), failure.message].filter(Boolean).join(" ") : "";
  if ($("desk-lost").textContent !== warning) say($("desk-lost"), warning);
  if (!view) return;
  $("desk-parts").hidden = false;
  patch($("attention-items"), attentionPart(view.attention));
  patch($("accounts"), accountsPart(view.accounts));
  patch($("session"), sessionPart(view, choice));
  patch($("gamma"), gammaPart(view));
  patch($("events"), eventsPart(view.events));
  patch($("review"), reviewPart(view.review));
  for (const field of $("desk").querySelectorAll("[data-value]")) {
    if (field !== document.activeElement && field.value !== field.dataset.value) field.value = field.dataset.value;
  }
  paintDrawings();
}

async function follow() {
  clearTimeout(timer);
  asking?.abort();
  if (!isSeen()) return;
  const [own, began] = [(asking = new AbortController()), Date.now()];
  const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const [next, error] = await call("GET", "desk", { ...choice, signal }).then((it) => [it], (it) => [null, it]);
  if (own.signal.aborted) return;
  failure = error;
  if (next) [view, askedAt] = [next, began];
  timer = setTimeout(follow, POLL_MS);
  try {
    show();
  } catch (fault) {
    $("desk").classList.add("lost"); // what is left on show is old
    throw fault;
  }
}

// What was on show before a pause is marked as old until an answer comes.
function resume() {
  if (isSeen()) show();
  follow();
}

function showDesk(isOpen) {
  $("desk").hidden = !isOpen;
  $("show-desk").ariaExpanded = sessionStorage.desk = localStorage.desk = isOpen;
  if (!isOpen && narrow.matches) showEnd();
  resume();
}

function choose({ dataset, value }) {
  choice[dataset.choice] = dataset.choice === "day" && value === view.review.today ? "" : value; // today moves on
  sessionStorage.deskChoice = JSON.stringify(choice);
  follow();
}

function clicked({ target }) {
  const [button, about] = [target.closest("button"), target.closest("[data-ask]")];
  if (button?.dataset.choice) choose(button);
  if (!about || (!button && isSelectingIn(about))) return;
  addText(about.dataset.ask);
  $("question").focus();
}

export function startDesk() {
  $("show-desk").onclick = () => showDesk($("desk").hidden);
  $("desk").onclick = clicked;
  $("desk").onchange = ({ target }) => target.dataset.choice && target.value && target.validity.valid && choose(target);
  $("composer").addEventListener("submit", () => narrow.matches && !$("desk").hidden && showDesk(false));
  $("side").addEventListener("click", ({ target }) => narrow.matches && target.closest("button") && showDesk(false));
  document.addEventListener("visibilitychange", resume);
  new ResizeObserver(() => requestAnimationFrame(() => view && isSeen() && paintDrawings())).observe($("desk"));
  showDesk((sessionStorage.desk ?? localStorage.desk ?? String(setup?.banner === "simulated")) === "true");
  startNotifications();
}
