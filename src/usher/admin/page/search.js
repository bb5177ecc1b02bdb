// The search for a match, in every region.

/** @import { Search } from "./status.js" */

import { byId, html, update } from "./dom.js";
import * as tables from "./tables.js";

const TIMEOUT_MS = 10_000;

export function startSearch() {
  const [input, results] = [/** @type {HTMLInputElement} */ (byId("search-text")), byId("found")];
  let latest = 0;

  /** @param {string} text */
  async function find(text) {
    try {
      const url = `search.json?${new URLSearchParams({ q: text })}`;
      const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (!reply.ok) throw new Error(await reply.text());
      return tables.found(/** @type {Search} */ (await reply.json()));
    } catch (error) {
      return [html("p", "note problem critical", `The search failed. ${error}`)];
    }
  }

  byId("search").addEventListener("submit", async (event) => {
    event.preventDefault();
    const [text, own] = [input.value.trim(), ++latest];
    update(results, text ? [html("p", "note", "Searching…")] : []);
    const found = text ? await find(text) : [];
    // An earlier search may answer after a later one.
    if (own === latest) update(results, found);
  });
}
