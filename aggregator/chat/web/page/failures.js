// What went wrong, in the page's language and by the names of its own controls.

import { $, html } from "./dom.js";
import { count, duration, fill, language, t } from "./language.js";

const words = await (await fetch("failures.json")).json();

// The picker's fields, and the texts that label them.
const CONTROLS = {
  engine: "engine",
  base_url: "address",
  key: "apiKey",
  model: "model",
  context_window: "window",
  reply_tokens: "replyTokens",
  timeout_s: "timeout",
  layout: "layout",
  no_tools: "lookups",
  language: "language",
};
const label = (control) => t(CONTROLS[control]).replace(/\s*[(（].*/, ""); // without its unit

export const lockedStore = (variable) => fill(words[language].key_store_failed, { variable });

export class Failure extends Error {
  // `error` is the server's English, for a kind that has no words here.
  constructor({ kind, fields = {}, error }) {
    const own = words[language];
    const parts = [kind, `widen ${fields.widen}`, fields.raise_setting && "raise_setting",
      fields.most && "number_range", fields.retry_after_s && "retry_after"];
    const template = own[kind] ? parts.map((part) => own[part]).filter(Boolean).join(" ") : "";
    const values = { command: localStorage.command ?? "aggregator", ...fields };
    for (const name of ["prompt", "reply", "window", "limit", "limit_mb", "most"]) values[name] &&= count(values[name]);
    if (fields.seconds) values.seconds = duration(fields.seconds);
    if (fields.retry_after_s) values.pause = duration(Math.ceil(fields.retry_after_s));
    if (fields.waiting) values.waiting = t(`wait ${fields.waiting}`, fields);
    if (fields.field in CONTROLS) values.field = label(fields.field);
    for (const control in CONTROLS) values[`_${control}`] = label(control);
    super(template ? fill(template, values) : error);
    this.kind = kind;
    this.figures = fields.figures ?? {};
    this.said = template && fields.said; // another program's own words
    this.control = fields.field ?? template.match(/\{_(\w+)\}/)?.[1]; // the one that helps
  }
}

export const explained = ({ message, said }) =>
  html("div", {}, message, said && html("div", { class: "said" }, html("bdi", {}, said)));

export function showFailures(notice, ...failures) {
  const text = failures.map(({ message, said }) => message + (said || "")).join("");
  if (notice.textContent !== text) notice.replaceChildren(...failures.map(explained));
  notice.hidden = !failures.length;
  notice.dataset.kinds = failures.map(({ kind }) => kind);
}

export const showProblems = (...failures) => showFailures($("problem"), ...failures);

// Wherever it is on show, once it has passed.
export function withdrawProblem(kind) {
  for (const notice of document.querySelectorAll(".problems[data-kinds]")) {
    if (notice.dataset.kinds.split(",").every((shown) => shown === kind)) showFailures(notice);
  }
}

// Whatever goes wrong in an action is shown above the composer.
export const action = (run) => async (...values) => {
  showProblems();
  try {
    await run(...values);
  } catch (error) {
    showProblems(error);
  }
};

const AGAIN_MS = 1000;

// For what the page cannot do without. The cause of a failure stays on show until it has passed.
export async function persist(run, signal) {
  let shown;
  const withdraw = () => shown === $("problem").textContent && showProblems();
  while (!signal?.aborted) {
    try {
      return await run(withdraw);
    } catch (error) {
      if (signal?.aborted) return;
      showProblems(error);
      shown = $("problem").textContent;
      if (!(error instanceof Failure)) throw error;
    }
    await new Promise((wake) => setTimeout(wake, AGAIN_MS));
  }
}
