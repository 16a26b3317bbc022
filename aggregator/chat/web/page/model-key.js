// The model picker's field for a key. The server says where a key is, and never what it is.

import { $, say } from "./dom.js";
import { lockedStore } from "./failures.js";
import { t } from "./language.js";
import { call } from "./server.js";
import { setup } from "./setup.js";

const field = $("options").elements.key;
let asking = 0;
export let hasKey = false; // for the engine and address on show

function show(kind, { place, address, has_store } = {}) {
  const name = kind?.key_variable;
  hasKey = Boolean(place) && place !== "locked";
  field.closest("label").hidden = !has_store || place === "variable";
  if (field.closest("label").hidden) field.value = "";
  field.placeholder = hasKey ? "••••••••" : t(kind?.local_url ? "keyOptional" : "pasteKey");
  $("forget-key").hidden = place !== "store";
  let state = "";
  if (place === "variable") state = t("keyFromVariable", { name });
  else if (place === "store") state = t("keyStored", { address });
  else if (place === "locked") state = lockedStore(name);
  else if (has_store) state = t("keyWillBeStored", { address });
  else if (has_store === false) state = t("noKeyStore", { name });
  say($("key-state"), state);
}

async function ask(method, route, { engine, base_url }, key) {
  const mine = ++asking;
  const state = await call(method, route, { body: { engine, base_url, key } });
  if (mine === asking) show(setup.engines[engine], state);
}

export async function showKey(choice) {
  if (!(setup.can_set_up && choice.engine)) return;
  // An address that is half typed has no key. Saving says what is wrong with it.
  const mine = asking + 1;
  await ask("POST", "model-key-state", choice).catch(() => {
    if (mine === asking) $("key-state").hidden = $("forget-key").hidden = true;
  });
}

// What was pasted for one engine is never kept for another.
export function clearKey() {
  asking++;
  show();
}

export async function saveKey(choice) {
  if (!field.value.trim()) return;
  await ask("PUT", "model-key", choice, field.value);
  field.value = "";
}

export const forgetKey = (choice) => ask("POST", "forget-model-key", choice);
