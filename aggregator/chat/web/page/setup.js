// The settings that the server keeps.

import { noteChoice } from "./destination.js";
import { $ } from "./dom.js";
import { call } from "./server.js";

export let setup;
const lists = new Map(); // the models last seen at each engine's address

const place = ({ engine, base_url }) => `${engine} ${base_url || setup.engines[engine]?.local_url}`;

export async function listModels({ engine, base_url }) {
  const models = await call("POST", "model-list", { body: { engine, base_url } });
  lists.set(place({ engine, base_url }), models);
  return models;
}

// The host to which Ollama passes this model's questions, if any. A cloud model need not be listed.
export function remoteHost(choice) {
  if (choice.engine !== "ollama") return null;
  const listed = lists.get(place(choice))?.find(({ name }) => [choice.model, `${choice.model}:latest`].includes(name));
  return listed?.remote ?? (/:(.*-)?cloud$/.test(choice.model) ? "https://ollama.com" : null);
}

export const hasTools = () => !(setup.no_tools || setup.options.no_tools);

function adopt(next, isOwnChoice) {
  setup = next;
  localStorage.command = setup.can_set_up ? "aggregator start" : "aggregator chat"; // for when the server is gone
  noteChoice(setup, isOwnChoice);
  $("no-engine").hidden = Boolean(setup.engines[setup.options.engine]?.ready);
  const { engine, remote } = setup.destination;
  const isHosted = engine && (!setup.engines[engine].local_url || remote || remoteHost(setup.options));
  $("reads-trades").hidden = !(isHosted && hasTools());
  for (const name of ["simulated", "replay"]) $(name).hidden = setup.banner !== name;
}

export const loadSetup = async () => adopt(await call("GET", "setup"));

export const saveOptions = async (changes) =>
  adopt(await call("PUT", "setup", { body: changes }), "engine" in changes);
