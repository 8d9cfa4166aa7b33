// Listens for changes, shows when the connection is lost, and updates the page only if it is behind.

import { known, showWaiting, update } from "./regions.js";

const NO_ACCESS = 4403;
const SILENCE_MS = 10_000;
const STEP_MS = 400;
const LONGEST_WAIT_MS = 5000;

const draft = document.getElementById("draft");
const has = (selector) => Boolean(document.querySelector(selector));

const handlers = {
  hello({ chains }) {
    setState("open");
    catchUp(chains, "[data-busy]");
  },
  beat({ chains, waiting }) {
    showWaiting(waiting);
    catchUp(chains, "[data-busy=terminal]");
  },
  event({ chain, seq, goalId }) {
    if (seq <= known[chain]) return;
    if (seq === known[chain] + 1 && goalId && concernsAnotherGoal(goalId)) known[chain] = seq;
    else update();
  },
  step({ goalId }) {
    if (!concernsAnotherGoal(goalId) && (has("[data-follows-steps]") || !goalId)) update(STEP_MS);
  },
  draft({ text, continues }) {
    if (!draft) return;
    const paragraph = draft.querySelector("p");
    paragraph.textContent = (continues ? paragraph.textContent : "") + text;
    draft.hidden = false;
    draft.dataset.after = lastReply();
  },
};

function concernsAnotherGoal(goalId) {
  const subject = document.querySelector("[data-goal]");
  return Boolean(subject) && subject.dataset.goal !== (goalId ?? "");
}

// Steps are in no chain, so a page that shows an agent at work asks again whenever some may not have been pushed.
function catchUp(chains, atWork) {
  const lostABoard = chains.boards < known.boards; // the sum over all that the reader may see
  if (lostABoard || Object.entries(chains).some(([chain, length]) => length > known[chain])) update();
  else if (has(atWork) && !document.hidden) update(STEP_MS);
}

function lastReply() {
  return [...document.querySelectorAll("#feed .agent")].at(-1)?.parentElement.id ?? "";
}

function setState(state) {
  document.body.dataset.connection = state;
}

export function connect(path, failures = 0) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
  let silence;
  const end = (code) => {
    clearTimeout(silence);
    socket.onclose = socket.onmessage = null;
    socket.close();
    setState(code === NO_ACCESS ? "refused" : "lost");
    // One more try, since signing in again or changing the password replaces the session.
    if (code === NO_ACCESS && failures > 0) return;
    const waitMs = Math.min(LONGEST_WAIT_MS, 500 * 2 ** failures) * (0.5 + Math.random() / 2);
    setTimeout(() => connect(path, failures + 1), waitMs);
  };
  // A network that has gone away closes nothing, but the heartbeat stops.
  const expectMore = () => {
    clearTimeout(silence);
    silence = setTimeout(end, SILENCE_MS);
  };
  socket.onclose = ({ code }) => end(code);
  socket.onmessage = ({ data }) => {
    failures = 0;
    expectMore();
    const message = JSON.parse(data);
    handlers[message.type](message);
  };
  expectMore();
}

document.addEventListener("page:updated", () => {
  if (draft && (draft.dataset.after !== lastReply() || !has("#agent-busy"))) draft.hidden = true;
});
