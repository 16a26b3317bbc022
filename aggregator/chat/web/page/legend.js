// Levels: a line at each price, and a column of their prices and names at the sheet's end.

import { byPrice } from "./axis.js";
import { svg } from "./dom.js";
import { GAP, LINE, widest, wrap } from "./sheet.js";

const LEADER = 26; // from the end of a level's line to its price
export const LEAST_NAME = 96;

// `levels` are of { price, label, kind }. The column takes about `room` pixels.
export function legend(sheet, levels, room) {
  if (!levels.length) return { width: 0, height: 0, draw: () => [] };
  const prices = sheet.column(levels.map((level) => sheet.price(level)), 700);
  const beside = room - LEADER - prices.width - GAP;
  const stacked = beside < Math.min(LEAST_NAME, widest(levels.map((level) => level.label)));
  const [indent, nameRoom] = stacked ? [0, Math.max(room - LEADER, prices.width)] : [prices.width + GAP, beside];
  const entries = byPrice(levels).map((level) => {
    const lines = wrap(level.label, nameRoom, Math.max(nameRoom, LEAST_NAME));
    return { ...level, lines, height: Math.max(1, lines.length + stacked) * LINE + (stacked ? 10 : 6) };
  });
  const width = LEADER + Math.max(prices.width, indent + widest(entries.flatMap((entry) => entry.lines)));
  const height = entries.reduce((sum, entry) => sum + entry.height, 0);

  // Lines stay at their prices; their labels move apart until none overlap.
  function draw(y, start, bottom) {
    const end = sheet.width - width;
    let [free, needed] = [0, height];
    return entries.map((entry) => {
      const level = y(entry.price);
      const at = Math.min(Math.max(level, free), bottom - needed + LINE / 2 + 4);
      [free, needed] = [at + entry.height, needed - entry.height];
      // The line ends in a dot, or it would read as the price's minus sign.
      return svg("g", { class: `level ${entry.kind}` },
        sheet.line([[Math.min(start, end), level], [end, level], [end + LEADER - 10, at]]),
        sheet.dot(end + LEADER - 10, at),
        sheet.marked(prices.write(end + LEADER, at, sheet.price(entry), "at"), entry.found?.price),
        sheet.text(end + LEADER + indent, at + stacked * LINE, "start", entry.lines));
    });
  }
  return { width, height, draw };
}
