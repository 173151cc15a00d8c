// The filter box, and what else a page does better with JavaScript. OPS comes from ops.js.
"use strict";

/** A name without its case and underscores, so that "ResourceGather" is "resource_gather". */
const folded = (name) => name.toLowerCase().replaceAll("_", "");
/** A function's name without its module, which has many spellings. */
const lastPart = (name) => name.split(".").at(-1);

/** Returns a map from each op that has all the words to the name by which it was found. */
function opsWith(words) {
  const found = new Map();
  for (const op of OPS) {
    const names = [op.name, op.family, ...op.aliases, ...op.ported, ...op.scored];
    // A word without a dot is not looked for in modules, or "or" would match all of "torch".
    const has = (name, word) => folded(word.includes(".") ? name : lastPart(name)).includes(word);
    const matches = words.map((word) => names.find((name) => has(name, word)));
    if (matches.every(Boolean))
      found.set(op.name, matches.find((name) => name !== op.name && name !== op.family));
  }
  return found;
}

function setUpFilter(box) {
  const input = box.querySelector("input");
  const status = box.querySelector("[role=status]");
  const rows = [...document.querySelectorAll("[data-op]")];
  const groups = document.querySelectorAll(
    ":is(section section, details, .table-wrapper, tbody):has([data-op])",
  );
  const count = (some) => new Set(some.map((row) => row.dataset.op)).size;
  const shown = () => rows.filter((row) => !row.hidden);

  function filter() {
    const text = input.value.trim();
    const words = folded(text).split(/\s+/).filter(Boolean);
    let found = opsWith(words);
    if (!found.size) found = opsWith(words.map((word) => lastPart(word) || word));
    for (const row of rows) {
      row.hidden = !found.has(row.dataset.op);
      const label = row.querySelector("a")?.parentElement;
      if (label) label.dataset.foundAs = found.get(row.dataset.op) ?? "";
    }
    for (const group of groups) group.hidden = !group.querySelector("[data-op]:not([hidden])");
    for (const link of document.querySelectorAll(".families a, .toc-tree a"))
      link.hidden = Boolean(document.getElementById(link.hash.slice(1))?.hidden);

    const [some, all] = [count(shown()), count(rows)];
    const total = `${all} op${all === 1 ? "" : "s"}`;
    status.textContent = !some ? `No op matches “${text}”. ` : text ? `${some} of ${total}` : total;
    if (!some) {
      const link = status.appendChild(document.createElement("a"));
      const root = document.documentElement.dataset.content_root;
      link.href = `${root}search.html?q=${encodeURIComponent(text)}`;
      link.textContent = "Search the whole site";
    }
  }

  input.addEventListener("input", filter);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      filter();
    } else if (event.key === "Enter") {
      // It opens the op of that name, or the only one that is left.
      const exact = shown().find((row) => folded(row.dataset.op) === folded(input.value.trim()));
      (exact ?? (count(shown()) === 1 ? shown()[0] : null))?.querySelector("a")?.click();
    }
  });
  box.hidden = false;
  filter();
}

/** Says so above a table that is wider than the page. A phone shows no scroll bar. */
function pointOutScrolling(box) {
  const hint = Object.assign(document.createElement("p"), {
    className: "scroll-hint",
    textContent: "Scroll sideways for more columns →",
    hidden: true,
  });
  box.before(hint);
  const update = () => (hint.hidden = box.scrollWidth <= box.clientWidth + 1);
  new ResizeObserver(() => requestAnimationFrame(update)).observe(box);
}

/** Lets a long title wrap after an underscore. In the source, this markup would reach the search. */
function wrapAtUnderscores(text) {
  for (let at; (at = text.data.indexOf("_")) >= 0; ) {
    text = text.splitText(at + 1);
    text.before(document.createElement("wbr"));
  }
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".op-filter").forEach(setUpFilter);
  document.querySelectorAll(".table-wrapper").forEach(pointOutScrolling);
  const title = document.querySelector("h1")?.firstChild;
  if (title instanceof Text) wrapAtUnderscores(title);
});
