// The element that holds a drawing. It draws again for each width, and keeps its focus meanwhile.
//
//   const chart = frame({ dir: "ltr", language: "en", label: "ES" });
//   chart.show((sheet) => drawCandles(sheet, { candles, levels }));
//   chart.fit(width);

import { html, svg } from "./dom.js";
import { t } from "./language.js";
import { keepFigures } from "./reading.js";
import { Sheet } from "./sheet.js";

const STEPS = {
  ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity,
};

// `paint` gives { height, parts, stops }. A stop is a candle or a row, which the pointer and the arrow
// keys can read: its `box` is as for `Sheet.box`, and `words()` gives its figures.
export function frame({ dir, language, places, label }) {
  const [picture, readout] = [html("div"), html("output", { dir })];
  const element = html("div", { class: "drawing", role: "group", "aria-label": label || null }, picture, readout);
  let [paint, width, sheet, cursor] = [];
  let [stops, chosen] = [[], null];

  function choose(index) {
    chosen = index === null || !stops.length ? null : Math.max(0, Math.min(index, stops.length - 1));
    cursor?.remove();
    readout.replaceChildren();
    if (chosen === null) return;
    const { box, words } = stops[chosen];
    picture.firstChild.prepend((cursor = sheet.box(...box, "cursor")));
    readout.append(...words().filter(Boolean).flatMap((part) => [keepFigures(html("bdi", {}, part)), " "]));
    readout.style.top = `${((box[2] + box[3]) * width) / sheet.width + 4}px`;
  }

  function repaint() {
    if (!paint || !width) return;
    sheet = new Sheet(width, dir, language, places);
    const { height: exact, parts, stops: own = [] } = paint(sheet);
    const height = Math.ceil(exact); // or the browser would scale the text by a hair
    picture.replaceChildren(svg("svg", { width: sheet.width, height, viewBox: `0 0 ${sheet.width} ${height}` }, parts));
    if ((stops = own).length) Object.assign(element, { tabIndex: 0, ariaDescription: t("arrowKeys") });
    choose(chosen);
  }

  function point({ clientX, clientY, target }) {
    if (target.closest(".mark")) return choose(null); // which has a tooltip of its own
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(picture.firstChild.getScreenCTM().inverse());
    const distances = stops.map(({ box: [from, to, top, height] }) =>
      Math.hypot(sheet.x((from + to) / 2) - x, top + height / 2 - y));
    const nearest = distances.indexOf(Math.min(...distances));
    if (nearest !== chosen) choose(nearest);
  }

  picture.addEventListener("pointermove", point);
  picture.addEventListener("pointerleave", () => element.matches(":focus-visible") || choose(null));
  element.addEventListener("focus", () => choose(chosen ?? 0));
  element.addEventListener("blur", () => choose(null));
  element.addEventListener("keydown", (event) => {
    if (event.target !== element || !(event.key in STEPS) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose((chosen ?? 0) + STEPS[event.key]);
    readout.scrollIntoView({ block: "nearest" });
  });

  element.show = (next) => {
    paint = next;
    repaint();
  };
  element.fit = (room) => {
    if (room <= 0 || room === width) return;
    width = room;
    repaint();
  };
  return element;
}
