// Where a price is drawn.

const TOOTH = 4;

export const byPrice = (rows) => rows.toSorted((one, other) => other.price - one.price);

// Maps the range of `values` onto `from`..`to`.
export function scale(values, from, to) {
  const low = Math.min(...values);
  const span = Math.max(...values) - low;
  return (value) => from + (to - from) * (span ? (value - low) / span : 0.5);
}

// An axis through `prices` that starts at `top`, on which one far price cannot flatten the rest.
// Two neighbours are `gap(true pixels, upper, lower)` apart, and a gap that is shortened has a break.
// If that makes less than `least` pixels, all of it is stretched.
export function priceAxis(prices, pixelsPerPoint, gap, top, least) {
  const stops = [...new Set(prices)].sort((one, other) => other - one);
  const [offsets, shortened] = [[0], []];
  for (const [index, lower] of stops.slice(1).entries()) {
    const whole = (stops[index] - lower) * pixelsPerPoint;
    const pixels = gap(whole, stops[index], lower);
    if (pixels < whole - 0.5) shortened.push((stops[index] + lower) / 2);
    offsets.push(offsets[index] + pixels);
  }
  const height = Math.max(least, offsets.at(-1));
  const stretched = scale(offsets, top, top + height);

  function y(price) {
    const below = stops.findIndex((stop) => stop <= price);
    if (below <= 0) return stretched(offsets.at(below)); // at either end
    const share = (stops[below - 1] - price) / (stops[below - 1] - stops[below]);
    return stretched(offsets[below - 1] + share * (offsets[below] - offsets[below - 1]));
  }
  const breaks = (sheet, from, to) => shortened.map((price) => {
    const teeth = Array.from({ length: (to - from) / TOOTH + 1 }, (_, n) => [from + n * TOOTH, y(price) + (n % 2 ? 2 : -2)]);
    return sheet.line(teeth, "break");
  });
  return { y, bottom: top + height, breaks };
}
