// What needs attention, and every account.

import {
  askButton, clock, dotted, failing, figure, heading, isDoubted, ltr, money, notes, number, price, question, remark,
  side, signed, size, stamp, tag, unknown, when,
} from "./desk-words.js";
import { html, svg } from "./dom.js";
import { kindName, t } from "./language.js";

const LIMITS = ["loss", "floor"];
const GRAVE = /^(limit_reached|limit_at_stops|limit_near|no_stop|part_uncovered|through_stop|unavailable)$/;

// An item's own line is the one that the model reads, so it is in English.
export function attentionPart({ items, basis, lacks_a_room }) {
  const isSure = basis && !lacks_a_room && !isDoubted(basis) && !clock.isLost;
  const lastGrave = items.findLastIndex(({ kind }) => GRAVE.test(kind)); // another module's kind may rank above it
  return [
    heading(t("attention"), stamp({ basis })),
    !items.length && remark(t(isSure ? "allClear" : basis ? "unsureClear" : "noAccounts"), basis && !isSure ? "doubtful" : ""),
    html("ul", {}, items.map((item, index) =>
      html("li", { class: index <= lastGrave ? "grave" : null, "data-key": item.id, "data-ask": question("askWarning", item) },
        html("div", {}, html("b", {}, kindName(item)), " ", ltr(item.text)), askButton(kindName(item))))),
  ];
}

const covers = (all, position) => all.map(({ price: at, quantity, is_changing }, index) => [
  index > 0 && ", ",
  at === null ? t("unknown") : number(price(at)),
  quantity !== Math.abs(position.quantity) && [" ", number(`×${size(quantity)}`)],
  is_changing && [" ", tag(t("changing"), "warn")],
]);

const labelled = (key, ...values) => html("span", { class: "pair" }, html("small", {}, t(key)), " ", values);

// Where a figure's place says what it is, its name is for screen readers alone.
const cellHead = (key) => html("small", { class: "cell-head" }, t(key));

function positionLines(position, account) {
  const { symbol, quantity, entry, stops, targets, uncovered } = position;
  const held = `${side(quantity)} ${size(quantity)} ${symbol}`;
  const lacking = stops.length ? t("noStopFor", { size: size(uncovered) }) : t("noStop");
  return html("div", { class: "position", "data-key": symbol, "data-ask": question("askPosition", { account: account.name, trade: held }) },
    html("div", { class: "line" },
      html("span", {}, html("button", { class: "plain" }, `${side(quantity)} ${size(quantity)} `, ltr(symbol)),
        entry !== null && [" @ ", number(price(entry))]),
      html("span", {}, cellHead("openPnl"), " ", figure(position.pnl, signed, account.basis))),
    html("div", { class: "orders" },
      stops.length > 0 && labelled("stopOrder", covers(stops, position)),
      uncovered === null && tag(t("stopUnknown"), "warn"),
      uncovered > 0 && tag(lacking, "bad"),
      targets.length > 0 && labelled("target", covers(targets, position)),
      position.passed && tag(t("mayHaveFilled"), "warn"),
      position.has_expired && tag(t("expired"), "bad")));
}

// The track is the allowance, and the pale end is what the stops would take. Where the allowance is
// not known there is no track, and the bar is measured against the `longest` room of its kind.
function bar({ allowance, room, at_stops }, longest) {
  const scale = Math.max(1, allowance ?? longest, room?.value ?? 0);
  const rect = (value, kind) =>
    svg("rect", { class: kind, width: `${(100 * Math.max(0, value)) / scale}%`, height: "100%", rx: 2 });
  return svg("svg", { class: allowance === null ? "bar trackless" : "bar", "aria-hidden": "true" },
    rect(allowance ?? 0, "track"),
    rect(room?.value ?? 0, "at-risk"),
    rect(Math.min(room?.value ?? 0, at_stops?.value ?? Infinity), "left"));
}

function limitLines(name, account, group) {
  const ofName = ({ limits }) => limits.find((it) => it.name === name);
  const [limit, head] = [ofName(account), cellHead(`room ${name}`)];
  if (!limit) return html("div", { class: `limit ${name}-room` }, html("div", { class: "line" }, head, html("small", {}, unknown())));
  const longest = Math.max(...group.filter((it) => it.currency === account.currency).map((it) => ofName(it)?.room?.value ?? 0));
  const room = (it) => [
    it && limit.is_at_most && html("small", {}, `${t("atMost")} `),
    figure(it, (value) => number(money(value)), account.basis),
  ];
  const more = [
    limit.at_stops && [`${t("atStops")} `, room(limit.at_stops)],
    limit.is_carried && [`${t("fromClose")} `, room(limit.from_close)],
    limit.passed_at && [`${t("passedAt")} `, ltr(when(limit.passed_at))],
  ];
  return html("div", { class: `limit ${name}-room ${limit.warning ?? ""}` },
    html("div", { class: "line" }, head,
      html("span", {}, limit.room?.value <= 0 && [tag(t("reached"), "bad"), " "], room(limit.room), limit.typed_for && " *")),
    bar(limit, longest),
    more.map((line) => line && html("small", {}, line)));
}

function card(account, group) {
  const { basis, positions, day_pnl } = account;
  return html("li", { class: `account${isDoubted(basis) ? " doubted" : ""}`, "data-key": account.topic },
    html("div", { class: "who" },
      html("h3", {}, html("bdi", {}, account.name || t("module Account"))),
      stamp(account, { saysSimulated: false }),
      remark(account.reason, "bad")),
    html("div", { class: "day" },
      html("div", {}, cellHead("dayPnl"), " ", html("strong", {}, figure(day_pnl, signed, basis)),
        day_pnl?.has_ended && [" ", tag(account.trading_day, "warn")]),
      html("small", {}, cellHead("balance"), " ", figure(account.balance, (value) => number(money(value)), basis),
        account.currency && ` ${account.currency}`)),
    html("div", { class: "held" },
      positions === null ? tag(t("positionsUnknown"), "warn") : positions.map((it) => positionLines(it, account)),
      html("small", {}, dotted(
        positions?.length === 0 && t("flat"),
        account.other_orders > 0 && t("otherOrders", { count: account.other_orders })))),
    LIMITS.map((name) => limitLines(name, account, group)));
}

const columnHeads = () => html("div", { class: "column-heads", "aria-hidden": "true" },
  [["who", "module Account"], ["day", "dayPnl"], ["held", "position"], ...LIMITS.map((name) => [`${name}-room`, `room ${name}`])]
    .map(([kind, key]) => html("div", { class: kind === "held" ? "held line" : kind },
      html("small", {}, t(key)), kind === "held" && html("small", {}, t("openPnl")))));

function footnotes(group) {
  const days = new Set(group.flatMap(({ limits }) => limits.map(({ typed_for }) => typed_for)).filter(Boolean));
  const bounded = Map.groupBy(group, ({ limits }) => limits.find((it) => it.why_at_most)?.why_at_most);
  return [
    [...bounded].map(([why, accounts]) => why && html("p", { class: "remark" },
      `${t("room floor")}, ${t("atMost")}: `, ltr(`${why} (${accounts.map(({ name }) => name || t("module Account")).join(", ")}).`))),
    days.size > 0 && remark(`* ${t("typedFor", { day: [...days].sort().join(", ") })}`),
    notes(group.map(({ name, note }) => note && `${name}: ${note}`)),
  ];
}

export function accountsPart({ listed, sums, failing: blanks }) {
  const group = (isPractice) => {
    const own = listed.filter(({ basis }) => basis.simulated === isPractice);
    const within = { simulated: isPractice };
    const summed = sums.filter(({ is_practice }) => is_practice === isPractice).map((sum) =>
      html("span", { class: "sums" },
        labelled("dayPnl", figure(sum.day_pnl, signed, within), sum.day_pnl?.has_ended && [" ", tag(t("ended"), "warn")]),
        sum.leaves_out_days && tag(t("currentDayOnly"), "warn"),
        labelled("openPnl", figure(sum.open_pnl, signed, within)), html("small", {}, sum.currency),
        blanks.length > 0 && tag(t("incompleteSum"), "warn")));
    return own.length > 0 && html("div", { class: isPractice ? "practice" : "real", "data-key": isPractice },
      heading(t(isPractice ? "practiceAccounts" : "accounts"), isPractice && tag(t("simulatedShort"), "warn"), summed),
      columnHeads(), html("ul", {}, own.map((account) => card(account, own))), footnotes(own));
  };
  return [
    !listed.length && [heading(t("accounts")), !blanks.length && remark(t("noAccounts"))],
    failing(blanks), group(false), group(true),
  ];
}
