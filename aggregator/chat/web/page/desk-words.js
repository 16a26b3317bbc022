// The desk view's figures and times. None is shown without what it is worth.

import { digits } from "./digits.js";
import { html } from "./dom.js";
import { language, t } from "./language.js";

// `now` is on the aggregator's clock, and runs on while the server is lost.
export const clock = { zone: "UTC", now: 0, isLost: false };

const formats = new Map();

function written(at, options, locale = language) {
  const all = { timeZone: clock.zone, hourCycle: "h23", numberingSystem: "latn", ...options };
  const key = JSON.stringify([locale, all]);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(locale, all));
  return formats.get(key).format(new Date(at));
}

const dayOf = (at) => written(at, { dateStyle: "short" }, "sv"); // as in 2024-01-08
export const timeOf = (at, more) => written(at, { hour: "2-digit", minute: "2-digit", ...more }, "en-US");
export const zoneAt = (at) => timeOf(at, { timeZoneName: "short" }).split(/\s/).at(-1);
export const fullTime = (at) => `${dayOf(at)} ${timeOf(at, { second: "2-digit", timeZoneName: "short" })}`;

export function when(at) {
  const time = timeOf(at, { timeZoneName: "short" });
  return dayOf(at) === dayOf(clock.now) ? time : `${dayOf(at)} ${time}`;
}

const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];

// In its largest unit, or its two largest.
export function span(ms, units = 1) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const first = UNITS.findIndex(([unit, length]) => seconds >= length || unit === "second");
  return UNITS.slice(first, first + (first < 2 ? units : 1)).map(([unit, length], index) => {
    const key = `${language} ${unit}`;
    if (!formats.has(key)) formats.set(key, new Intl.NumberFormat(language, { style: "unit", unit, numberingSystem: "latn" }));
    return formats.get(key).format(Math.floor((index ? seconds % UNITS[first][1] : seconds) / length));
  }).join(" ");
}

export const money = (value) => digits(language, +value.toFixed(2), 2).replace("-", "−");
export const gain = (value) => (value >= 0.005 ? "+" : "") + money(value);
export const price = (value) => digits(language, +value.toPrecision(10), 2);
export const size = (value) => digits(language, Math.abs(value));
export const side = (quantity) => t(quantity > 0 ? "long" : "short");

export const ltr = (text, kind) => html("bdi", { dir: "ltr", class: kind }, text);
export const number = (text, kind = "") => ltr(text, `number ${kind}`);
export const signed = (value) => number(gain(value), value < 0 ? "loss" : value > 0 ? "win" : "");
export const unknown = () => html("span", { class: "unknown" }, t("unknown"));
export const tag = (text, kind = "") => html("span", { class: `tag ${kind}` }, text);
export const dotted = (...parts) => parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]);
export const isDoubted = (basis) => Boolean(basis) && basis.condition !== "fresh";

// `within` is the basis that its part shows. A figure that is worth less says so itself.
export function figure(it, write, within) {
  if (!it) return unknown();
  const isWorse = isDoubted(it) && it.condition !== within?.condition;
  return html("span", { class: isWorse ? "doubtful" : null, title: fullTime(it.as_of) },
    it.is_approximate && "≈ ", write(it.value),
    isWorse && [" ", tag(`${t(it.condition)} ${when(it.as_of)}`, "warn")],
    it.simulated && !within?.simulated && [" ", tag(t("simulatedShort"), "warn")]);
}

// A part's age and condition.
export function stamp({ basis, reason, is_shared }, { isPast = false, saysSimulated = true } = {}) {
  if (!basis) return null;
  const condition = clock.isLost ? "notLive" : basis.condition;
  const age = span(clock.now - new Date(basis.as_of));
  return html("small", { class: `stamp ${condition}`, title: [fullTime(basis.as_of), reason].filter(Boolean).join("\n") },
    saysSimulated && basis.simulated && tag(t("simulatedShort"), "warn"),
    is_shared && tag(t("shared")),
    isPast && condition === "fresh" ? ltr(when(basis.as_of)) : [html("b", {}, t(condition)), html("bdi", {}, age)]);
}

export const heading = (title, ...more) => html("div", { class: "heading", "data-key": "heading" }, html("h2", {}, title), more);
export const remark = (text, kind = "") => text && html("p", { class: `remark ${kind}` }, html("bdi", {}, text));

export const failing = (blanks) => blanks.map(({ name, reason }) =>
  html("p", { class: "remark bad" }, dotted(name && html("bdi", {}, name), t("failing"), html("bdi", {}, reason))));

// What a source or a lookup says of its own figures.
export function notes(...all) {
  const texts = all.flat().filter(Boolean);
  return texts.length > 0 && html("details", { class: "source-notes" },
    html("summary", {}, t("notes")), texts.map((text) => remark(text)));
}

// A question goes to the model as it is typed, so it has no marks of direction.
export const question = (key, values) => t(key, values).replace(/[\u2068\u2069]/g, "");
export const askButton = (about) => html("button", { class: "ask", "aria-label": `${t("askAbout")}: ${about}` }, t("askAbout"));

export const tradeQuestion = (trade) => question("askTrade", {
  account: trade.account,
  trade: `${side(trade.quantity)} ${size(trade.quantity)} ${trade.symbol}`,
  time: [trade.opened_at, trade.closed_at].filter(Boolean).map(fullTime).join(" – "),
});
