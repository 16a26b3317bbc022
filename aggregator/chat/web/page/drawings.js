// senz-viz drawings as SVG, laid out for the width that they have. The server has checked their shape.

import { byPrice, scale } from "./axis.js";
import { drawCandles } from "./candles.js";
import { $, svg } from "./dom.js";
import { frame } from "./frame.js";
import { t } from "./language.js";
import { LEAST_NAME, legend } from "./legend.js";
import { drawPlot } from "./plots.js";
import { drawProfile } from "./profile.js";
import { GAP, LEAST_PLOT, LINE, MARGIN, ROW, widest, wrap } from "./sheet.js";

const FRAME = 26; // a figure's padding and border

const side = (value) => (value < 0 ? "down" : "up");

function levels(sheet, { levels }) {
  const names = legend(sheet, levels, sheet.width * 0.8);
  sheet.atLeast(names.width + LEAST_PLOT);
  const height = Math.max(names.height + MARGIN, Math.min(levels.length * 34, 420));
  const y = scale(levels.map((level) => level.price), height - MARGIN, MARGIN);
  return { height, parts: names.draw(y, 0, height) };
}

function bars(sheet, { bars }) {
  const valueWidth = widest(bars.map((bar) => sheet.amount(bar, "value")));
  const room = Math.max(LEAST_NAME, (sheet.width - valueWidth) * 0.5);
  const labels = bars.map((bar) => wrap(bar.label, room));
  const valueAt = widest(labels.flat()) + 2 * GAP;
  const start = valueAt + valueWidth + 2 * GAP;
  const ends = sheet.leftToRight(start, sheet.atLeast(start + LEAST_PLOT) - 1);
  const x = scale([0, ...bars.map((bar) => bar.value)], ...ends);
  let height = 0;
  const drawn = bars.map((bar, index) => {
    const at = height + ROW / 2 + 1;
    height += Math.max(1, labels[index].length) * LINE + GAP;
    return svg("g", {},
      sheet.text(0, at, "start", labels[index]),
      sheet.marked(sheet.number(valueAt, valueWidth, at, sheet.amount(bar, "value")), bar.found.value),
      sheet.box(x(0), x(bar.value), at - 7, 14, side(bar.value)));
  });
  return { height, parts: [sheet.line([[x(0), 0], [x(0), height]], "tick"), drawn] };
}

function profile(sheet, { rows, levels }) {
  const asValue = ({ price, volume }) => ({ price, value: volume });
  const valued = rows.map((row) => ({ ...asValue(row), places: asValue(row.places), found: asValue(row.found) }));
  return drawProfile(sheet, { rows: valued, levels, heads: [t("price"), t("volume")] });
}

function footprint(sheet, { rows }) {
  const most = Math.max(...rows.flatMap((row) => [row.bid, row.ask])) || 1;
  const delta = ({ bid, ask, places }) =>
    (ask > bid ? "+" : "") + sheet.amount({ delta: +(ask - bid).toFixed(Math.max(places.bid, places.ask)) }, "delta");
  const sides = (row) => [sheet.amount(row, "bid"), sheet.amount(row, "ask")];
  const prices = sheet.column(rows.map((row) => sheet.price(row)), 400, widest([t("price")]));
  const deltaWidth = widest(["Δ", ...rows.map(delta)]);
  const least = widest([t("atBid"), t("atAsk"), ...rows.flatMap(sides)]) + GAP;
  const outer = prices.width + deltaWidth + 2 * GAP;
  const cell = Math.min(160, (sheet.atLeast(outer + 2 * least) - outer) / 2);
  const [bidAt, askAt] = sheet.leftToRight(prices.width + GAP, prices.width + GAP + cell);
  const columns = (at, [bid, ask, difference], found, kind, deltaKind = kind) => [
    sheet.marked(sheet.text(bidAt + cell / 2, at, "middle", bid, kind), found.bid),
    sheet.marked(sheet.text(askAt + cell / 2, at, "middle", ask, kind), found.ask),
    sheet.number(prices.width + 2 * (GAP + cell), deltaWidth, at, difference, deltaKind),
  ];
  const drawn = byPrice(rows).map((row, index) => {
    const [top, { bid, ask }] = [(index + 1) * ROW, row];
    return svg("g", {},
      sheet.box(bidAt + 1, bidAt + cell - 1, top + 1, ROW - 2, "down", 0.08 + (0.5 * bid) / most),
      sheet.box(askAt + 1, askAt + cell - 1, top + 1, ROW - 2, "up", 0.08 + (0.5 * ask) / most),
      sheet.marked(prices.write(0, top + ROW / 2, sheet.price(row)), row.found.price),
      columns(top + ROW / 2, [...sides(row), delta(row)], row.found, null, side(ask - bid)));
  });
  const heads = [
    sheet.number(0, prices.width, ROW / 2, t("price"), "muted"),
    columns(ROW / 2, [t("atBid"), t("atAsk"), "Δ"], {}, "muted"),
  ];
  return { height: (rows.length + 1) * ROW, parts: [heads, drawn] };
}

// Each row gets the verdicts on its fields, as `found`.
function withMarks(drawing, marks) {
  const marked = Object.fromEntries(Object.entries(drawing).map(([name, rows]) =>
    [name, Array.isArray(rows) ? rows.map((row) => ({ ...row, found: {} })) : rows]));
  for (const found of marks) {
    const [rows, index, field] = found.path;
    if (field) marked[rows][index].found[field] = found;
  }
  return marked;
}

export function draw({ drawing: given, marks, plot }, dir, language) {
  const drawing = withMarks(given, marks);
  const element = frame({ dir, language, places: plot?.places, label: drawing.title || plot?.symbol });
  const paint = { levels, candles: drawCandles, bars, profile, footprint }[drawing.type];
  element.show((sheet) => (plot ? drawPlot(sheet, plot, drawing.levels) : paint(sheet, drawing)));
  element.fit($("exchanges").clientWidth - FRAME); // at once, or the thread would jump at each update
  return element;
}

export function fitDrawings() {
  const frames = [...document.querySelectorAll(".drawing, .answer table")];
  const widths = frames.map((frame) => frame.clientWidth);
  frames.forEach((frame, index) => frame.fit(widths[index]));
}

new ResizeObserver(() => requestAnimationFrame(fitDrawings)).observe($("exchanges"));
