// Making and updating elements. A string always becomes a text node, so nothing that a user named can be markup.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/**
 * @param {string} tag
 * @param {string | Record<string, string | number>} attributes A string is the class.
 * @param {...Child} children
 */
export function html(tag, attributes, ...children) {
  const all = typeof attributes === "string" ? { ...(attributes && { class: attributes }) } : attributes;
  return fill(document.createElement(tag), all, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Gives `parent` these children, changing only what differs. That keeps the focus, the selection and the scroll
 * position, and gives a screen reader nothing to repeat.
 * @param {Node} parent
 * @param {Node[]} children
 */
export function update(parent, children) {
  children.forEach((fresh, position) => {
    const old = parent.childNodes[position];
    if (!old) {
      parent.appendChild(fresh);
    } else if (old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName) {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      update(old, [...fresh.childNodes]);
    } else if (!old.isEqualNode(fresh)) {
      old.replaceWith(fresh);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

const GLYPHS = {
  good: "M5 8.2l2.2 2.2L11 6",
  warning: "M8 4.5v4.2M8 11.3v.2",
  critical: "M5.5 5.5l5 5M10.5 5.5l-5 5",
  notice: "M5 8h6",
};

/** @typedef {keyof typeof GLYPHS} Tone */

/**
 * A shape for each tone, so that colour is never the only sign.
 * @param {Tone} tone
 */
export function icon(tone) {
  const attributes = { class: `icon ${tone}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("circle", { cx: 8, cy: 8, r: 8 }), svg("path", { d: GLYPHS[tone] }));
}
