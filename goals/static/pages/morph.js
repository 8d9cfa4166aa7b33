// Makes part of the page equal to what the server sent, while keeping the nodes that are already there, and with
// them focus, scroll position, typed text and open details.
//
//   data-continues  the server sent only what comes after the children that are here
//   data-keep       the element loads its own content, which stays for as long as its id does
//   data-local      the browser added this node, and the server knows nothing of it
//   data-card       a request for a person, which keeps its place when it is no longer listed

const TYPED = "form[method=post] :is(textarea, input:not([type=hidden], [type=radio], [type=checkbox])), textarea[form]";

export function morph(current, wanted) {
  if (!(current instanceof Element)) {
    if (current.nodeValue !== wanted.nodeValue) current.nodeValue = wanted.nodeValue;
  } else if (wanted.hasAttribute("data-continues")) {
    current.append(...[...wanted.children].filter(({ id }) => !document.getElementById(id)));
  } else if (!current.hasAttribute("data-keep")) {
    copyAttributes(current, wanted);
    morphChildren(current, wanted);
  }
}

function copyAttributes(current, wanted) {
  for (const name of new Set([...current.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" && current.hasAttribute("data-toggled")) continue;
    if (name === "tabindex" && current === document.activeElement) continue; // or it would lose the focus
    if (name === "data-toggled" || current.getAttribute(name) === value) continue;
    if (value !== null) current.setAttribute(name, value);
    else if (name !== "open") current.removeAttribute(name);
  }
}

function morphChildren(current, wanted) {
  const unused = [...current.childNodes].filter((node) => !node.dataset || !("local" in node.dataset));
  const pairs = [...wanted.childNodes].map((node) => {
    const index = unused.findIndex((old) => old.nodeName === node.nodeName && old.id === node.id);
    return [index < 0 ? null : unused.splice(index, 1)[0], node];
  });
  const orphans = unused.filter((node) => holdsTypedText(node) || holdsCard(node));
  for (const node of unused) {
    if (!orphans.includes(node)) node.remove();
    else if (!holdsCard(node)) node.setAttribute("data-outdated", "");
  }
  const staysPut = (node) => orphans.includes(node) || (node.dataset && "local" in node.dataset);
  let next = current.firstChild;
  for (const [old, node] of pairs) {
    // An element passes over text, which is moved later. Otherwise it could end up before one that stays put.
    while (next && (staysPut(next) || (node instanceof Element && !(next instanceof Element)))) next = next.nextSibling;
    if (old && old === next) next = next.nextSibling;
    else if (old && current.moveBefore) current.moveBefore(old, next);
    else current.insertBefore(old ?? node, next);
    if (old) morph(old, node);
  }
}

function holdsCard(node) {
  return node instanceof Element && Boolean(node.matches("[data-card]") || node.querySelector("[data-card]"));
}

function holdsTypedText(node) {
  return node instanceof Element && [...node.querySelectorAll(TYPED)].some((field) => field.value !== field.defaultValue);
}

// The server may open details, but never against the reader's own choice, and never closes them.
document.addEventListener("click", ({ target }) => {
  target.closest("summary")?.parentElement.setAttribute("data-toggled", "");
});
