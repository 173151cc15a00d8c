// Puts the ops that a query names before Sphinx's own results, and lists each page once.
// OPS comes from ops.js; `folded` and `lastPart` from site.js.
"use strict";

/** Returns [page, anchor] for the rule in "gather: ... [index-in-range]", or for its id alone. */
function placesOfRule(query) {
  const bracketed = [...query.matchAll(/\[([\w-]+)\]/g)].map((match) => match[1]);
  const words = query.match(/[\w-]+/g) ?? [];
  // Outside brackets, a rule without a hyphen could be any word.
  const bare = words.filter((word) => words.length <= 2 && word.includes("-"));
  const rule = [...bracketed.reverse(), ...bare].find((id) =>
    OPS.some((op) => op.rules.includes(id)),
  );
  // A message starts with its op, and a traceback ends with the message.
  const heads = [...query.matchAll(/(\w+):/g)].map((match) => match[1]);
  const rank = (op) => (heads.lastIndexOf(op.name) + 1) * 2 + Number(words.includes(op.name));
  // Of siblings that share a rule, the plainest has the shortest name.
  return OPS.filter((op) => op.rules.includes(rule))
    .sort((a, b) => rank(b) - rank(a) || a.name.length - b.name.length)
    .map((op) => [`ops/${op.name}`, `#${rule}`]);
}

/** Returns [page, anchor] for the ops that have this name, here or in a framework. */
function placesOfName(query) {
  const wanted = query.replace(/\(.*/s, "").replace(/[`'"]/g, "").trim();
  const last = folded(lastPart(wanted));
  const likeness = (name) =>
    [name === wanted, folded(name) === folded(wanted), folded(lastPart(name)) === last].indexOf(true);
  const found = [];
  for (const op of OPS) {
    const kinds = [[op.name], op.aliases, op.ported, op.scored];
    // One function may serve several ops, as a top-k also sorts. It belongs to its namesake.
    const kinship = folded(op.name) === last ? 0 : folded(op.name).includes(last) ? 1 : 2;
    kinds.forEach((names, kind) => {
      const pages = [`ops/${op.name}`, `porting/${op.name}`];
      if (names === op.ported) pages.reverse();
      for (const like of names.map(likeness).filter((each) => each >= 0))
        found.push({ pages, order: like * 100 + Math.min(kind, 2) * 10 + kinship + kind / 10 });
    });
  }
  return found
    .sort((a, b) => a.order - b.order)
    .flatMap(({ pages }) => pages.map((page) => [page, ""]));
}

/** A result is [page, title, anchor, description, score, file, kind]. The last is shown first. */
function withOpsFirst(query, results) {
  const { docnames, filenames, titles } = Search._index;
  const resultAt = ([page, anchor]) => {
    const n = docnames.indexOf(page);
    const title = anchor ? `${titles[n]} > ${anchor.slice(1)}` : titles[n];
    return n < 0 ? [] : [[page, title, anchor, null, 100, filenames[n], "title"]];
  };
  const ranked = [
    ...[...placesOfRule(query), ...placesOfName(query)].flatMap(resultAt),
    // An op's function in each backend is a result for its page.
    ...results.reverse().flatMap((each) => (each[6] === "object" ? resultAt([each[0], ""]) : [each])),
  ];
  const seen = new Set();
  return ranked.filter(([page]) => !seen.has(page) && seen.add(page)).reverse();
}

// Only the search page has Search. This runs before the search does, since it is loaded earlier.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const search = Search._performSearch;
  Search._performSearch = (query, ...terms) => withOpsFirst(query, search(query, ...terms));
});
