// A Copy button copies the text of the element before it.
"use strict";

document.addEventListener("click", async ({ target: button }) => {
  if (!button.dataset.copy) return;
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // Over plain HTTP a page has no navigator.clipboard.
  if (navigator.clipboard) await navigator.clipboard.writeText(text.textContent);
  else if (!document.execCommand("copy")) return;
  button.textContent = button.dataset.copy;
});
