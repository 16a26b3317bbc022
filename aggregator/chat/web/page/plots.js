// Drawings that name a lookup. The server has found its numbers, which were stored with the answer.

import { drawCandles } from "./candles.js";
import { html } from "./dom.js";
import { t } from "./language.js";
import { drawProfile } from "./profile.js";
import { keepFigures } from "./reading.js";

export function drawPlot(sheet, plot, levels) {
  if (plot.type === "candles") {
    const candles = plot.candles.map(([label, open, high, low, close]) => ({ label, open, high, low, close }));
    return drawCandles(sheet, { candles, levels });
  }
  const rows = plot.strikes.map(([price, value, inFuture]) =>
    ({ price, value, note: inFuture && `≈ ${plot.future} ${sheet.price({ price: inFuture, places: { price: 2 } })}` }));
  const spot = { price: plot.spot, label: `${plot.symbol} spot`, kind: "price", places: { price: 2 } };
  const all = levels.some(({ price }) => price === spot.price) ? levels : [...levels, spot];
  return drawProfile(sheet, { rows, levels: all, heads: [t("strike"), t("netGex")], signed: true });
}

const asWritten = (text) => html("bdi", { dir: "ltr" }, text);
const line = (kind, ...parts) =>
  keepFigures(html("small", { class: kind, dir: document.dir }, parts.filter(Boolean).map((part, index) => [index ? " · " : "", part])));

// A text that has a time in it, which reads from left to right in any language.
function around(key, time, values) {
  const [before, after] = t(key, { ...values, time: "\0" }).split(/\u2068?\0\u2069?/);
  return [before, asWritten(time), after];
}

// What the numbers are of, and what they were worth. It stands above them, whatever the title says.
export function plotSource(plot) {
  const range = plot.type === "candles"
    ? [asWritten(plot.timeframe), asWritten(plot.range)]
    : [plot.expiry ? around("oneExpiry", plot.expiry) : t("allExpiries")];
  return html("div", { class: "plot-source" },
    plot.simulated && line("simulated", t("simulated")),
    line(null, html("b", {}, asWritten(plot.symbol)), ...range),
    line(plot.condition === "fresh" ? null : "doubtful", around("dataOf", plot.as_of, { condition: t(plot.condition) })));
}

export const plotNotes = (plot) => [
  plot.missing?.length > 0 && line("doubtful", around("dataMissing", plot.missing.join("; "))),
  plot.caveats.map((caveat) => line(/ended|expired/.test(caveat) ? "doubtful" : null, t(`plot ${caveat}`))),
  plot.notes.map((note) => line(null, asWritten(note))),
];

export const unplotted = ({ problem, named, error }) =>
  html("figure", { dir: document.dir },
    html("figcaption", {}, t("malformed"), " ", t(`plot ${problem}`)),
    html("code", { dir: "ltr" }, named),
    error && line(null, asWritten(error)));
