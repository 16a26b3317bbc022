// One question, its answer, and the record of what the model was told.

import { $, html } from "./dom.js";
import { draw } from "./drawings.js";
import { count, moment, t } from "./language.js";
import { contextLine } from "./live.js";

const BLOCKS = new Set("p ul ol blockquote table h1 h2 h3 h4 h5 h6".split(" "));
const OTHERS = new Set("div li strong em s code br hr thead tbody tr th td".split(" "));

function build(node) {
  if (typeof node === "string") return node;
  const { tag, data } = node;
  const children = (node.children ?? []).map(build);
  if (tag === "figure") return figure(children, data);
  if (tag === "pre") return html("pre", { dir: "ltr", tabindex: 0 }, children);
  if (tag === "malformed") {
    return html("figure", {},
      html("figcaption", {}, t("malformed"), " ", html("bdi", {}, data.reason)),
      html("pre", { dir: "ltr" }, data.text));
  }
  if (tag === "drawing") {
    return html("figure", {},
      data.drawing.title && html("figcaption", { dir: "auto" }, data.drawing.title),
      draw(data.drawing),
      data.unmatched.length > 0 &&
        html("small", {}, t("unmatched"), ": ", html("bdi", {}, data.unmatched.join(" · "))));
  }
  if (BLOCKS.has(tag)) return html(tag, { start: data }, children);
  return OTHERS.has(tag) ? html(tag, {}, children) : children;
}

function figure(children, source) {
  const show = ({ target }) => {
    const tip = $("source");
    tip.replaceChildren(
      html("small", {}, t(source ? "matched" : "unmatched")),
      source ? html("code", { dir: "ltr" }, source) : "",
    );
    tip.hidden = false;
    const { left, top, bottom } = target.getBoundingClientRect();
    tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${top > tip.offsetHeight + 12 ? top - tip.offsetHeight - 6 : bottom + 6}px`;
  };
  const hide = () => ($("source").hidden = true);
  return html("bdi", {
    class: source ? "matched" : "unmatched",
    tabindex: 0,
    "aria-describedby": "source",
    mouseenter: show, focus: show, mouseleave: hide, blur: hide,
  }, children);
}

function facts({ context, usage }) {
  const rows = [
    ["model", `${context.engine} · ${context.model}`],
    ["leftOut", count(context.dropped_turns)],
    ["estimate", count(context.estimated_tokens)],
    ["window", context.context_window && count(context.context_window)],
    ["counted", usage?.input_tokens && count(usage.input_tokens)],
    ["cached", usage?.cached_tokens != null && count(usage.cached_tokens)],
  ];
  return rows.filter(([, value]) => value).flatMap(([key, value]) =>
    [html("dt", {}, t(key)), html("dd", {}, html("bdi", {}, value))]);
}

export const picture = ({ media_type, data }) =>
  html("img", { src: `data:${media_type};base64,${data}`, alt: t("screenshot") });

// Returns the element, with `update` for each new state of the reply.
export function exchangeElement(exchange, retry) {
  const { text, images } = exchange.question;
  const answer = html("div", { class: "answer", dir: "auto" });
  const notes = html("div", { class: "notes" });
  const [list, snapshot] = [html("dl"), html("pre", { dir: "ltr", tabindex: 0 })];
  const summary = html("summary", {}, t("record"), " · ", html("time", {}, moment(exchange.asked_at)));
  const record = html("details", {}, summary, list, snapshot);
  const question = html("div", { class: "question" }, images.map(picture),
    text && html("p", { dir: "auto" }, text));
  const element = html("article", { id: `exchange-${exchange.id}` }, question, answer, notes, record);

  element.update = (reply) => {
    const { status, context, error } = (element.reply = reply);
    element.ariaBusy = status === "streaming";
    answer.replaceChildren(build(reply.answer));
    notes.replaceChildren(html("div", {},
      context?.unavailable && html("p", { class: "notice", title: context.unavailable }, t("noLiveData")),
      !["complete", "streaming"].includes(status) && html("p", { class: "notice" },
        html("span", {}, t(status), " ", error && html("bdi", {}, error)),
        html("button", { class: "retry", click: retry }, t("retry")))));
    record.hidden = !context;
    if (!context) return;
    list.replaceChildren(...facts(reply));
    if (!snapshot.firstChild) snapshot.append(...context.markdown.split(/(?<=\n)/).map(contextLine));
  };
  element.update(exchange);
  return element;
}
