const load = async (file) => (await fetch(file)).json();
const [translations, ...more] = await Promise.all(["translations.json", "desk.json", "set-up.json"].map(load));
for (const code in translations) Object.assign(translations[code], ...more.map((texts) => texts[code]));

export const languages = Object.entries(translations).map(([code, texts]) => [code, texts.name]);
export let language = "en";

// In right-to-left text, a file's name or an address keeps its own order.
export const fill = (text, values) =>
  text.replace(/\{(\w+)\}/g, (_, name) => (language === "ar" ? `\u2068${values[name]}\u2069` : values[name]));

export const t = (key, values = {}) => fill(translations[language][key], values);

// For what the server names, and the page may have no words for.
export const optional = (key) => translations[language][key];

// A module from another package keeps its own heading.
export const moduleName = (heading) => translations[language][`module ${heading}`] ?? heading;

// So does its kind of attention keep its own summary.
export const kindName = ({ kind, summary }) => translations[language][`kind ${kind}`] ?? summary;

// Latin digits in every language, as in the snapshot.
export const count = (number) => number.toLocaleString(language, { numberingSystem: "latn" });
export const moment = (time, more) =>
  new Date(time).toLocaleString(language, {
    month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short",
    year: new Date(time).getFullYear() === new Date().getFullYear() ? undefined : "numeric",
    numberingSystem: "latn", ...more,
  });

export function duration(seconds) {
  const part = (amount, unit) => amount.toLocaleString(language, { style: "unit", unit, numberingSystem: "latn" });
  if (seconds < 60) return part(seconds, "second");
  const rest = Math.round(seconds % 60);
  return part(Math.floor(seconds / 60), "minute") + (rest ? ` ${part(rest, "second")}` : "");
}

// Without a saved language, the browser's.
export function setLanguage(saved) {
  const known = (tag) => Object.keys(translations).find((code) => code.split("-")[0] === tag.split("-")[0]);
  language = saved || navigator.languages.map(known).find(Boolean) || "en";
  document.documentElement.lang = language;
  document.documentElement.dir = language === "ar" ? "rtl" : "ltr";
  for (const node of document.querySelectorAll("[data-text], [data-label], [data-placeholder]")) {
    const { text, label, placeholder } = node.dataset;
    if (text) node.textContent = t(text);
    if (label) node.ariaLabel = t(label);
    if (label && node.matches("button")) node.title = t(label);
    if (placeholder) node.placeholder = t(placeholder);
  }
}
