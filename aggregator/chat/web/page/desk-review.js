// One account's day: its trades on their chart, the running P&L, and how far each trade went.

import { drawing, paintRunning } from "./desk-drawings.js";
import { candles } from "./desk-market.js";
import {
  gain, heading, isDoubted, ltr, notes, number, price, remark, side, signed, size, stamp, tag, timeOf, tradeQuestion, unknown, zoneAt,
} from "./desk-words.js";
import { html } from "./dom.js";
import { t } from "./language.js";

const COLUMNS = ["tradeTime", "trade", "entryExit", "pnl", "runningPnl", "wentFor", "wentAgainst"];

// A bar does not say when within it a price traded, so this may be a range.
function reach(it, trade) {
  if (!it) return html("span", { title: trade.why_not }, unknown());
  const rough = trade.is_approximate ? "≈ " : "";
  if (it.most === null) return [`${t("atLeast")} `, number(rough + price(it.least))];
  return number(rough + [...new Set([it.least, it.most])].map(price).join("–"));
}

function row(trade) {
  const cells = [
    number([trade.opened_at, trade.closed_at].map((at) => (at ? timeOf(at) : "?")).join("–")),
    html("button", { class: "plain" }, `${side(trade.quantity)} ${size(trade.quantity)} `, ltr(trade.symbol)),
    number([trade.entry, trade.exit].map((at) => (at === null ? "?" : price(at))).join(" → ")),
    signed(trade.pnl),
    trade.running === null ? unknown() : signed(trade.running),
    reach(trade.gained, trade),
    reach(trade.lost, trade),
  ];
  return html("tr", { "data-key": `${trade.symbol} ${trade.closed_at}`, "data-ask": tradeQuestion(trade) },
    cells.map((cell, index) => html("td", { "data-head": t(COLUMNS[index]) }, cell)));
}

// Why the day's P&L is not the one that the source states.
const mismatch = (key, it) => it && html("p", { class: "doubtful" },
  t(key, { count: it.count, pnl: it.pnl === null ? t("unknown") : gain(it.pnl) }));

function day({ basis, totals, rest, unstated, withdrawn, currency, is_partial, trades, charts }) {
  const pair = (key, ...values) => html("span", { class: "pair" }, html("small", {}, t(key)), " ", values);
  const reasons = new Set(trades.map(({ why_not }) => why_not).filter(Boolean));
  const running = trades.length > 0 && trades[0].running !== null && trades.map(({ opened_at, closed_at, pnl, running }) =>
    ({ opened_at, closed_at, pnl, running }));
  return html("div", { class: isDoubted(basis) ? "doubted" : null },
    html("p", { class: "levels" },
      pair("dayPnl", html("strong", {}, totals.pnl === null ? unknown() : signed(totals.pnl)), ` ${currency}`),
      pair("trades", String(totals.trades ?? totals.counted ?? "") || unknown()),
      totals.trades > 0 && pair("wonLost", `${totals.wins} / ${totals.losses}`),
      Boolean(rest) && pair("inNoTrade", signed(rest)),
      is_partial && tag(t("partial"), "warn")),
    mismatch("notInStated", unstated),
    mismatch("withdrawnTrades", withdrawn),
    charts.map((chart) => candles(`review ${chart.topic}`, chart, [], 180)),
    running && [html("h3", {}, t("runningClosed")), drawing("running", t("runningClosed"), 2, paintRunning, running)],
    trades.length > 0 && html("table", {},
      html("thead", {}, html("tr", {}, COLUMNS.map((key) =>
        html("th", { scope: "col" }, t(key), key === "tradeTime" && ` (${zoneAt(trades[0].closed_at)})`)))),
      html("tbody", {}, trades.map(row))),
    [...reasons].map((reason) => html("p", { class: "remark" }, `${t("offChart")} `, ltr(`${reason}.`))));
}

export function reviewPart(review) {
  const { accounts = [], before, after, today } = review;
  const step = (key, value, arrow) =>
    html("button", { "data-key": key, "data-choice": "day", value: value ?? today, "aria-label": t(key), "aria-disabled": !value }, arrow);
  const option = ({ label, simulated }) =>
    html("option", { value: label, "data-key": label }, simulated ? `${label} (${t("simulatedShort")})` : label);
  const nothing = review.is_loading ? t("loading") : review.error ?? t(review.has_journal ? "noRecord" : "noJournal");
  return [
    heading(t("review"),
      html("span", { class: "choices" },
        step("dayBefore", before, "‹"),
        html("input", { type: "date", "data-choice": "day", "data-value": review.day, max: today, "aria-label": t("reviewDay") }),
        step("dayAfter", after, "›")),
      accounts.length > 0 && html("select", { "data-choice": "account", "data-value": review.account, "aria-label": t("module Account") },
        accounts.map(option)),
      stamp(review, { isPast: review.day < today })),
    review.totals ? day(review) : remark(nothing),
    notes(review.notes, review.charts?.flatMap(({ plot }) => plot?.notes)),
  ];
}
