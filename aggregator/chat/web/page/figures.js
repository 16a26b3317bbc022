// The marks that the figure check puts on an answer, and the tooltip that explains one.

import { digits } from "./digits.js";
import { $, html } from "./dom.js";
import { t } from "./language.js";
import { keepFigures } from "./reading.js";

const LISTED = 6; // of each verdict, under a drawing
const LOOKS = {
  confirmed: "matched",
  old: "matched old",
  unlabelled: "unlabelled",
  contradicted: "unmatched contradicted",
  absent: "unmatched",
};
const OPERATORS = { sum: " + ", difference: " − ", ratio: " ÷ ", product: " × " };
const DIRECTIONS = { above: "isAbove", below: "isBelow", long: "isLong", short: "isShort" };
const tip = $("source");
let explained = null; // the mark that the tooltip belongs to

// All that a mark knows is in its attributes, since `keepFigures` may replace it with a copy.
export const markAttributes = (found) => ({
  class: `mark ${LOOKS[found.verdict]}${found.simulated ? " made-up" : ""}`,
  tabindex: 0,
  "aria-describedby": "source",
  "data-found": JSON.stringify(found),
});

export const mark = (children, found) =>
  html("span", {
    ...markAttributes(found),
    // Markup may split a figure into several marks, and its "?" must not come between sign and digits.
    "data-digits": /\p{Nd}/u.test(children.join("")) ? "" : null,
  }, children);

// A candle's prices and a crowded profile's are not written out, so doubts are also listed below.
export function drawingNotes(drawing, marks, language) {
  const named = (found) => {
    const [rows, index, field] = found.path;
    const { label, places, [field]: value } = drawing[rows]?.[index] ?? {};
    if (typeof value !== "number") return mark([found.text], found); // it is part of a label
    return [label && [html("bdi", {}, label), " "], mark([digits(language, value, places[field])], found)];
  };
  return ["contradicted", "absent", "old"].map((verdict) => {
    const own = new Map(marks.filter((found) => found.verdict === verdict)
      .map((found) => [found.text + found.names, found]));
    const listed = [...own.values()].slice(0, LISTED)
      .map((found, index) => [index ? " · " : "", named(found)]);
    const more = own.size > LISTED ? ` … (${own.size})` : "";
    return own.size > 0 && keepFigures(html("small", { dir: document.dir }, t(verdict), ": ", listed, more));
  });
}

function explanation({ dataset }) {
  const { verdict, names, value, direction, operation, condition, past, simulated } = JSON.parse(dataset.found);
  const doubts = [
    past && t("pastFigure"),
    condition && condition !== "fresh" && t(condition),
    simulated && t("simulatedShort"),
  ].filter(Boolean);
  const fact = names.join(OPERATORS[operation]) + (value ? `: ${value}` : "");
  return [
    html("small", {}, t(operation ? "workedOut" : verdict === "contradicted" ? "rightValue" : verdict)),
    fact && keepFigures(html("code", { dir: "ltr" }, fact)),
    verdict === "contradicted" && direction ? html("small", {}, t(DIRECTIONS[direction])) : "",
    doubts.length ? html("small", { class: "doubtful" }, doubts.join(" · ")) : "",
  ];
}

// The tooltip follows its mark, and hides while that is out of sight.
function placeTooltip() {
  tip.hidden = !explained?.isConnected;
  if (tip.hidden) return;
  const { left, right, top, bottom } = explained.getBoundingClientRect();
  tip.hidden = [$("scroll"), explained.closest("table")].filter(Boolean).some((frame) => {
    const edge = frame.getBoundingClientRect();
    return bottom <= edge.top || top >= edge.bottom || right <= edge.left || left >= edge.right;
  });
  tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${bottom + tip.offsetHeight + 12 > innerHeight ? top - tip.offsetHeight - 6 : bottom + 6}px`;
}

export function explain(element) {
  explained = element;
  if (element) tip.replaceChildren(...explanation(element));
  placeTooltip();
}

for (const [enter, leave] of [["mouseover", "mouseout"], ["focusin", "focusout"]]) {
  $("exchanges").addEventListener(enter, ({ target }) => {
    if (target.closest(".mark")) explain(target.closest(".mark"));
  });
  $("exchanges").addEventListener(leave, ({ target }) => explained?.contains(target) && explain(null));
}
addEventListener("scroll", placeTooltip, { capture: true });
const moved = new ResizeObserver(placeTooltip);
for (const id of ["scroll", "exchanges"]) moved.observe($(id));
