// The lookups that the model called for one answer.

import { html } from "./dom.js";
import { t } from "./language.js";
import { contextLine } from "./live.js";
import { keepFigures } from "./reading.js";
import { redraw } from "./selection.js";

// As `aggregator lookup` takes it.
function typed(call) {
  const words = [call.name, ...Object.entries(call.arguments).map(([name, value]) => `${name}=${value}`)];
  return words.map((word) => (word.includes(" ") ? `"${word}"` : word)).join(" ");
}

function state({ markdown, error }, status) {
  if (markdown) return "done";
  if (error) return "failed";
  return status === "streaming" ? "running" : "stopped";
}

const code = (text) => html("code", { dir: "ltr" }, text);

// One line a call, above the answer.
export function showCalls(list, { lookups, status }) {
  list.hidden = !lookups.length;
  redraw(list, lookups.map((call) => [typed(call), state(call, status), call.error]), ([text, kind, error]) =>
    html("li", { class: `call-${kind}`, title: error }, t(`lookup ${kind}`), " ", code(text)));
}

// What each call gave the model, for the answer's record.
export function showResults(parent, { lookups }) {
  const told = lookups.map((call) => [typed(call), call.markdown ?? call.error]).filter(([, text]) => text);
  redraw(parent, told, ([call, text]) =>
    html("div", {}, code(call), html("pre", { dir: "ltr", tabindex: 0 },
      text.split(/(?<=\n)/).map((line) => keepFigures(contextLine(line))))));
}
