// Reviewing a result on its goal's page: notes on lines of the diff, and the keys. No key decides anything by itself.

const WORK = ":is(#state, #all-changes)";
const CHANGED_LINES = `${WORK} .code > :is(.good, .bad):not(#map :not(.to-read) > .code > *)`;
const TO_READ = "#map .to-read .code > span, #state > .card-body .code > span, :is(#look-at, #exam, #state > .card-body) .notice";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
// An earlier round's diff stays on the page for as long as it holds a note.
const current = (selector) => all(selector).filter((each) => !each.closest("[data-outdated]"));
const notesForm = () => current("[data-takes-notes]")[0];
const hasUnsentNotes = () => all(".line-note").some((note) => note.value.trim());

function goTo(element, block = "nearest") {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

// Notes. Each is a field of the form that sends the work back, though it stands under its line.

function noteOn(line) {
  const form = notesForm();
  if (!form || !line.matches(`${WORK} .code > span:not([data-outdated] *)`) || !(line.dataset.line || line.dataset.old)) return;
  const name = `note:${line.dataset.old ? `-${line.dataset.old}` : `+${line.dataset.line}`}:${line.closest(".diff").dataset.path}`;
  let note = form.elements[name];
  if (!note) {
    note = one("#line-note").content.firstElementChild.cloneNode();
    note.name = name;
    note.setAttribute("form", form.id);
    line.after(note);
    form.closest("details").open = true; // its button and its refusals are there
  }
  goTo(note);
}

document.addEventListener("click", ({ target, offsetX }) => {
  if (target.matches(".code > span") && offsetX < parseFloat(getComputedStyle(target, "::before").width)) noteOn(target);
});

function leave(field) {
  if (!field.matches(".line-note")) return field.blur();
  goTo(field.previousElementSibling);
  if (!field.value.trim()) field.remove();
}

document.addEventListener("htmx:confirm", (event) => {
  const decidesOtherwise = event.target.matches(".choices form") && ![undefined, event.target].includes(notesForm());
  if (decidesOtherwise && hasUnsentNotes() && !confirm(notesForm().dataset.takesNotes)) event.preventDefault();
});

addEventListener("beforeunload", (event) => hasUnsentNotes() && event.preventDefault());

// Once the page shows what came of a decision, Enter leads on to the next goal.

let decidedIn = null;
document.addEventListener("htmx:afterRequest", ({ detail: { xhr, requestConfig } }) => {
  if (xhr.status !== 204 || !requestConfig.elt.matches(".choices form")) return;
  for (const note of all(".line-note")) note.remove();
  decidedIn = requestConfig.elt;
});

document.addEventListener("page:updated", () => {
  if (!decidedIn || decidedIn.isConnected) return;
  decidedIn = null;
  if (!document.activeElement.matches("input, textarea")) goTo(one("#next-goal") ?? one("#state"));
});

// Keys

function step(by) {
  const lines = current(CHANGED_LINES);
  const at = lines.indexOf(document.activeElement);
  const line = at < 0 ? (lines.find((each) => each.getBoundingClientRect().top > 0) ?? lines[0]) : lines[at + by];
  if (line) goTo(line, "center");
}

function towardsConfirming() {
  if (one("#map .long:empty")) return; // its lines are on their way
  const unread = current(TO_READ).find((each) => !each.checkVisibility() || each.getBoundingClientRect().top > innerHeight - 16);
  const target = unread ?? current("[data-confirm] [role=alert]")[0] ?? current("#state .choices > :not(details) button")[0];
  if (target) goTo(target, unread ? "start" : "nearest");
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  a: () => noteOn(document.activeElement),
  s: () => current(".send-back textarea").forEach((field) => goTo(field, "center")),
  c: towardsConfirming,
  n: () => one("#next-goal")?.click(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Escape" && target.matches(".line-note, .send-back textarea")) leave(target);
  if (!Object.hasOwn(KEYS, key) || target.matches("input, textarea, select")) return;
  event.preventDefault();
  if (!event.repeat || "jk".includes(key)) KEYS[key]();
});

// On a phone the field would open below the screen.
document.addEventListener("click", (event) => {
  if (!event.target.matches(".send-back:not([open]) > summary")) return;
  event.preventDefault();
  goTo(event.target.parentElement.querySelector("textarea"), "center");
});
