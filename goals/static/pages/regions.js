// Fetches the regions of the page that is open, from its own address, and works them in. One request at a time.

import { morph } from "./morph.js";
import { holdSteady, keptCards } from "./steady.js";

const GAP_MS = 150;
const RETRY_MS = 3000;
const POLL_MS = 1000;
const [thisYear, otherYears] = [undefined, "numeric"].map((year) => new Intl.DateTimeFormat(document.documentElement.lang, {
  year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
}));
const title = document.getElementById("waiting")?.textContent ? document.title.replace(/^\S+ /, "") : document.title;

let timer = null;
let dueAt = Infinity;
let fetching = false;

export const isLive = Boolean(document.getElementById("chains"));

/** The lengths of the audit chains that the page is known to be up to date with. */
export let known = lengths();

export function update(withinMs = 0) {
  if (!isLive || performance.now() + withinMs >= dueAt) return;
  dueAt = performance.now() + withinMs;
  if (!fetching) schedule(withinMs);
}

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[data-local-time]")) {
    const moment = new Date(time.dateTime);
    time.textContent = (moment.getFullYear() === new Date().getFullYear() ? thisYear : otherYears).format(moment);
  }
}

export function showWaiting(label) {
  document.getElementById("waiting").textContent = label;
  document.title = label ? `(${label}) ${title}` : title;
}

function lengths() {
  return JSON.parse(document.getElementById("chains")?.dataset.lengths ?? "{}");
}

function schedule(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(async () => {
    [fetching, dueAt] = [true, Infinity];
    await fetchRegions().catch(() => update(RETRY_MS));
    fetching = false;
    if (dueAt < Infinity) schedule(Math.max(GAP_MS, dueAt - performance.now()));
  }, delayMs);
}

async function fetchRegions() {
  const [address, cards] = [location.href, keptCards()];
  const headers = {
    // The length of the organisation's chain, which is where a redaction of what the feed holds would be recorded.
    "Live-Since": Object.entries(known).find(([chain]) => chain.startsWith("org-"))?.[1] ?? 0,
    "Live-After": document.querySelector("#feed > :last-child")?.dataset.position ?? 0,
    "Live-Cards": cards.join(" "),
  };
  const response = await fetch(address, { headers, cache: "no-store" });
  if (response.status >= 500) throw new Error(response.statusText);
  if (response.status === 404) document.body.dataset.connection = "refused";
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  if (!response.ok || address !== location.href) return;
  // A card of which the server says nothing, as when the reader has lost its board, does not keep its place.
  for (const id of cards) if (!template.content.getElementById(id)) document.getElementById(id)?.removeAttribute("data-card");
  apply(template.content);
}

function apply(fragment) {
  const focused = document.activeElement;
  const around = [...document.querySelectorAll("[id]:not(form, details)")].filter((each) => each.contains(focused));
  const steady = holdSteady();
  localiseTimes(fragment);
  for (const wanted of [...fragment.children]) {
    const current = document.getElementById(wanted.id);
    if (!current) continue;
    morph(current, wanted);
    htmx.process(current);
  }
  steady();
  if (document.activeElement !== focused) refocus(focused, around);
  known = lengths();
  showWaiting(document.getElementById("waiting").textContent);
  document.dispatchEvent(new Event("page:updated"));
  poll();
}

/** For progress that is no event, and so is not pushed. */
function poll() {
  if (document.querySelector("[data-polls]")) update(POLL_MS);
}

function refocus(focused, around) {
  // When the focused control is gone, the keyboard goes on from where it was, not from the top of the page.
  const fallback = around.findLast((each) => each.isConnected);
  if (!focused.isConnected && fallback) fallback.tabIndex = -1;
  (focused.isConnected ? focused : fallback)?.focus({ preventScroll: true });
}

poll();
