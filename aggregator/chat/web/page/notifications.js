// Tells each item of attention once. Of all tabs, the one that holds a lock listens to the server.

import { $ } from "./dom.js";
import { kindName, t } from "./language.js";
import { updates } from "./server.js";

const AGAIN_MS = 2000;
const REMEMBERED = 500; // ids; the server lists at most 100

let listening = null;

const isOn = () => localStorage.notify === "true" && globalThis.Notification?.permission === "granted";

// A notification can be read on a locked screen, so it has no amount and no account's name.
function tell(items) {
  const told = JSON.parse(localStorage.told ?? "[]");
  const news = items.filter(({ id }) => !told.includes(id));
  localStorage.told = JSON.stringify([...told, ...news.map(({ id }) => id)].slice(-REMEMBERED));
  for (const item of news) {
    const title = item.simulated ? `${t("attention")} (${t("simulatedShort")})` : t("attention");
    new Notification(title, { body: kindName(item), tag: item.id }).onclick = () => focus();
  }
}

async function listen(signal) {
  while (!signal.aborted) {
    try {
      for await (const items of updates("attention", { signal })) if (isOn()) tell(items);
    } catch {
      // The strip and the desk say that the server is lost.
    }
    if (!signal.aborted) await new Promise((wake) => setTimeout(wake, AGAIN_MS));
  }
}

function apply() {
  $("notify").checked = isOn();
  $("notify-blocked").hidden = localStorage.notify !== "true" || isOn();
  if (isOn() && !listening) {
    const { signal } = (listening = new AbortController());
    navigator.locks.request("notifications", { signal }, () => listen(signal)).catch(() => {}); // turned off meanwhile
  } else if (!isOn()) {
    listening?.abort();
    listening = null;
  }
}

export function startNotifications() {
  $("notify").onchange = async ({ target: { checked } }) => {
    if (checked) await globalThis.Notification?.requestPermission();
    localStorage.notify = checked;
    apply();
  };
  addEventListener("storage", ({ key }) => key === "notify" && apply());
  addEventListener("focus", apply); // the permission may have changed
  apply();
}
