// The pages keep the theme in a cookie, and Django admin in localStorage. This makes them one choice.
"use strict";

localStorage.setItem("theme", document.cookie.match(/(?:^|; )theme=(light|dark)\b/)?.[1] ?? "auto");
new MutationObserver(([{ target }]) => {
  document.cookie = `theme=${target.dataset.theme}; path=/; max-age=${365 * 24 * 60 * 60}; samesite=lax`;
}).observe(document.documentElement, { attributeFilter: ["data-theme"] });
