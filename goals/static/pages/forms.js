// Forms that are sent in place. A refusal appears beside its field or else its form, and what was typed stays.

import { update } from "./regions.js";
import { letCardsGo } from "./steady.js";

const SEARCH_MS = 200;
const sentText = new WeakMap();

function showRefusal(form, refusal) {
  const field = [...form.elements].find(({ name }) => name && name === refusal.dataset.field);
  if (form.isConnected && field?.matches("form :is(.field, .form) *")) pointAt(field, refusal);
  // A form that an update has taken away meanwhile has nothing to stand beside.
  else if (!form.isConnected || form.closest(".page-head, #board-head")) document.getElementById("toasts").append(refusal);
  else (form.parentElement.matches(".actions") ? form.parentElement : form).after(refusal);
  htmx.process(refusal);
  refusal.scrollIntoView({ block: "nearest" });
}

function pointAt(field, refusal) {
  field.after(refusal);
  for (let fold = field.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  field.focus();
}

function refusalFrom(xhr) {
  const template = document.createElement("template");
  template.innerHTML = xhr.responseText;
  const general = document.getElementById("unsent").content.firstElementChild;
  return template.content.querySelector("[data-refusal]") ?? general.cloneNode(true);
}

function clear(form) {
  // Whatever was typed while the request was on its way belongs to the next message.
  const area = form.querySelector("textarea");
  const sent = sentText.get(form);
  const rest = area?.value.startsWith(sent) ? area.value.slice(sent.length) : area?.value;
  form.reset();
  if (rest) area.value = rest;
  form.closest(".menu")?.removeAttribute("open");
}

// The server carries out the same form only once. Typing the same words again makes it another.
let edits = 0;
document.addEventListener("input", () => edits++);
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "post") detail.parameters.edits = edits;
});

document.addEventListener("htmx:beforeRequest", ({ target: form }) => {
  if (!form.matches("form")) return;
  for (const refusal of document.querySelectorAll("[data-refusal]")) refusal.remove();
  sentText.set(form, form.querySelector("textarea")?.value);
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.getResponseHeader("HX-Retarget")) detail.shouldSwap = true;
});

document.addEventListener("htmx:afterRequest", ({ detail: { xhr, requestConfig } }) => {
  const form = requestConfig.elt;
  if (!form.matches("form") || xhr.getResponseHeader("HX-Retarget") || xhr.getResponseHeader("HX-Redirect")) return;
  if (xhr.status === 204) clear(form);
  else showRefusal(form, refusalFrom(xhr));
  update();
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  // While an input method is composing, Enter chooses a character.
  if (key !== "Enter" || !target.matches("textarea") || event.isComposing) return;
  const plainEnterSends = "enterSends" in target.dataset && !event.shiftKey && matchMedia("(hover: hover), (pointer: none)").matches;
  if (plainEnterSends || event.ctrlKey || event.metaKey) {
    event.preventDefault();
    target.form?.requestSubmit();
  }
});

// Tabs, pages and filters change the address and then update the regions, so that the composer is left alone.

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  if (link.closest(".pager")) link.closest(".panel, main").querySelector(".tabs, h1").scrollIntoView({ block: "center" });
  followAddress();
});

for (const type of ["input", "submit"]) {
  document.addEventListener(type, (event) => {
    const form = event.target.closest("form[data-in-place]");
    if (!form) return;
    event.preventDefault();
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
    update(SEARCH_MS);
  });
}

addEventListener("popstate", followAddress);

function followAddress() {
  document.querySelector("form[data-in-place]")?.reset();
  letCardsGo();
  update();
}

document.getElementById("revision")?.addEventListener("input", ({ currentTarget: form }) => {
  const { objective, depth } = form.elements;
  const newObjective = ![objective.defaultValue.trim(), ""].includes(objective.value.trim());
  const redirected = newObjective || Boolean(depth.value && !depth.selectedOptions[0].defaultSelected);
  for (const proposal of form.querySelectorAll("[data-if-redirected]")) {
    proposal.hidden = proposal.dataset.ifRedirected !== String(redirected);
  }
});
