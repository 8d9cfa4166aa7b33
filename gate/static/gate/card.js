// The config card: the gate's preview, the tool lists' defaults, and suggestions for the model fields.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const card = document.getElementById("card");
  if (!card) return;
  const form = card.closest("form");
  const words = card.dataset;
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  // The gate

  let latestPreview;

  async function showPreview() {
    const target = document.getElementById("gate-preview");
    latestPreview?.abort();
    const { signal } = (latestPreview = new AbortController());
    try {
      const body = new URLSearchParams(new FormData(form));
      const response = await fetch(words.previewUrl, { method: "POST", body, signal, redirect: "error" });
      if (!response.ok) throw new Error(response.statusText);
      target.innerHTML = await response.text();
    } catch {
      if (!signal.aborted) target.replaceChildren(element("p", { className: "warning", textContent: words.stale }));
    }
  }

  function dimUnusedLists() {
    const denylist = form.elements.gate_mode.value === "denylist";
    const used = { gate_allowlist: !denylist, gate_allowlist_extra: !denylist, gated_tools: denylist };
    for (const [name, inMode] of Object.entries(used)) {
      form.querySelector(`.field-${name}`).classList.toggle("unused", !(inMode && form.elements.hard_gate.checked));
    }
  }

  function followDefault(box) {
    const defaults = ["*", ...box.dataset.default.split(" ")];
    for (const other of form.elements[box.name]) {
      if (box.value === "*" && box.checked) other.checked = defaults.includes(other.value);
      else if (other.value === "*") other.checked = false;
    }
  }

  // Models

  const providers = [...document.getElementById("provider-names").options].map((option) => option.value);
  const listed = new Map();
  const providerField = (input) => input.closest("tr")?.querySelector("[data-provider]");

  // As Catalogue.split does on the server.
  function split(input) {
    const name = input.value.trim();
    const given = providerField(input)?.value.trim();
    if (given) return [given, name];
    const [first, ...rest] = name.split("/");
    if (rest.length && providers.includes(first)) return [first, rest.join("/")];
    const session = form.elements.session_model;
    return [(session.value.trim() || session.placeholder).split("/")[0], name];
  }

  function suggest(input) {
    const given = providerField(input)?.value.trim();
    const names = given
      ? (listed.get(given) ?? [])
      : [...listed].flatMap(([provider, models]) => models.map((model) => `${provider}/${model}`));
    const id = `${input.id}-suggestions`;
    const list = document.getElementById(id) ?? card.appendChild(element("datalist", { id }));
    list.replaceChildren(...names.map((value) => element("option", { value })));
    input.setAttribute("list", id);
  }

  function faultOf(input) {
    const [provider, model] = split(input);
    if (!model) return "";
    if (!providers.includes(provider)) return words.noProvider;
    return listed.has(provider) && !listed.get(provider).includes(model) ? words.unlisted : "";
  }

  function warn(input) {
    const fault = faultOf(input);
    const shown = input.parentElement.querySelector(".unlisted");
    if (shown?.firstChild.data === fault) return; // Replacing the button under the pointer would lose the click.
    shown?.remove();
    if (!fault) return;
    const clear = element("button", { type: "button", className: "button", textContent: words.clear });
    clear.addEventListener("click", () => {
      input.value = "";
      input.focus();
      showModels();
    });
    input.parentElement.appendChild(element("span", { className: "warning unlisted" })).append(fault, clear);
  }

  function showModels() {
    for (const input of form.querySelectorAll("[data-model]:not([name*=__prefix__])")) {
      suggest(input);
      warn(input);
    }
  }

  async function listModels(waiting) {
    for (let provider; (provider = waiting.shift()); ) {
      const answer = await fetch(`${words.modelsUrl}?${new URLSearchParams({ provider })}`)
        .then((response) => response.json())
        .catch(() => ({}));
      if (answer.models) {
        listed.set(provider, answer.models);
        showModels();
      } else {
        const textContent = `${provider}: ${words.unasked} ${answer.error ?? ""}`;
        document.getElementById("provider-faults").append(element("p", { className: "warning", textContent }));
      }
    }
  }

  // A warning that appeared during a click would move its target away from the pointer.
  let clickOver = Promise.resolve();
  form.addEventListener("pointerdown", () => {
    clickOver = new Promise((done) => {
      for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(done), { once: true });
    });
  });

  form.addEventListener("change", ({ target }) => {
    if (target.dataset.default) followDefault(target);
    if (target.closest("#models")) clickOver.then(showModels);
    if (target.closest("#gate, .field-tool_name")) {
      dimUnusedLists();
      showPreview();
    }
  });
  document.addEventListener("formset:added", showModels);

  dimUnusedLists();
  showPreview(); // After an error, or a step back, the form holds edits that are not saved.
  showModels();
  // Three at a time, since dead providers must not take all of the browser's connections to this server.
  const waiting = [...providers];
  for (let lane = 0; lane < 3; lane++) listModels(waiting);
});
