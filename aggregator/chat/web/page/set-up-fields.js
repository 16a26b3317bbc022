// The controls of a form, from the server's list of its settings. Every value is text.

import { html, say } from "./dom.js";
import { optional, t } from "./language.js";
import { worded } from "./set-up-screen.js";

const US_ZONES = ["America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"];

export const fieldWords = (what, kind, name) => optional(`${what} ${kind}.${name}`) ?? optional(`${what} ${name}`);

const option = (value, text = value) => html("option", { value }, text);

// Nothing is chosen at first: a wrong zone would move every time in the file.
function zoneList() {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const first = new Set([...US_ZONES, "UTC", own]);
  const named = (zone) => zone.replaceAll("_", " ");
  return html("select", {}, option("", t("notSet")),
    [...first].map((zone) => option(zone, zone === own ? t("ownZone", { zone: named(zone) }) : named(zone))),
    html("optgroup", { label: t("otherZones") },
      Intl.supportedValuesOf("timeZone").filter((zone) => !first.has(zone)).map((zone) => option(zone, named(zone)))));
}

function choiceList({ name, control, choices, default: usual }) {
  const words = (value) =>
    optional(`choice ${name} ${value}`) ?? (control === "switch" ? optional(`switch ${value}`) : value);
  const unset = optional(`choice ${name}`) ?? (usual ? t("byDefault", { value: words(usual) }) : t("notSet"));
  const values = control === "switch" ? ["true", "false"] : choices.map(String);
  return html("select", {}, option("", unset), values.map((value) => option(value, words(value))));
}

function controlOf(field) {
  if (field.name === "source_tz") return zoneList();
  if (["choice", "switch"].includes(field.control)) return choiceList(field);
  const common = { dir: "ltr", autocomplete: "off", spellcheck: "false", placeholder: field.default.replaceAll("\n", ", ") };
  if (field.control === "list") return html("textarea", { ...common, rows: 2 });
  if (field.control === "password") return html("input", { ...common, type: "password", autocomplete: "new-password" });
  if (field.control === "number") return html("input", { ...common, inputmode: "decimal" });
  return html("input", { ...common, type: field.control });
}

// What was written by hand, such as "4:10 PM" or "US/Central", must survive a save.
function setValue(control, value) {
  control.value = value;
  if (control.value === value) return;
  if (control instanceof HTMLSelectElement) control.append(option(value));
  else if (control instanceof HTMLInputElement) control.type = "text";
  control.value = value;
}

function row(kind, field) {
  const [id, control] = [`field-${field.name}`, controlOf(field)];
  const label = fieldWords("label", kind, field.name) ?? field.label;
  const hint = html("small", { id: `${id}-hint` }, fieldWords("hint", kind, field.name) ?? field.help);
  const problem = html("div", { id: `${id}-problem`, class: "refusal", role: "alert", hidden: "" });
  Object.assign(control, { id, name: field.name, ariaRequired: field.is_required });
  control.setAttribute("aria-describedby", `${hint.id} ${problem.id}`);
  const node = html("div", { class: "field" }, html("label", { for: id }, label), control, hint, problem);
  return { node, control, hint, problem, label, field };
}

export class Fields {
  constructor(kind, fields, values) {
    this.rows = new Map(fields.map((field) => [field.name, row(kind, field)]));
    const nodes = (isAsked) => [...this.rows.values()].filter((it) => it.field.is_asked === isAsked).map((it) => it.node);
    this.asked = html("div", { class: "fields" }, nodes(true));
    this.folded = html("details", { hidden: nodes(false).length ? null : "" },
      html("summary", {}, t("moreSettings")), html("div", { class: "fields" }, nodes(false)));
    this.folded.addEventListener("invalid", () => (this.folded.open = true), { capture: true });
    this.node = html("fieldset", {}, this.asked, this.folded);
    this.saved = {};
    this.rebase(values);
  }

  get(name) {
    return this.rows.get(name).control.value;
  }

  set(name, value = "") {
    setValue(this.rows.get(name).control, value);
  }

  values(names = [...this.rows.keys()]) {
    return Object.fromEntries(names.map((name) => [name, this.get(name)]));
  }

  // Takes what the file says now, except where something else was typed.
  rebase(saved) {
    for (const name of this.rows.keys()) {
      if (this.get(name) === (this.saved[name] ?? "")) this.set(name, saved[name]);
    }
    this.saved = saved;
  }

  unfold(name) {
    const { node } = this.rows.get(name);
    if (!this.asked.contains(node)) this.asked.append(node);
  }

  // Says something beside one setting and goes there. False if the form does not show it.
  point(name, text) {
    const found = this.rows.get(name);
    if (!found || found.node.hidden) return false;
    this.unfold(name);
    say(found.problem, text);
    found.control.ariaInvalid = true;
    found.control.focus();
    return true;
  }

  refuse(error) {
    return this.point(error.control, worded(error).message);
  }

  clearProblems() {
    for (const { control, problem } of this.rows.values()) {
      say(problem, "");
      control.ariaInvalid = null;
    }
  }
}
