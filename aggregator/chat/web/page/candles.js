// Candles, with levels.

import { priceAxis } from "./axis.js";
import { svg } from "./dom.js";
import { LEAST_NAME, legend } from "./legend.js";
import { LEAST_PLOT, LINE, MARGIN, widest, wrap } from "./sheet.js";

const HEIGHT = 200; // from the lowest low to the highest high
const FAR_GAP = 36; // to a level beyond a break
const FEW_CANDLES = 8;
const PRICES = ["open", "high", "low", "close"];

// The lowest and the highest price, as levels with no name.
function extremes(candles) {
  const all = candles.flatMap((bar) => ["low", "high"].map((field) => ({
    price: bar[field], label: "", kind: "axis", places: { price: bar.places?.[field] }, found: { price: bar.found?.[field] },
  })));
  const prices = all.map(({ price }) => price);
  return [Math.min(...prices), Math.max(...prices)].map((price) => all[prices.indexOf(price)]);
}

// A few candles are all named, in as many tiers as it takes. Of many, those that fit one tier are.
function timeAxis(sheet, labels, x, top) {
  const [tiers, tierHeight] = [[], Math.max(...labels.map((lines) => lines.length)) * LINE + 4];
  const parts = labels.map((lines, index) => {
    const reach = widest(lines) / 2;
    const at = Math.max(reach, Math.min(x(index), sheet.width - reach));
    const free = tiers.findIndex((last) => Math.abs(at - last.at) >= last.reach + reach + 12);
    const tier = free < 0 ? tiers.length : free;
    if (!reach || (tier > 0 && labels.length > FEW_CANDLES)) return null;
    tiers[tier] = { at, reach };
    return [
      sheet.line([[x(index), top - 2], [x(index), top + 3]], "tick"),
      sheet.text(at, top + 13 + tier * tierHeight, "middle", lines, "muted"),
    ];
  });
  return { parts, bottom: top + tiers.length * tierHeight + 2 };
}

// `candles` are of { open, high, low, close, label }, the oldest first. Beside what a frame needs,
// it gives `x` of a candle's index and `y` of a price, with which to draw more on the same sheet.
export function drawCandles(sheet, { candles, levels = [], tall = HEIGHT, room = sheet.width * 0.36 }) {
  const [low, high] = extremes(candles);
  const ends = [...new Set([low, high])].filter((end) => !levels.some((level) => level.price === end.price));
  const names = legend(sheet, [...levels, ...ends], room);
  const plot = sheet.atLeast(names.width + 2 * LEAST_PLOT) - names.width;

  const outside = levels.map(({ price }) => price).filter((price) => price < low.price || price > high.price);
  const longest = Math.max(FAR_GAP, tall / Math.max(2, outside.length));
  const gap = (pixels, upper, lower) =>
    pixels <= longest || (upper === high.price && lower === low.price) ? pixels : FAR_GAP;
  const { y, bottom, breaks } = priceAxis([low.price, high.price, ...outside], tall / (high.price - low.price), gap,
    MARGIN, Math.max(tall, names.height - MARGIN));
  const height = bottom + MARGIN;

  const labels = candles.map(({ label }) => wrap(label, Math.max(plot / candles.length - 12, 72), LEAST_NAME));
  const inset = Math.max(0, (widest(labels.flat()) - plot / candles.length) / 2); // for the outermost label
  const [left, right] = sheet.leftToRight(Math.min(inset, plot / 3), plot);
  const step = (right - left) / candles.length;
  const x = (index) => left + step * (index + 0.5);
  const half = Math.max(0.5, Math.min(Math.abs(step) * 0.32, 12)); // with no room for a body, a candle is a line
  const wick = Math.min(half, 0.6);
  const bodies = candles.map(({ open, high, low, close }, index) => {
    const [at, kind] = [x(index), close < open ? "down" : "up"];
    return svg("g", { class: "candle" },
      sheet.box(at - wick, at + wick, y(high), Math.max(0, y(low) - y(high)), kind),
      sheet.box(at - half, at + half, y(Math.max(open, close)), Math.max(1, Math.abs(y(open) - y(close))), kind));
  });
  const times = timeAxis(sheet, labels, x, height);
  const stops = candles.map((bar, index) => ({
    box: [x(index) - half - 1, x(index) + half + 1, 0, height],
    words: () => [bar.label, ...PRICES.map((field) => `${field[0].toUpperCase()} ${sheet.price(bar, field)}`)],
  }));
  const parts = [breaks(sheet, 0, plot), names.draw(y, 0, height), bodies, times.parts];
  return { height: times.bottom, parts, stops, x, y };
}
