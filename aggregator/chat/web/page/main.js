// Starts the page, and wires the controls that belong to all of it.

import "./composer.js";
import { startDesk } from "./desk.js";
import { showDestination } from "./destination.js";
import { $, html } from "./dom.js";
import { action, persist } from "./failures.js";
import { explain } from "./figures.js";
import { language, languages, setLanguage } from "./language.js";
import { refreshStrip, showContext, watch } from "./live.js";
import { startSetUp } from "./set-up-view.js";
import { loadSetup, saveOptions, setup } from "./setup.js";
import { choose, open, readAhead, refresh, thread } from "./thread.js";
import { showEnd } from "./transcript.js";

function showLanguage(saved) {
  setLanguage((localStorage.language = saved)); // kept for a page that cannot reach its settings
  $("language").value = language;
}

async function showAll() {
  showLanguage(setup.options.language);
  showDestination();
  await open(thread);
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme = $("theme").value;
}

// Stopping cannot be undone, so it comes last, and neither a held key nor an input method's does it.
document.onkeydown = ({ key, repeat, isComposing }) => {
  if (key !== "Escape" || repeat || isComposing || document.querySelector("dialog[open]")) return;
  const records = document.querySelectorAll("details[open]");
  if (!$("source").hidden) explain(null);
  else if ($("menu").ariaExpanded === "true") $("menu").click();
  else if (!$("live").hidden) showContext(false);
  else if (records.length) records.forEach((record) => (record.open = false));
  else if (!$("stop").hidden) $("stop").click();
};
// A held Enter would press whatever gets the focus next.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.repeat || (event.shiftKey && event.target === $("question"))) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
addEventListener("focus", () => setup && Promise.allSettled([refresh(), loadSetup()])); // other tabs' changes
$("picker").addEventListener("saved", readAhead);
$("new").onclick = action(() => choose(""));
$("menu").onclick = () => ($("menu").ariaExpanded = $("menu").ariaExpanded !== "true");
$("language").append(...languages.map(([value, name]) => html("option", { value, lang: value }, name)));
$("language").onchange = action(async () => {
  showLanguage($("language").value);
  await saveOptions({ language });
  await showAll();
  showContext();
  await refreshStrip();
});
$("theme").value = localStorage.theme ?? "light dark";
$("theme").onchange = applyTheme;

applyTheme();
showLanguage(localStorage.language ?? "");
// With an old token this goes on until the new address is opened, here or in another tab.
await new Promise((tried) => persist(async (recovered) => {
  try {
    await loadSetup();
    recovered();
    await showAll();
    startSetUp();
    if (!document.body.hidden) showContext(); // its button may be in another language
  } finally {
    tried();
  }
}));
watch();
startDesk();
document.body.hidden = false; // only now does every control work
showEnd();
$("question").focus();
