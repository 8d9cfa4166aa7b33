// Nothing that decides moves under the pointer, so that a click is never on something that was not read.

const SHIELD_MS = 1200;
const LINGER_MS = 60_000;
const endedAt = new WeakMap();

let pointer = null;
for (const type of ["pointermove", "pointerdown"]) addEventListener(type, ({ x, y }) => (pointer = [x, y]));

const under = (selector) => (pointer && document.elementFromPoint(...pointer)?.closest(selector)) ?? null;
const deciding = () => under("form[method=post] button");
const meaning = (button) => button && `${button.form.action} ${button.form.elements.round?.value} ${button.outerHTML}`;
const cards = () => [...document.querySelectorAll("[data-card]")];

/** Call before changing the page, and call what it returns afterwards. */
export function holdSteady() {
  const heights = cards().map((card) => [card, card.getBoundingClientRect().height]);
  const card = under("[data-card]");
  const top = card?.getBoundingClientRect().top;
  const aimedAt = meaning(deciding());
  return () => {
    for (const [each, height] of heights) if (each.querySelector("[data-ending]")) each.style.minHeight = `${height}px`;
    if (card?.isConnected) (card.closest(".scroller") ?? window).scrollBy(0, card.getBoundingClientRect().top - top);
    // Where scrolling could not make up for it, the button that has arrived takes no click for a moment.
    const button = deciding();
    if (meaning(button) !== aimedAt) button?.animate({ pointerEvents: ["none", "none"], opacity: [0.3, 1] }, SHIELD_MS);
  };
}

/** The ids of the cards to ask the server about. One that ended a while ago is let go, unless the pointer is near. */
export function keptCards() {
  for (const card of cards().filter((each) => each.querySelector("[data-ending]"))) {
    if (!endedAt.has(card)) endedAt.set(card, Date.now());
    if (Date.now() - endedAt.get(card) > LINGER_MS && !card.parentElement.matches(":hover")) delete card.dataset.card;
  }
  return cards().map(({ id }) => id);
}

export function letCardsGo() {
  for (const card of cards()) delete card.dataset.card;
}

let afterSwap;
document.addEventListener("htmx:beforeSwap", () => (afterSwap = holdSteady()));
document.addEventListener("htmx:afterSwap", () => afterSwap());
