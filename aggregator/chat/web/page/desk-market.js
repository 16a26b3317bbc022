// The session's chart, gamma by strike, and the next events.

import { drawing, paintCandles } from "./desk-drawings.js";
import {
  clock, dotted, failing, figure, heading, isDoubted, ltr, notes, number, price, remark, span, stamp, tag, when,
} from "./desk-words.js";
import { html } from "./dom.js";
import { t } from "./language.js";
import { drawPlot } from "./plots.js";

// Levels keep the names that traders use in every language.
const LEVELS = {
  vwap: ["VWAP", "vwap"], vah: ["VAH", "other"], poc: ["POC", "other"], val: ["VAL", "other"],
  zero_gamma: ["Zero gamma", "gamma"], call_wall: ["Call wall", "gamma"], put_wall: ["Put wall", "gamma"],
};
const ORDERS = { long: ["long", "entry"], short: ["short", "entry"], stop: ["stopOrder", "resistance"], target: ["target", "support"] };

const doubts = (it, within) => [
  isDoubted(it) && it.condition !== within.condition && t(it.condition),
  it.simulated && !within.simulated && t("simulatedShort"),
  it.has_ended && t("ended"),
].filter(Boolean).map((word) => ` (${word})`).join("");

function level(it, within) {
  const [name, kind] = LEVELS[it.name] ?? [t("last"), "price"];
  return { price: it.value, kind, label: `${it.is_approximate ? "≈ " : ""}${name}${doubts(it, within)}` };
}

// Copied accounts share a line.
const orderLevels = (orders, within) =>
  [...Map.groupBy(orders, (it) => `${it.name} ${it.value}${doubts(it, within)}`).values()].map(([it, ...others]) => ({
    price: +it.value.toPrecision(10),
    kind: `order ${ORDERS[it.name][1]}`,
    label: t(ORDERS[it.name][0]) + doubts(it, within),
    whose: it.account + (others.length ? ", …" : ""),
  }));

export const choices = (name, chosen, all) => all.length > 1 && html("span", { class: "choices", "data-key": name },
  all.map(([value, ...label]) =>
    html("button", { "data-key": value, "data-choice": name, value, "aria-pressed": value === chosen }, label)));

// Candles with what they are of, or why there are none.
export function candles(key, { plot, trades, error, is_loading }, levels, tall) {
  if (!plot) return remark(is_loading ? t("loading") : [t("noCandles"), error].filter(Boolean).join(" "));
  const { symbol, places, timeframe, range, missing, caveats } = plot;
  return [
    drawing(key, symbol, places, paintCandles, { plot: { candles: plot.candles }, levels, trades, tall: Math.min(tall, 20 * plot.candles.length) }),
    html("p", { class: "remark", "data-key": `${key} range` }, dotted(
      ltr(symbol), ltr(timeframe), ltr(range),
      plot.simulated && tag(t("simulatedShort"), "warn"),
      caveats.includes("ended") && tag(t("plot ended"), "warn"),
      missing.length > 0 && html("span", { class: "doubtful" }, t("dataMissing", { time: missing.join("; ") })))),
  ];
}

const body = (basis, ...children) => html("div", { class: isDoubted(basis) ? "doubted" : null }, children);

// Without a drawing, its levels are still known.
const levelList = (levels) => html("p", { class: "levels" }, levels.toSorted((one, other) => other.price - one.price).map((it) =>
  html("span", { class: "pair" }, html("small", {}, dotted(ltr(it.label), it.whose && ltr(it.whose))), " ", number(price(it.price)))));

export function sessionPart({ chart, charts, failing_charts }, choice) {
  if (!chart) return [heading(t("module Chart")), failing_charts.length ? failing(failing_charts) : remark(t("noData"))];
  const levels = [...chart.levels.map((it) => level(it, chart.basis)), ...orderLevels(chart.orders, chart.basis)];
  const hasNamesake = ({ symbol }) => charts.filter((it) => it.symbol === symbol).length > 1;
  return [
    heading([ltr(chart.symbol), " ", figure(chart.levels.find(({ name }) => name === "last_price"), (it) => number(price(it)), chart.basis)],
      choices("chart", chart.topic, charts.map((it) => [it.topic, ltr(hasNamesake(it) ? it.topic : it.symbol)])),
      choices("recent", choice.recent ?? "", [["", t("wholeSession")], ["true", t("lastHour")]]),
      stamp(chart)),
    failing(failing_charts),
    remark(chart.reason, "bad"),
    body(chart.basis, candles("session", chart, levels, 280), !chart.plot && levelList(levels)),
    notes(chart.plot?.notes ?? chart.note),
  ];
}

const paintGamma = (sheet, { plot, levels }) => drawPlot(sheet, plot, levels);

export function gammaPart({ gamma, failing_gamma }) {
  if (!gamma) return [heading(t("gammaByStrike")), failing_gamma.length ? failing(failing_gamma) : remark(t("noData"))];
  const { plot, basis, symbol } = gamma;
  const levels = gamma.levels.map((it) => level(it, basis));
  return [
    heading([t("gammaByStrike"), " · ", ltr(symbol)], stamp(gamma)),
    failing(failing_gamma),
    remark(gamma.reason, "bad"),
    body(basis, plot
      ? [drawing("gamma", symbol, 0, paintGamma, { plot, levels }),
        remark([`${t("allExpiries")}.`, ...plot.caveats.map((it) => t(`plot ${it}`))].join(" "))]
      : [remark(t(gamma.is_loading ? "loading" : "noStrikes")), levelList(levels)]),
    notes(plot?.notes ?? gamma.note),
  ];
}

export function eventsPart({ sources, listed, failing: blanks }) {
  const event = (it) =>
    html("li", { class: isDoubted(it) ? "doubted" : null, "data-key": `${it.title} ${it.at}` },
      html("div", { class: "line" },
        html("span", {}, html("bdi", {}, [it.currency, it.title].filter(Boolean).join(" ")), " ",
          it.impact && tag(t(`impact ${it.impact}`), it.impact === "high" ? "bad" : "")),
        it.at && Date.parse(it.at) > clock.now && html("small", {}, t("dueIn", { time: span(Date.parse(it.at) - clock.now, 2) }))),
      html("small", {}, dotted(
        ltr(it.day ?? when(it.at)),
        it.forecast && [`${t("forecast")} `, ltr(it.forecast)],
        it.previous && [`${t("previous")} `, ltr(it.previous)])));
  return [
    heading(t("nextEvents"), sources.map((it) => stamp(it))),
    failing(blanks),
    sources.map(({ reason }) => remark(reason, "bad")),
    !listed.length && !blanks.length && remark(t(sources.length ? "noEvents" : "noData")),
    html("ul", {}, listed.map(event)),
    notes(sources.map(({ note }) => note)),
  ];
}
