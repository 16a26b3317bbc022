// A source's form, and its test.

import { html } from "./dom.js";
import { lockedStore } from "./failures.js";
import { moment, optional, t } from "./language.js";
import { contextLine } from "./live.js";
import { Fields, withLabels } from "./set-up-fields.js";
import { api, button, failureNotice, footer, kindTitle, leaveScreen, mistakeNotice, oneAtATime, showScreen } from "./set-up-screen.js";

const secretField = (name) =>
  ({ name, label: name, help: "", control: "password", default: "", is_required: false, is_asked: true });

function showKeyPlaces(fields, kind, { keys, has_store }) {
  for (const name of kind.secrets) {
    const { control, hint } = fields.rows.get(name);
    const place = keys[name];
    control.hidden = place === "variable" || !has_store;
    control.placeholder = place === "store" ? "••••••••" : "";
    if (place === "variable") hint.textContent = t("secretFromVariable", { name });
    else if (!has_store) hint.textContent = t("secretNoStore", { name });
    else if (place === "locked") hint.textContent = lockedStore(name);
    else if (place) hint.textContent = t("secretStored");
    else hint.textContent = t(kind.optional_secrets.includes(name) ? "secretOptional" : "secretGoesToStore");
  }
}

async function offerFiles(fields) {
  const files = await api("GET", "files").catch(() => []); // a path can still be pasted
  if (!files.length) return;
  const { node, control } = fields.rows.get("source");
  const choose = (path) => {
    control.value = path;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    control.form.querySelector("footer .primary").focus();
  };
  node.append(html("div", { class: "recent", role: "group", "aria-label": t("recentFiles") },
    html("small", {}, t("recentFiles")),
    files.map(({ path, saved_at }) => button(
      [html("bdi", {}, path.split(/[\\/]/).at(-1)), " ", html("time", {}, moment(saved_at))],
      () => choose(path), { title: path }))));
}

const said = (text) => html("div", { class: "cause" }, html("bdi", {}, text));

const told = ({ as_of, is_stale, markdown, warnings }, kind) => as_of && html("div", { class: "told" },
  html("b", {}, t("wouldBeTold")),
  is_stale && html("div", { class: "doubtful" }, t("trialStale", { time: moment(as_of) })),
  warnings.map((it) => said(withLabels(it, kind))),
  html("pre", { dir: "ltr", tabindex: 0, "aria-live": "off" }, markdown.split(/(?<=\n)/).map(contextLine)));

class SourceForm {
  constructor(kind, id, filled, known, mistake) {
    Object.assign(this, { kind, id, known });
    this.fields = new Fields(kind.name, [...kind.secrets.map(secretField), ...kind.fields], filled.values);
    showKeyPlaces(this.fields, kind, filled);
    this.notice = failureNotice();
    this.result = html("div", { id: "trial", role: "status", tabindex: -1 });
    this.footer = footer(button(t("test"), this.handler(this.test)));
    const submit = this.handler(kind.is_file ? this.testThenSave : this.save);
    this.form = html("form", { submit, input: () => this.forgetResult() },
      this.fields.node, this.result, this.notice.node, this.footer);
    const about = optional(`about ${kind.name}`);
    this.left = showScreen(kindTitle(kind), about && html("p", {}, about), mistakeNotice(mistake), this.form);
    if (kind.is_file && !id) offerFiles(this.fields);
  }

  // It was of other settings.
  forgetResult() {
    for (const node of this.result.querySelectorAll(".told, .anyway")) node.remove();
  }

  entered() {
    const { kind, id, fields } = this;
    return { kind: kind.id, id, values: fields.values(kind.fields.map(({ name }) => name)), keys: fields.values(kind.secrets) };
  }

  handler(step) {
    return oneAtATime(() => this.form.reportValidity() && this.attempt(step));
  }

  async attempt(step) {
    this.fields.clearProblems();
    this.notice.show();
    this.result.replaceChildren();
    try {
      await step.call(this);
    } catch (error) {
      if (error.kind === "changed_meanwhile") await this.catchUp(error).catch(this.notice.show);
      else if (!this.fields.refuse(error)) this.notice.show(error);
    }
  }

  // A source's id changes with its table, so its successor is the one new source of its kind.
  async catchUp(error) {
    const { sources } = await api("GET", "overview");
    const isGone = this.id && !sources.some(({ id }) => id === this.id);
    const newer = sources.filter(({ id, kind }) => kind === this.kind.id && !this.known.includes(id));
    this.known = sources.map(({ id }) => id);
    if (isGone && newer.length !== 1) {
      this.id = null;
      return this.notice.show({ kind: "source_gone" });
    }
    if (isGone) this.id = newer[0].id;
    if (this.id) this.fields.rebase((await api("GET", "source", { id: this.id })).values);
    this.fields.folded.open = true;
    this.notice.show(error);
  }

  // Null if it was stopped.
  async trial() {
    const [stop, pressed] = [new AbortController(), document.activeElement];
    const signal = AbortSignal.any([stop.signal, this.left]);
    const stopButton = button(t("stopTest"), () => stop.abort());
    this.result.replaceChildren(html("p", { class: "waiting" }, t("testing"), " ", stopButton));
    this.fields.node.disabled = this.footer.hidden = true;
    stopButton.focus();
    try {
      return await api("POST", "trial", { body: this.entered(), signal });
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    } finally {
      this.fields.node.disabled = this.footer.hidden = false;
      this.result.replaceChildren();
      (pressed.isConnected ? pressed : this.footer.firstChild).focus();
    }
  }

  showTrial(trial, again) {
    const asked = this.fields.rows.get(trial.setting);
    const isQuestion = Boolean(trial.problem && asked && !asked.control.hidden);
    const isEmpty = !trial.problem && !trial.as_of;
    this.result.replaceChildren(html("div", {},
      trial.problem && html("div", { class: "notice problems" },
        html("b", {}, isQuestion ? t("needsSetting", { label: asked.label }) : t("trialFailed")),
        said(withLabels(trial.problem, this.kind.name)),
        html("div", { class: "remedies" },
          isQuestion && button(t("goOn"), this.handler(again), { class: "primary" }),
          this.kind.is_file && button(t("saveAnyway"), this.handler(this.save), { class: "anyway" }))),
      isEmpty && html("p", { class: "told" }, t("trialEmpty")),
      told(trial, this.kind.name)));
    this.result.scrollIntoView({ block: "nearest" });
    if (isQuestion) this.fields.point(trial.setting, "");
  }

  async test() {
    const trial = await this.trial();
    if (trial) this.showTrial(trial, this.test);
  }

  // So that a file's zone or date order is asked for now, and not found missing later.
  async testThenSave() {
    const trial = await this.trial();
    if (trial?.problem) this.showTrial(trial, this.testThenSave);
    else if (trial) await this.save();
  }

  async save() {
    await api("PUT", "source", { body: this.entered() });
    if (!this.left.aborted) leaveScreen();
  }
}

// Without an `id`, a new one. `sources` are those that the overview has on show.
export async function editSource(kind, id, sources) {
  const filled = await api("GET", "source", id ? { id } : { kind: kind.id });
  new SourceForm(kind, id, filled, sources.map((it) => it.id), sources.find((it) => it.id === id)?.mistake);
}

// The first source of a platform that asks nothing needs no form.
export async function addSource(kind, sources) {
  const asksNothing = !kind.problem && !kind.secrets.length && !kind.fields.some((it) => it.is_asked);
  if (asksNothing && !sources.some((it) => it.kind === kind.id)) await api("PUT", "source", { body: { kind: kind.id } });
  else await editSource(kind, null, sources);
}

export function chooseContent(kinds, sources) {
  const notice = failureNotice();
  const fillsFirst = kinds.filter((it) => it.is_file).sort((a, b) => (b.name === "account") - (a.name === "account"));
  showScreen(t("whatItHolds"),
    html("div", { class: "offers" },
      fillsFirst.map((kind) => button(kindTitle(kind), () => editSource(kind, null, sources).catch(notice.show)))),
    notice.node, html("footer", {}, button(t("cancel"), leaveScreen)));
}
