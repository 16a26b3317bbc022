// An amount at each price, such as volume or net gamma, with levels.

import { byPrice, priceAxis } from "./axis.js";
import { svg } from "./dom.js";
import { legend } from "./legend.js";
import { GAP, LEAST_PLOT, LINE, MARGIN, ROW, widest } from "./sheet.js";

const TALLEST = 480; // more rows than fit this are thinner
const LONGEST_GAP = 2; // in rows

// A ladder: every price has a whole row, and the usual step between two prices is one row.
function ladder(rows, levels, least) {
  const prices = [...new Set(rows.map((row) => row.price))];
  const steps = prices.slice(1).map((price, index) => prices[index] - price).sort((one, other) => one - other);
  const pitch = Math.max(2, Math.min(ROW, Math.floor(TALLEST / prices.length)));
  const outside = levels.map(({ price }) => price).filter((price) => price > prices[0] || price < prices.at(-1));
  const longest = LONGEST_GAP * Math.max(pitch, LINE);
  const gap = (pixels, upper, lower) =>
    Math.min(longest, upper <= prices[0] && lower >= prices.at(-1) ? Math.max(pitch, pixels) : pixels);
  const usual = steps[Math.floor((steps.length - 1) / 2)] ?? 0;
  return { pitch, ...priceAxis([...prices, ...outside], pitch / usual, gap, ROW + MARGIN, least) };
}

// Where rows are too close for all to be labelled, the largest come first.
function labelled(rows, y) {
  const chosen = [];
  for (const row of rows.toSorted((one, other) => Math.abs(other.value) - Math.abs(one.value))) {
    if (chosen.every((other) => Math.abs(y(other.price) - y(row.price)) >= LINE - 1)) chosen.push(row);
  }
  return byPrice(chosen);
}

// `rows` are of { price, value, note }, and `heads` name the first two. If `signed`, values lie on a
// number line. A value is written over its bar, so that a narrow panel has room for both.
export function drawProfile(sheet, { rows: given, levels = [], heads, signed = false }) {
  const rows = byPrice(given);
  const prices = sheet.column(rows.map((row) => sheet.price(row)), 400, widest([heads[0]]));
  const start = prices.width + GAP;
  const [below, above] = [rows.filter((row) => row.value < 0), rows.filter((row) => row.value >= 0)];
  const [belowWidth, aboveWidth] = [below, above].map((side) =>
    side.length && widest(side.map((row) => sheet.amount(row, "value"))) + GAP);
  const least = Math.max(LEAST_PLOT, belowWidth + aboveWidth + GAP, widest([heads[1]]) + GAP);
  const names = legend(sheet, levels, Math.min(sheet.width * 0.33, sheet.width - start - least));
  const end = sheet.atLeast(start + least + names.width) - names.width - 1;
  const { y, bottom, breaks, pitch } = ladder(rows, levels, Math.max(0, names.height - MARGIN));
  const height = bottom + MARGIN;

  const [from, to] = signed ? sheet.leftToRight(start, end) : [start, end];
  const [way, plot] = [Math.sign(to - from), end - start];
  const [lowest, highest] = [below, above].map((side) => Math.max(0, ...side.map((row) => Math.abs(row.value))));
  const belowRoom = Math.max(belowWidth, Math.min((plot * lowest) / (lowest + highest || 1), plot - aboveWidth));
  const zero = from + way * belowRoom;
  const perUnit = Math.min(lowest ? belowRoom / lowest : Infinity, highest ? (plot - belowRoom) / highest : Infinity);

  const thickness = pitch < LINE ? pitch : pitch - 3; // thin bars touch, or digits would lie on stripes
  const bars = rows.map(({ price, value }) => {
    const kind = signed ? (value < 0 ? "down" : "up") : "volume";
    const opacity = Math.abs(value) === Math.max(lowest, highest) ? 0.55 : 0.32;
    return sheet.box(zero, zero + way * (value && value * perUnit), y(price) - thickness / 2, thickness, kind, opacity);
  });
  const figures = labelled(rows, y).map((row) => {
    const [at, value] = [y(row.price), sheet.amount(row, "value")];
    const width = widest([value]);
    const valueAt = way * (row.value < 0 ? -1 : 1) > 0 ? zero + GAP / 2 : zero - GAP / 2 - width;
    return [
      sheet.marked(prices.write(0, at, sheet.price(row)), row.found?.price),
      sheet.marked(sheet.number(valueAt, width, at, value), row.found?.value),
    ];
  });
  const valuesEnd = zero + (way > 0 ? aboveWidth : belowWidth); // no level's line reaches a value
  const parts = [
    sheet.number(0, prices.width, ROW / 2, heads[0], "muted"),
    sheet.text(start + GAP / 2, ROW / 2, "start", heads[1], "muted"),
    sheet.line([[zero, ROW], [zero, height]], "tick"),
    breaks(sheet, 0, end),
    bars,
    figures,
    names.draw(y, valuesEnd + 2 * GAP, height),
  ];
  const stops = rows.map((row) => ({
    box: [0, end, y(row.price) - pitch / 2, pitch],
    words: () => [`${heads[0]} ${sheet.price(row)}`, row.note, `${heads[1]} ${sheet.amount(row, "value")}`],
  }));
  return { height, parts, stops, y };
}
