// One question, its answer, and the record of what the model was told.

import { answerDirection, build } from "./answer.js";
import { remoteMark } from "./destination.js";
import { html } from "./dom.js";
import { count, language, moment, t } from "./language.js";
import { contextLine } from "./live.js";
import { showCalls, showResults } from "./lookups.js";
import { showNotes } from "./notes.js";
import { keepFigures, readable } from "./reading.js";
import { thumbnail } from "./screenshots.js";
import { redraw } from "./selection.js";

function facts({ context, usage }) {
  const rows = [
    ["model", `${context.engine} · ${context.model}`],
    ["address", context.address],
    ["remoteHost", context.remote],
    ["taken", context.taken_at && moment(context.taken_at, { second: "2-digit" })],
    ["lookups", t(`tools ${context.tools}`)],
    ["leftOut", count(context.dropped_turns)],
    ["estimate", count(context.estimated_tokens)],
    ["window", context.context_window && count(context.context_window)],
    ["requests", usage?.requests > 1 && count(usage.requests)],
    ["counted", usage?.input_tokens && count(usage.input_tokens)],
    ["cached", usage?.cached_tokens != null && count(usage.cached_tokens)],
  ];
  return rows.filter(([, value]) => value).flatMap(([key, value]) => [["dt", t(key)], ["dd", value]]);
}

function recordElement(askedAt) {
  const [list, snapshot, time] = [html("dl"), html("pre", { dir: "ltr", tabindex: 0 }), html("time")];
  const [author, results] = [html("span"), html("div", { class: "results" })];
  let markdown;
  const keepWhole = () => snapshot.querySelector(".figure") || [...snapshot.children].forEach(keepFigures);
  const toggle = () => {
    if (!record.open) return;
    keepWhole();
    record.scrollIntoView({ block: "nearest" });
  };
  const record = html("details", { toggle }, html("summary", {}, t("record"), " · ", time, author),
    list, snapshot, results);
  record.update = (reply) => {
    record.hidden = !reply.context;
    if (!reply.context) return;
    redraw(list, facts(reply), ([tag, text]) => html(tag, {}, html("bdi", {}, text)));
    redraw(author, [[reply.context.model, reply.context.remote]], ([model, remote]) =>
      html("span", {}, " · ", html("bdi", {}, model), " ", remoteMark(remote)));
    showResults(results, reply);
    if (markdown === reply.context.markdown) return;
    markdown = reply.context.markdown; // each attempt takes a new snapshot
    time.textContent = moment(reply.context.taken_at ?? askedAt);
    snapshot.replaceChildren(...markdown.split(/(?<=\n)/).map(contextLine));
    if (record.open) keepWhole();
  };
  return record;
}

function block([node, dir, spoken]) {
  const built = build(node, dir, spoken);
  return built instanceof Element ? built : html("div", {}, built);
}

// Returns the element, with `update` for each new state of the reply, and `tick` for passing time.
export function exchangeElement(exchange, remedies) {
  const { text, screenshots } = exchange.question;
  const [blocks, notes] = [html("div"), html("div", { class: "notes" })];
  const answer = html("div", { class: "answer" }, blocks);
  const calls = html("ul", { class: "calls" });
  const record = recordElement(exchange.asked_at);
  const question = html("div", { class: "question" }, screenshots.map(thumbnail),
    text && readable(html("p", {}, text)));
  const element = html("article", { id: `exchange-${exchange.id}` }, question, calls, answer, notes, record);
  let heardAt;

  element.question = exchange.question;
  element.tick = () =>
    showNotes(notes, element.reply, Date.parse(element.reply.now) + Date.now() - heardAt, remedies);
  element.update = (reply) => {
    if (reply.now !== element.reply?.now) heardAt = Date.now();
    element.reply = { asked_at: exchange.asked_at, ...reply };
    element.ariaBusy = reply.status === "streaming";
    const spoken = reply.context?.language ?? language;
    answer.dir = answerDirection(reply.answer, spoken);
    redraw(blocks, (reply.answer.children ?? []).map((node) => [node, answer.dir, spoken]), block);
    showCalls(calls, reply);
    element.tick();
    record.update(reply);
  };
  element.update(exchange);
  return element;
}
