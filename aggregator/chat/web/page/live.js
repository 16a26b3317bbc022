// The status strip and the live context. Neither keeps showing what it can no longer confirm.

import { shown } from "./destination.js";
import { $, html, say } from "./dom.js";
import { draft } from "./draft.js";
import { Failure } from "./failures.js";
import { language, moduleName, t } from "./language.js";
import { keepFigures } from "./reading.js";
import { redraw } from "./selection.js";
import { call } from "./server.js";

const POLL_MS = 1000;
const PATIENCE_MS = 4000; // a server that hangs must not leave old data looking live

const poll = (method, path, body) => call(method, path, { body, signal: AbortSignal.timeout(PATIENCE_MS) });

const MAX_NAMED = 3;

// Which accounts or charts it is. Each has the chip's condition, unless it gives its own.
function named(troubled, worst) {
  const names = troubled.slice(0, MAX_NAMED).map(({ name, state }, index) =>
    [index ? ", " : " · ", html("bdi", {}, name), state !== worst && ` (${t(state)})`]);
  return [names, troubled.length > MAX_NAMED && ` +${troubled.length - MAX_NAMED}`];
}

const chip = (name, state, title, ...more) =>
  html("li", { class: state, title }, html("bdi", {}, name), " ", html("b", {}, t(state)), more);

function moduleChip({ heading, state, reason, troubled, simulated }) {
  const hasBanner = !($("simulated").hidden && $("replay").hidden); // which says it of them all
  const isSaid = simulated && !hasBanner;
  return chip(moduleName(heading), state, reason, isSaid && ` (${t("simulatedShort")})`, named(troubled, state));
}

const TITLE = document.title;

// How many items need attention. Losing the count does not clear them.
function showBegun(count) {
  const text = String((count ?? ($("begun").hidden ? 0 : "?")) || "");
  if (text === $("begun").textContent) return;
  say($("begun"), text);
  document.title = text ? `(${text}) ${TITLE}` : TITLE;
}

export async function refreshStrip() {
  const status = poll("GET", "status");
  status.then(({ begun }) => showBegun(begun), () => showBegun());
  const chips = await status.then(
    ({ error, modules }) =>
      error
        ? [chip(t("aggregator"), "unreachable", error), html("li", { class: "hint" }, t("startIt"))]
        : [chip(t("aggregator"), "reachable"), ...modules.map(moduleChip)],
    (error) => [html("li", { class: "unreachable" }, error.message)],
  );
  const described = (nodes) => nodes.map((node) => node.textContent + node.title).join("");
  if (described(chips) !== described([...$("strip").children])) $("strip").replaceChildren(...chips);
}

async function refreshContext() {
  if ($("live").hidden) return;
  const { text, images } = draft(); // which take their part of the window
  const view = { thread: sessionStorage.thread, language, shown: shown(), text, screenshots: images.length };
  const { markdown, is_exact, failure } = await poll("POST", "context", view)
    .catch((error) => ({ markdown: error.message }));
  const hint = is_exact !== undefined && t(is_exact ? "liveHint" : "liveUnsure");
  say($("live-hint"), [hint, failure && new Failure(failure).message].filter(Boolean).join(" "));
  $("live-hint").classList.toggle("doubtful", !is_exact);
  redraw($("markdown"), markdown.split(/(?<=\n)/), (line) => keepFigures(contextLine(line)));
}

const isDoubtful = (text) => /STALE|Publisher silent|Source failing|was refused/.test(text);

export function contextLine(line) {
  const doubtful = isDoubtful(line) ? "doubtful" : null;
  return html("span", { class: line.startsWith("#") ? "heading" : doubtful }, line);
}

export function showContext(open = !$("live").hidden) {
  $("live").hidden = !open;
  $("toggle").textContent = t(open ? "hideContext" : "viewContext");
  $("toggle").ariaExpanded = sessionStorage.context = open;
  $("markdown").replaceChildren();
  say($("live-hint"), "");
  refreshContext();
}

export async function watch() {
  $("toggle").onclick = () => showContext($("live").hidden);
  showContext(sessionStorage.context === "true");
  for (;;) {
    await Promise.all([refreshStrip(), refreshContext()]);
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}
