// The set-up dialog shows either its overview or one form. Closing it keeps the form as it is.

import { money } from "./desk-words.js";
import { $, html } from "./dom.js";
import { showFailures } from "./failures.js";
import { optional, t } from "./language.js";
import { call } from "./server.js";

export const api = (method, path, details) => call(method, `set-up/${path}`, details);

export const kindTitle = (kind) => optional(`holds ${kind.name}`) ?? kind.title;

export const button = (text, click, more = {}) => html("button", { type: "button", click, ...more }, text);

export function worded({ kind, said, message, figures = {} }) {
  const amounts = Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, money(value)]));
  return { kind, said, message: optional(`refusal ${kind}`) ? t(`refusal ${kind}`, amounts) : message };
}

export function failureNotice() {
  const node = html("div", { class: "notice problems", role: "alert", hidden: "" });
  return { node, show: (...errors) => showFailures(node, ...errors.map(worded)) };
}

export const mistakeNotice = (mistake) => mistake && html("div", { class: "notice problems" },
  t("dropsUnknown"), html("div", { class: "cause" }, html("bdi", {}, mistake)));

let opener;
let leaving = new AbortController();

// Gives a signal that aborts when this screen is left.
export function showScreen(title, ...content) {
  if ($("set-up-screen").hidden) opener = document.activeElement;
  leaving.abort();
  leaving = new AbortController();
  const heading = html("h3", { tabindex: -1 }, html("bdi", {}, title));
  $("set-up-screen").replaceChildren(html("div", {}, heading, content));
  $("set-up-screen").hidden = false;
  $("set-up-overview").hidden = true;
  heading.focus();
  return leaving.signal;
}

export function leaveScreen() {
  leaving.abort();
  $("set-up-screen").replaceChildren();
  $("set-up-screen").hidden = true;
  $("set-up-overview").hidden = false;
  (opener?.isConnected ? opener : $("set-up-title")).focus();
  $("set-up").dispatchEvent(new Event("changed"));
}

export const footer = (...others) => html("footer", {},
  html("button", { class: "primary" }, t("save")), others, button(t("cancel"), leaveScreen));

// A second press while the first is under way would be refused as a change made meanwhile.
export function oneAtATime(run) {
  let isBusy = false;
  return async (event) => {
    event?.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await run(event);
    } finally {
      isBusy = false;
    }
  };
}
