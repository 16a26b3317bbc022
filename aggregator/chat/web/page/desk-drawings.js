// The desk view's drawings. Each outlives the updates around it, and is painted only when it changes.

import { scale } from "./axis.js";
import { drawCandles } from "./candles.js";
import { gain, timeOf, tradeQuestion } from "./desk-words.js";
import { $, html, svg } from "./dom.js";
import { frame } from "./frame.js";
import { language, t } from "./language.js";
import { GAP, LINE, MARGIN, widest } from "./sheet.js";

const NARROW = 520;
const wanted = new Map();

// A place for a drawing. `paint(sheet, data)` reads nothing else that changes.
export function drawing(key, label, places, paint, data) {
  wanted.set(key, { label, places, paint, data });
  return html("div", { "data-key": key, "data-own": "" });
}

export function paintDrawings() {
  for (const place of $("desk").querySelectorAll("[data-own]")) {
    const { label, places, paint, data } = wanted.get(place.dataset.key);
    const settings = { dir: document.dir, language, places, label };
    if (place.settings !== (place.settings = JSON.stringify(settings))) place.replaceChildren(frame(settings));
    const element = place.firstChild;
    if (element.matches(":active")) continue; // a click needs its target to last
    if (element.data !== (element.data = JSON.stringify(data))) element.show((sheet) => paint(sheet, data));
    element.fit(place.clientWidth);
  }
}

// An arrow points the way of each fill: up for a buy. A practice account's are hollow.
function tradeMarks(sheet, trade, x, y) {
  const ends = [[trade.from, trade.entry, Math.sign(trade.quantity)], [trade.to, trade.exit, -Math.sign(trade.quantity)]]
    .filter(([index, price]) => index !== null && price !== null)
    .map(([index, price, way]) => [x(index), y(price), way]);
  const title = [trade.account, trade.simulated && t("simulatedShort"), trade.symbol, timeOf(trade.closed_at), gain(trade.pnl)];
  return svg("g", { class: `trade${trade.simulated ? " practice" : ""}`, "data-ask": tradeQuestion(trade) },
    svg("title", {}, title.filter(Boolean).join(" · ")),
    ends.length === 2 && sheet.line(ends, trade.pnl < 0 ? "lost" : "won"),
    ends.map(([at, top, way]) => sheet.line([[at, top], [at - 5, top + way * 9], [at + 5, top + way * 9], [at, top]], "fill")));
}

// A level's `whose` is left out where there is little room.
export function paintCandles(sheet, { plot, levels, trades, tall }) {
  const isNarrow = sheet.width < NARROW;
  const candles = plot.candles.map(([label, open, high, low, close]) => ({ label, open, high, low, close }));
  const named = levels.map((level) => ({ ...level, label: isNarrow || !level.whose ? level.label : `${level.label} · ${level.whose}` }));
  const drawn = drawCandles(sheet, { candles, levels: named, tall, room: Math.max(186, sheet.width * 0.36) });
  return { ...drawn, parts: [drawn.parts, trades.map((trade) => tradeMarks(sheet, trade, drawn.x, drawn.y))] };
}

// The sum of the closed trades, as a step at each close.
export function paintRunning(sheet, trades) {
  const [height, sums] = [120, trades.map(({ running }) => running)];
  const y = scale([0, ...sums], height - MARGIN, MARGIN);
  const shown = [];
  for (const value of [sums.at(-1), Math.max(...sums), Math.min(...sums), 0]) {
    if (shown.every((other) => Math.abs(y(other) - y(value)) >= LINE - 2)) shown.push(value);
  }
  const labelWidth = widest(shown.map(gain));
  const plot = sheet.width - labelWidth - GAP;
  const times = [trades[0].opened_at ?? trades[0].closed_at, ...trades.map(({ closed_at }) => closed_at)].map(Date.parse);
  const x = scale(times, ...sheet.leftToRight(4, plot - 4));
  const steps = sums.flatMap((sum, index) => [sums[index - 1] ?? 0, sum].map((value) => [x(times[index + 1]), y(value)]));
  const timeAt = (time) => sheet.text(Math.max(18, Math.min(x(time), plot - 18)), height + 6, "middle", timeOf(time), "muted");
  return {
    height: height + LINE,
    parts: [
      sheet.line([[0, y(0)], [plot, y(0)]], "zero"),
      sheet.line([[x(times[0]), y(0)], ...steps], "running"),
      sums.map((sum, index) => svg("g", { class: trades[index].pnl < 0 ? "down" : "up" }, sheet.dot(x(times[index + 1]), y(sum)))),
      shown.map((value, index) => sheet.number(plot + GAP, labelWidth, y(value), gain(value), index ? "muted" : null)),
      [...new Set([Math.min(...times), Math.max(...times)])].map(timeAt),
    ],
    stops: sums.map((sum, index) => ({
      box: [x(times[index + 1]) - 3, x(times[index + 1]) + 3, 0, height],
      words: () => [timeOf(times[index + 1]), `${t("runningPnl")} ${gain(sum)}`],
    })),
  };
}
