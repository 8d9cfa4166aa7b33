// What every page does: the theme, menus, messages and shortcuts.

import "./forms.js";
import { localiseTimes } from "./regions.js";
import { connect } from "./socket.js";

const YEAR_SECONDS = 365 * 24 * 60 * 60;

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.cookie = `theme=${theme}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
  for (const button of document.querySelectorAll("[data-set-theme]")) {
    button.setAttribute("aria-pressed", button.dataset.setTheme === theme);
  }
}

function closeMenusAwayFrom(target) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target)) menu.open = false;
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.setTheme) setTheme(target.dataset.setTheme);
  target.closest("[data-dismiss]")?.parentElement.remove();
  target.closest(".toasts [data-refusal]")?.remove();
  closeMenusAwayFrom(target);
});

// An open menu would cover what the keyboard moves on to.
document.addEventListener("keyup", ({ key, target }) => key === "Tab" && closeMenusAwayFrom(target));

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const search = document.querySelector("[aria-keyshortcuts='/']");
  if (key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
  const menu = document.querySelector(".menu[open]");
  if (key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

document.getElementById("toasts").addEventListener("animationend", ({ target }) => target.remove());
document.addEventListener("htmx:afterSwap", () => localiseTimes(document));

localiseTimes(document);
if (document.body.dataset.socket) connect(document.body.dataset.socket);
