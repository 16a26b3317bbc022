import { Failure, withdrawProblem } from "./failures.js";

const PATIENCE_MS = 45_000; // longer than the server itself waits for a lock or a list of models

const redeem = async (code) => fetch("/token", { method: "POST", headers: { "Launch-Code": code } }).then((it) => it.json());

// The token leaves the address bar, so that no screenshot or bookmark holds it.
const given = new URLSearchParams(location.hash.slice(1));
const token = given.has("code") ? await redeem(given.get("code")).catch(() => null) : given.get("token");
if (token) sessionStorage.offeredToken = token; // all tabs share it once the server has taken it
if (given.has("code") || token) history.replaceState(null, "", "/");
addEventListener("hashchange", () => location.reload());

function lost() {
  throw new Failure({ kind: "server_down" });
}

// An address from an earlier start must not lock out the tabs that work.
async function authorized(url, options) {
  const offered = sessionStorage.offeredToken;
  const headers = { Authorization: `Bearer ${offered ?? localStorage.token}` };
  const response = await fetch(url, { ...options, headers }).catch(lost);
  if (!offered) return response;
  delete sessionStorage.offeredToken;
  if (response.status === 401) return authorized(url, options);
  localStorage.token = offered;
  return response;
}

async function request(method, path, { body, signal = AbortSignal.timeout(PATIENCE_MS), ...query } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await authorized(`/api/${path}${search.size ? `?${search}` : ""}`, {
    method,
    signal,
    body: JSON.stringify(body),
  });
  withdrawProblem("server_down");
  if (response.ok) {
    withdrawProblem("bad_token"); // another tab has brought the new one
    return response;
  }
  const ours = { kind: "internal", fields: { said: `HTTP ${response.status}` } };
  throw new Failure(await response.json().catch(() => ours));
}

export const call = async (...details) => (await request(...details)).json().catch(lost);

export const fileAt = async (path, query) => (await request("GET", path, query)).blob().catch(lost);

export const screenshotFile = (id) => fileAt("screenshot", { id });

export const replyUpdates = (name, signal) => updates("reply", { name, signal });

export async function* updates(path, query) {
  const response = await request("GET", path, query);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read().catch(lost)).done; ) {
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop();
    if (lines.length) yield JSON.parse(lines.at(-1)); // each line is the whole state
  }
}
