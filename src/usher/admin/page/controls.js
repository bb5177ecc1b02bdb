// The buttons that the page has under `usher dev`.

/** @import { Dev } from "./status.js" */

import { html, update } from "./dom.js";

const RATES = [0, 2, 10];
const ORDERS = { heal: "Up", cut: "Cut", silence: "Silent" };

export class Controls {
  #root;
  #body = html("div", "controls");
  #refusal = html("p", { class: "critical", role: "alert" });

  /**
   * @param {HTMLElement} root
   * @param {() => void} onChange
   */
  constructor(root, onChange) {
    this.#root = root;
    root.append(this.#body, this.#refusal);
    root.addEventListener("click", async ({ target }) => {
      const order = target instanceof HTMLElement && target.dataset.order;
      if (!order) return;
      try {
        const reply = await fetch(`dev/${order}`, { method: "POST", headers: { "usher-dev": "1" } });
        this.#refusal.textContent = reply.ok ? "" : await reply.text();
      } catch {
        this.#refusal.textContent = "usher dev did not answer.";
      }
      onChange();
    });
  }

  /**
   * @param {Dev} dev
   * @param {string} here
   * @param {boolean} isKnown Whether `usher dev` still answers. If not, no button is shown as in force.
   */
  draw({ rate, regions }, here, isKnown) {
    this.#root.hidden = false;
    const rates = RATES.map((each) =>
      choice(`traffic/${each}`, each ? `${each}/s` : "Off", isKnown && each === rate),
    );
    const once = html("button", { type: "button", "data-order": "traffic/once" }, "Send one");
    const links = regions.map(({ name, order, page }) => {
      const label = name === here ? html("span", "", name) : html("a", { href: page }, name);
      const orders = Object.entries(ORDERS).map(([verb, text]) =>
        choice(`${verb}/${name}`, text, isKnown && verb === order),
      );
      return group(name, label, orders);
    });
    const traffic = group("Traffic", html("span", "", "Traffic"), rates);
    traffic.append(once);
    update(this.#body, [traffic, ...links]);
  }
}

/**
 * @param {string} order
 * @param {string} text
 * @param {boolean} isInForce
 */
function choice(order, text, isInForce) {
  return html("button", { type: "button", "data-order": order, "aria-pressed": String(isInForce) }, text);
}

/**
 * @param {string} name
 * @param {HTMLElement} label
 * @param {HTMLElement[]} choices
 */
function group(name, label, choices) {
  return html("div", { role: "group", "aria-label": name }, label, html("div", "choices", ...choices));
}
