// What stands under an answer: what it waits for, how old its data is, and what went wrong.

import { html } from "./dom.js";
import { explained, Failure } from "./failures.js";
import { count, duration, moment, t } from "./language.js";
import { openPicker } from "./picker.js";
import { redraw } from "./selection.js";

const RECENT_S = 30;

const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

function wait({ waiting, elsewhere }, now) {
  if (!waiting) return elsewhere && t("elsewhere");
  const left = waiting.until && Math.ceil(secondsBetween(now, waiting.until));
  return [
    t(`wait ${waiting.what}`),
    duration(Math.max(0, Math.floor(secondsBetween(waiting.since, now)))),
    left > 0 && t("nextTry", { time: duration(left) }),
    elsewhere && t("elsewhere"),
  ].filter(Boolean).join(" · ");
}

function snapshotTime({ context, status, asked_at, answer }, now) {
  if (!context?.snapshot_id) return null;
  const taken = context.taken_at ?? asked_at; // format 1 kept no time for it
  const time = moment(taken, { second: "2-digit" });
  if (context.past) return t("pastSnapshot", { time });
  if (status !== "streaming" && !answer.children?.length) return null;
  return secondsBetween(taken, now) > RECENT_S && t("oldSnapshot", { time });
}

function described(reply, now) {
  const { status, context, failure, error, not_sent, reached_engine, not_saved } = reply;
  const refusal = reached_engine ? "notCarried" : "notSent";
  const leftOut = context?.screenshots_left_out;
  return [
    { text: snapshotTime(reply, now), kind: context?.past ? "past" : "snapshot-time" },
    { text: context?.brief && t("briefSnapshot"), kind: "brief" },
    { text: context?.tools === "no_room" && t("noRoomForLookups"), kind: "brief" },
    { text: context?.unavailable && t("noLiveData"), title: context?.unavailable },
    { text: leftOut && t("screenshotsLeftOut", { count: count(leftOut) }) },
    { text: not_saved && t("notSaved"), kind: "not-saved", failure: not_saved },
    {
      text: !["complete", "streaming"].includes(status) && t(not_sent ? refusal : status),
      kind: not_sent ? "not-sent" : "ending",
      failure: failure ?? (error && { error }),
      canRetry: true,
    },
    { text: status === "streaming" && wait(reply, now), kind: "waiting" },
  ].filter(({ text }) => text);
}

// `now` is by the server's clock.
export function showNotes(notes, reply, now, { retry, edit }) {
  redraw(notes, described(reply, now), ({ text, kind = "", title, failure, canRetry }) => {
    if (["waiting", "snapshot-time", "brief"].includes(kind)) return html("p", { class: kind }, text);
    const cause = failure && new Failure(failure);
    return html("div", { class: `notice ${kind}`, title },
      html("div", {}, cause ? html("b", {}, text) : text, cause && explained(cause)),
      canRetry && html("div", { class: "remedies" },
        cause?.control && html("button", { click: () => openPicker(cause.control) }, t("settings")),
        kind === "not-sent" && html("button", { click: edit }, t("edit")),
        html("button", { class: "retry", click: retry }, t("retry"))));
  });
}
