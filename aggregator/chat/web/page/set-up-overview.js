// The set-up dialog's overview. It is patched as it is polled, so a button names its action in `data-do`.

import { html } from "./dom.js";
import { language, moduleName, optional, t } from "./language.js";
import { hasLimits, lacksLimits } from "./set-up-account.js";
import { fieldWords, withLabels } from "./set-up-fields.js";
import { kindTitle } from "./set-up-screen.js";
import { setup } from "./setup.js";

export const NINJATRADER = "type:ninjatrader";
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

const act = (action, text, value = "", more = {}) =>
  html("button", { type: "button", "data-do": action, "data-key": action + value, value, ...more }, text);

function ago(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return new Intl.RelativeTimeFormat(language, { numberingSystem: "latn" }).format(-Math.max(0, Math.floor(seconds / size)), unit);
}

// Nothing "arrives" from a file that was saved once.
const stateWords = (verdict, isFile) => (isFile && verdict === "fresh" ? t(verdict) : optional(`state ${verdict}`) ?? t(verdict));

const cause = (text, kind) => html("div", { class: "cause" }, html("bdi", {}, withLabels(text, kind?.name)));

// While the file has a `problem`, the table's last good settings may still run.
const mistakeLine = (key, mistake, { problem }) => html("li", { class: "failing" }, !problem && html("b", {}, t(key)), cause(mistake));

const topicLine = ({ topic, heading, key, verdict, age_s, problem }, kind) => html("li", { class: verdict, "data-key": topic },
  moduleName(heading), " ", key && [html("bdi", {}, key), " "], html("b", {}, stateWords(verdict, kind?.is_file)),
  age_s != null && ` · ${ago(age_s)}`, problem && cause(problem, kind));

const isArriving = ({ topics }) => topics.some(({ verdict }) => verdict === "fresh");
const hasCome = ({ topics }) => topics.some(({ age_s }) => age_s != null);
const hasFault = ({ topics }, ...faults) => topics.some(({ fault }) => faults.includes(fault));
const isClosed = (source) => hasFault(source, "STOPPED", "CLOSED") || (hasCome(source) && hasFault(source, "MISSING"));

function indicatorPart(source, { state, folder }) {
  const place = html("code", { dir: "ltr" }, folder);
  const steps = html("ol", {}, ["ntCompile", "ntReplay", "ntAdd"].map((key) => html("li", {}, t(key))));
  const install = (text) => act("install", text, "", { class: "primary" });
  let content;
  if (state === "outdated") content = [html("p", { class: "doubtful" }, t("ntOutdated")), install(t("ntUpdate"))];
  else if (isArriving(source)) content = [html("p", { class: "arriving" }, t("ntArriving"))];
  else if (state === "missing") content = [html("p", {}, t("ntMissing"), " ", place), install(t("ntInstall"))];
  else if (isClosed(source)) content = [html("p", {}, t("ntStart"))];
  else if (hasCome(source) && !hasFault(source, "WRONG_INDICATOR")) content = []; // it runs, and its rows say what is wrong
  else if (state === "current") content = [html("p", {}, t("ntInstalled")), steps];
  else content = [html("p", {}, t("ntNotFound"), " ", place), act("download", t("ntDownload")), html("p", {}, t("ntCopy")), steps];
  return html("div", { class: "indicator", role: "status", "data-key": "indicator" }, content);
}

export function sourceName(source, kinds) {
  const kind = kinds.find(({ id }) => id === source.kind);
  return [kind ? kindTitle(kind) : t("unknownSource"), source.summary].filter(Boolean).join(" · ");
}

function sourceRow(source, { kinds, indicator, isUpdated, overview }) {
  const name = sourceName(source, kinds);
  const about = (action, text) => act(action, text, source.id, { "aria-label": `${text}: ${name}` });
  const kind = kinds.find(({ id }) => id === source.kind);
  const hasIndicator = source.kind === NINJATRADER && !source.mistake && indicator;
  const yielded = (source.yielded ?? []).map((topic) => html("li", { "data-key": topic }, html("bdi", {}, topic.replace(/^[^/]*\//, "")), " ", t("yielded")));
  // Before the indicator has ever run, that nothing comes is no failure.
  const isAwaited = !yielded.length && (!source.topics.length || (hasIndicator && !hasCome(source)));
  const causes = new Set(source.topics.filter(({ problem, fault }) => problem && fault !== "MISSING").map(({ problem }) => problem));
  const waiting = html("li", {}, html("b", {}, t(hasIndicator ? "ntWaiting" : "state blank")), [...causes].map((it) => cause(it, kind)));
  const lines = isAwaited ? waiting : source.topics.map((it) => topicLine(it, kind));
  return html("li", { "data-key": source.id },
    html("div", { class: "line" }, html("b", {}, html("bdi", {}, name)),
      source.kind && about("change", t("change")), about("remove", t("removeSource"))),
    html("ul", { class: "topics" }, source.mistake ? mistakeLine("notRunning", source.mistake, overview) : lines, yielded),
    hasIndicator && indicatorPart(source, indicator),
    hasIndicator && isUpdated && (hasCome(source) || isClosed(source)) && html("p", { class: "doubtful" }, t("ntCompile")));
}

function accountRow(account, form, overview) {
  const { name, values, is_seen, is_practice, mistake } = account;
  const facts = form.filter((it) => values[it.name] && it.name !== "simulated").map((it) => html("span", {},
    `${fieldWords("label", "limits", it.name) ?? it.label}: `,
    html("bdi", {}, optional(`choice ${it.name} ${values[it.name]}`) ?? values[it.name])));
  const text = t(hasLimits(account) ? "change" : "setLimits");
  return html("li", { "data-key": name },
    html("div", { class: "line" },
      html("b", {}, html("bdi", {}, name), " ", is_practice && html("small", {}, t("practice")),
        lacksLimits(account) && html("small", { class: "doubtful" }, t("noLimits")),
        !is_seen && html("small", { class: "doubtful" }, t("notSeen"))),
      act("limits", text, name, { "aria-label": `${text}: ${name}` })),
    mistake ? html("ul", { class: "topics" }, mistakeLine("limitsNotApplied", mistake, overview)) : html("small", { class: "facts" }, facts));
}

const step = (name, number, title, isDone, ...content) => html("section", { id: `step-${name}`, "data-key": name },
  html("h3", { class: isDone ? "done" : null }, html("span", { "aria-hidden": true }, isDone ? "✓" : String(number)), title,
    html("small", {}, t(isDone ? "stepDone" : "stepToDo"))),
  content);

export function overviewParts(state) {
  const { overview: { accounts, problem, needs_restart, file }, kinds, account: form, demoUrl } = state;
  const sources = state.overview.sources.filter((it) => !it.is_plan || it.mistake);
  const hasPlan = sources.length < state.overview.sources.length;
  const engine = setup.engines[setup.options.engine];
  const hasData = sources.some(hasCome);
  const isLimited = accounts.some((it) => it.is_seen && !it.is_practice && hasLimits(it))
    || (accounts.some((it) => it.is_seen) && !accounts.some(lacksLimits));
  const onward = { class: hasData ? "primary" : null, "data-key": "onward" }; // one button, which keeps the focus
  return [
    problem && html("div", { class: "notice problems", role: "alert", "data-key": "problem" },
      t("fileProblem"), html("div", { class: "cause" }, html("bdi", {}, problem))),
    needs_restart.length > 0 && html("p", { class: "notice", "data-key": "restart" }, t("needsRestart", { names: needs_restart.join(", ") })),
    step("sources", 1, t("stepSources"), hasData,
      html("ul", { class: "rows" }, sources.map((it) => sourceRow(it, state))),
      html("p", {}, t(sources.length ? "addAnother" : "addFirst")),
      html("div", { class: sources.length ? "remedies" : "offers" },
        kinds.filter((it) => !it.is_file).map((it) => act("add", kindTitle(it), it.id)),
        act("file", t("fileOrAddress")), act("demo", t("tryDemo"))),
      demoUrl && html("p", { "data-key": "demo" }, html("a", { href: demoUrl, target: "_blank", rel: "noreferrer" }, t("openDemo")))),
    step("limits", 2, t("stepLimits"), isLimited && !accounts.some((it) => it.mistake),
      html("ul", { class: "rows" }, accounts.map((it) => accountRow(it, form, state.overview))),
      !accounts.length && html("p", {}, t("accountsAppear")),
      html("div", { class: "remedies" }, act("plan", t(hasPlan ? "changePlan" : "writePlan")))),
    step("model", 3, t("chooseModel"), engine?.ready,
      html("div", { class: "line" },
        html("p", {}, engine?.ready ? html("bdi", {}, [engine.title, setup.destination.model].filter(Boolean).join(" · ")) : t("modelHint")),
        act("model", t("chooseModel")))),
    html("p", { "data-key": "file" }, html("small", {}, t("savedIn"), " ", html("bdi", { dir: "ltr" }, file))),
    html("footer", {}, engine?.ready ? act("ask", t("askNow"), "", onward) : act("model", t("chooseModel"), "", onward)),
  ];
}
