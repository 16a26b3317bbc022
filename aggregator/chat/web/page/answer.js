// An answer's tree, which the server made from its Markdown, as elements.

import { html } from "./dom.js";
import { draw } from "./drawings.js";
import { drawingNotes, mark } from "./figures.js";
import { t } from "./language.js";
import { plotNotes, plotSource, unplotted } from "./plots.js";
import { direction, hasArabic, keepFigures, readable } from "./reading.js";
import { fitting } from "./tables.js";

const INLINE = /^(strong|em|s|code|br)$/;
const PROSE = /^(p|h[1-6])$/;
const GROUPS = /^(div|ul|ol|hr|thead|tbody|tr)$/;

function textOf(node) {
  if (typeof node === "string") return node;
  if (node.tag === "drawing") {
    const { title, levels = [], bars = [], candles = [] } = node.data.drawing;
    return [title, ...[...levels, ...bars, ...candles].map((row) => row.label)].join("\n");
  }
  const inner = node.tag === "pre" ? "" : (node.children ?? []).map(textOf).join("");
  return /^(p|h\d|t[hd]|br)$/.test(node.tag) ? `${inner}\n` : inner;
}

// An answer runs the way of its paragraphs, since its tables and drawings may be all English names.
export function answerDirection(tree, language) {
  const all = textOf(tree);
  const prose = (tree.children ?? []).filter((node) => PROSE.test(node.tag)).map(textOf);
  const expected = language === "ar" ? "rtl" : "ltr";
  if (expected === "rtl" && hasArabic(all)) return "rtl";
  const samples = prose.length ? [prose[0], prose.join("")] : [all];
  return samples.some((text) => direction(text) === "rtl") ? "rtl" : direction(prose.join(""), expected);
}

// `around` is the direction of the block that holds the node. `language` is the answer's.
export function build(node, around, language) {
  if (typeof node === "string") return node;
  const { tag, data } = node;
  const children = (dir = around) => (node.children ?? []).map((child) => build(child, dir, language));
  // Rows keep the order of an Arabic answer, whatever language their names are in.
  const ofRows = () => (around === "rtl" ? around : direction(textOf(node)));
  if (tag === "figure") return mark(children(), data);
  if (tag === "pre") return keepFigures(html("pre", { dir: "ltr", tabindex: 0 }, children()));
  if (tag === "malformed") {
    return html("figure", {},
      html("figcaption", { dir: document.dir }, t("malformed"), " ", html("bdi", {}, data.reason)),
      html("pre", { dir: "ltr" }, data.text));
  }
  if (tag === "unplotted") return unplotted(data);
  if (tag === "drawing") {
    const [{ drawing, marks, plot }, dir] = [data, ofRows()];
    return html("figure", { dir },
      drawing.title && readable(html("figcaption", {}, drawing.title), dir),
      plot && plotSource(plot),
      draw(data, dir, language),
      plot && plotNotes(plot),
      drawingNotes(drawing, marks, language));
  }
  if (tag === "table") return fitting(html(tag, { dir: ofRows() }, children(ofRows())));
  if (tag === "th" || tag === "td") return readable(html(tag, { "data-align": data }, children()), around);
  if (PROSE.test(tag)) return readable(html(tag, {}, children()), around);
  if (tag === "li" || tag === "blockquote") {
    const dir = direction(textOf(node.children?.[0] ?? ""), around);
    return html(tag, { dir }, children(dir));
  }
  return INLINE.test(tag) || GROUPS.test(tag) ? html(tag, { start: data }, children()) : children();
}
