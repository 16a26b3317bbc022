// What a drawing is drawn on. One unit is one pixel, so text is the same size at any width.

import { amount, decimalMark, digits } from "./digits.js";
import { svg } from "./dom.js";
import { markAttributes } from "./figures.js";
import { direction, figures, keepFigures } from "./reading.js";

export const LINE = 16;
export const ROW = 20;
export const MARGIN = 10;
export const GAP = 8;
export const LEAST_PLOT = 56;

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const [words, letters] = ["word", "grapheme"].map((granularity) => new Intl.Segmenter([], { granularity }));

export function widest(texts, weight = 400) {
  ruler.font = `${weight} ${FONT}`;
  return Math.ceil(Math.max(0, ...texts.map((text) => ruler.measureText(text).width)));
}

// The pieces between which a line may break: words with their punctuation, and whole figures.
function pieces(text) {
  const spans = [...text.matchAll(figures)].map(({ 0: found, index }) => [index, index + found.length]);
  const starts = [...words.segment(text)].filter(({ index, segment, isWordLike }) =>
    !spans.some(([start, end]) => start < index && index < end)
    && !/[\p{Ps}\p{Pi}&]/u.test(text[index - 1] ?? "")
    && (isWordLike || text[index - 1] === " " || /\p{Ps}/u.test(segment) || spans.some(([start]) => start === index)));
  return [...new Set([0, ...starts.map(({ index }) => index)])].map((at, index, all) => text.slice(at, all[index + 1]));
}

// Lines of at most `room` pixels. A word is broken only if it is wider than `limit`, a figure never.
export function wrap(label, room, limit = room) {
  const text = label.trim().replace(/[ \t\r\n]+/g, " ");
  if (widest([text]) <= room) return text ? [text] : [];
  const parts = pieces(text).flatMap((piece) =>
    widest([piece.trimEnd()]) <= limit ? piece
      : piece.split(new RegExp(`(${figures.source})`, "u")).flatMap((part, index) =>
        index % 2 && part.length <= 20 ? part : [...letters.segment(part)].map(({ segment }) => segment)));
  const lines = [""];
  for (const part of parts) {
    if (lines.at(-1) && widest([(lines.at(-1) + part).trimEnd()]) > room) lines.push(part);
    else lines[lines.length - 1] += part;
  }
  return lines;
}

// Every x is measured from the side where reading starts, so a right-to-left sheet is a mirror image.
export class Sheet {
  // `places` are the decimals of a price, unless its row has `places` for that field, as the model's do.
  constructor(width, dir, language, places = 0) {
    Object.assign(this, { width, dir, language, places });
  }

  price(row, field = "price") {
    return digits(this.language, row[field], row.places?.[field] ?? this.places);
  }

  amount(row, field) {
    return amount(this.language, row[field], row.places?.[field]);
  }

  // Call before drawing. A sheet that is wider than its frame shrinks: a figure cut off is a wrong one.
  atLeast(width) {
    return (this.width = Math.max(this.width, width));
  }

  x(x) {
    return this.dir === "rtl" ? this.width - x : x;
  }

  // For what runs from left to right in every language: time, and the number line.
  leftToRight(from, to) {
    return this.dir === "rtl" ? [to, from] : [from, to];
  }

  // One line, or several from `wrap`, the first of them at `y`. `anchor` is "start" or "middle".
  text(x, y, anchor, lines, kind) {
    lines = [lines].flat();
    const own = direction(lines.join(""), this.dir);
    // Placed by its middle: Chromium takes "start" from a line's first figure, not from the line.
    const middle = (line) => this.x(x + (anchor === "start" ? widest([line.trimEnd()]) / 2 : 0));
    return svg("g", { class: kind, direction: own, "text-anchor": "middle" }, lines.map((line, index) =>
      keepFigures(svg("text", { x: middle(line), y: y + index * LINE }, line))));
  }

  // `found` is the figure check's verdict on what is written, if it has one.
  marked(written, found) {
    return found ? svg("g", markAttributes(found), written) : written;
  }

  // Digits line up on their right in every language.
  number(x, width, y, digits, kind) {
    const right = Math.max(this.x(x), this.x(x + width));
    return svg("text", { x: right, y, "text-anchor": "end", class: kind }, digits);
  }

  // For prices that line up on their decimal marks, however many places each has.
  column(prices, weight, least = 0) {
    const mark = decimalMark(this.language);
    const fraction = (price) => (price.includes(mark) ? widest([price.slice(price.indexOf(mark))]) : 0);
    const longest = Math.max(...prices.map(fraction));
    const width = Math.max(least, ...prices.map((price) => widest([price], weight) + longest - fraction(price)));
    const write = (x, y, price, kind) => {
      const short = longest - fraction(price);
      return this.number(this.dir === "rtl" ? x + short : x, width - short, y, price, kind);
    };
    return { width, write };
  }

  box(from, to, y, height, kind, opacity) {
    const [x, width] = [Math.min(this.x(from), this.x(to)), Math.abs(to - from)];
    return svg("rect", { x, y, width, height, class: kind, "fill-opacity": opacity, rx: 1 });
  }

  line(points, kind) {
    return svg("path", { d: `M${points.map(([x, y]) => `${this.x(x)} ${y}`).join("L")}`, class: kind });
  }

  dot(x, y) {
    return svg("circle", { cx: this.x(x), cy: y, r: 3 });
  }
}
