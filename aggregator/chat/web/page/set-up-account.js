// An account's limits, and the trader's plan.

import { html, say } from "./dom.js";
import { t } from "./language.js";
import { Fields } from "./set-up-fields.js";
import { api, button, failureNotice, footer, leaveScreen, mistakeNotice, oneAtATime, showScreen } from "./set-up-screen.js";

const OF_A_TRAILING_FLOOR = ["drawdown", "drawdown_stops_at"];
// Not the floor or its date: alike accounts have floors of their own, and a wrong one shows room that is not there.
const RULE = ["daily_loss_limit", "drawdown_trails", ...OF_A_TRAILING_FLOOR, "max_contracts", "flat_by"];

export const hasLimits = ({ values }) => [...RULE, "drawdown_floor"].some((name) => values[name]);
export const lacksLimits = (account) => account.is_seen && !account.is_practice && !hasLimits(account);

// One account for each rule that is in use.
function examples(accounts) {
  const withRule = accounts.filter(({ values }) => RULE.some((name) => values[name]));
  return [...Map.groupBy(withRule, ({ values }) => RULE.map((name) => values[name]).join("\n")).values()].map(([first]) => first);
}

export function editAccount(form, { name, id, values, mistake }, { accounts, zone }) {
  const [fields, notice] = [new Fields("limits", form, values), failureNotice()];
  const others = accounts.filter((it) => it.name !== name);
  const next = others.find(lacksLimits);
  if (zone) fields.rows.get("flat_by").hint.textContent = t("inZone", { zone });
  const isReset = html("input", { type: "checkbox", name: "is_reset" });
  if (hasLimits({ values })) fields.rows.get("drawdown_floor").node.append(html("label", { class: "tick" }, isReset, t("wasReset")));

  const trails = () => ["daily", "intraday"].includes(fields.get("drawdown_trails"));
  const showNeeded = () => OF_A_TRAILING_FLOOR.forEach((it) => (fields.rows.get(it).node.hidden = !trails()));

  function copyRule(other) {
    for (const it of RULE) {
      fields.set(it, other.values[it]);
      if (other.values[it]) fields.unfold(it);
    }
    showNeeded();
    fields.rows.get("drawdown_floor").control.focus();
  }

  function entered() {
    const typed = fields.values();
    const isSameRule = typed.drawdown_trails === (fields.saved.drawdown_trails ?? "");
    if (!trails()) for (const it of OF_A_TRAILING_FLOOR) typed[it] = (isSameRule && fields.saved[it]) || "";
    return { name, id, values: typed, is_reset: isReset.checked };
  }

  async function catchUp() {
    const now = (await api("GET", "overview")).accounts.find((it) => it.name === name);
    if (!now) return;
    id = now.id;
    fields.rebase(now.values);
    fields.folded.open = true;
    showNeeded();
  }

  async function goToNext() {
    const overview = await api("GET", "overview");
    const account = overview.accounts.find((it) => it.name === next.name);
    if (account) editAccount(form, account, overview);
    else leaveScreen();
  }

  // It is offered only for the figures that were questioned.
  const anyway = html("button", { hidden: "" }, t("saveAnyway"));

  async function save({ submitter }) {
    fields.clearProblems();
    notice.show();
    const missing = trails() && !fields.get("drawdown").trim();
    if (missing) return fields.refuse({ kind: "required", control: "drawdown" });
    try {
      await api("PUT", "account", { body: { ...entered(), is_sure: submitter === anyway } });
      if (submitter?.value === "next") await goToNext();
      else leaveScreen();
    } catch (error) {
      if (error.kind === "changed_meanwhile") await catchUp().catch(() => {}); // the next save says why
      anyway.hidden = !error.kind?.startsWith("floor_");
      if (!fields.refuse(error)) notice.show(error);
    }
  }

  showNeeded();
  showScreen(name, mistakeNotice(mistake),
    html("div", { class: "remedies" }, examples(others).map((it) => button(t("sameRule", { name: it.name }), () => copyRule(it)))),
    html("form", { submit: oneAtATime(save), change: showNeeded, input: () => (anyway.hidden = true) },
      fields.node, notice.node, footer(anyway, next && html("button", { value: "next" }, t("saveAndNext")))));
}

export async function editPlan() {
  let { text, id } = await api("GET", "plan");
  const notice = failureNotice();
  const area = html("textarea", { id: "plan", rows: 10, dir: "auto", "aria-label": t("plan"), "aria-describedby": "plan-hint" }, text);
  const theirs = html("pre", { dir: "auto", class: "theirs", hidden: "" });

  async function save() {
    try {
      await api("PUT", "plan", { body: { text: area.value, id } });
      leaveScreen();
    } catch (error) {
      const now = error.kind === "changed_meanwhile" && (await api("GET", "plan").catch(() => null));
      notice.show(now ? { kind: "plan_changed" } : error);
      if (!now) return;
      id = now.id;
      say(theirs, now.text);
    }
  }

  showScreen(t("plan"), html("p", { id: "plan-hint" }, t("planHint")),
    html("form", { submit: oneAtATime(save) }, area, notice.node, theirs, footer()));
  area.focus();
}
