// A drawing's numbers, with the separators of a language.

const formats = new Map();

function format(language, options) {
  const key = JSON.stringify([language, options]);
  // Arabic with Latin digits has English's separators, and its words would turn a column around.
  const locale = language === "ar" ? "en" : language;
  if (!formats.has(key)) {
    formats.set(key, new Intl.NumberFormat(locale, { numberingSystem: "latn", signDisplay: "negative", ...options }));
  }
  return formats.get(key);
}

// Every digit of the value. Zeros are added up to `places` only: 6,842.00 claims more than 6,842.
export const digits = (language, value, places = 0) =>
  format(language, { minimumFractionDigits: places, maximumFractionDigits: 20 }).format(value);

export const amount = (language, value, places) =>
  Math.abs(value) < 1e6
    ? digits(language, value, places)
    : format(language, { notation: "compact", maximumFractionDigits: 2 }).format(value);

export const decimalMark = (language) => digits(language, 0.5)[1];
