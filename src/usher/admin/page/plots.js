// The plots of rate, latency and errors. Pointing at one, touching it, or the arrow keys read out a moment in
// all three, which hold still meanwhile.

/** @import { Overview, Summary } from "./status.js" */

import { html, svg, update } from "./dom.js";
import { clock, latency, number } from "./format.js";
import { LONGEST_HOLD_MS } from "./hold.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone
 * @property {(step: Summary) => number | null} read
 * @property {(step: Summary) => number} [count] To show above the plot, in place of what is plotted.
 */
/** @typedef {{ title: string, write: (value: number | null) => string, least: number, series: Series[] }} Plot */

/** A young process fills the width with its first minute, rather than a corner of five. */
const FEWEST_STEPS = 30;

/** @param {number | null} rate */
const perSecond = (rate) => `${number(rate)}/s`;

/**
 * @param {string} name
 * @param {string} tone
 * @param {(step: Summary) => number} count
 * @returns {Series}
 */
const rate = (name, tone, count) => ({ name, tone, read: (step) => count(step) / step.seconds });

/** @type {typeof rate} Errors are few, and "2" is easier to read than "0.033/s". */
const errors = (name, tone, count) => ({ ...rate(name, tone, count), count });

/** @type {Plot[]} */
const PLOTS = [
  {
    title: "Rate",
    write: perSecond,
    least: 1,
    series: [
      rate("requests", "accent", (step) => step.allocated + step.full + step.refused + step.failed),
      rate("allocated", "good", (step) => step.allocated),
    ],
  },
  {
    title: "Latency",
    write: latency,
    least: 10,
    series: [
      { name: "median", tone: "accent", read: (step) => step.p50Ms },
      { name: "p99", tone: "second", read: (step) => step.p99Ms },
    ],
  },
  {
    title: "Errors",
    write: perSecond,
    least: 1,
    series: [
      errors("failed", "critical", (step) => step.failed),
      errors("no server", "warning", (step) => step.full),
      errors("refused", "notice", (step) => step.refused),
    ],
  },
];

export class Plots {
  /** How many steps ago the moment being read out is. With none, the figures are the last minute's. */
  #ago = /** @type {number | null} */ (null);
  #steps = FEWEST_STEPS;
  #heldUntil = 0;
  /** The latest data, and that which is drawn. */
  #fresh = /** @type {[Overview, string] | null} */ (null);
  #shown = this.#fresh;
  #root;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    /** @param {PointerEvent} event */
    const point = ({ target, clientX }) => {
      const box = target instanceof Element ? target.closest(".canvas")?.getBoundingClientRect() : undefined;
      this.#point(box ? Math.round(((box.right - clientX) / box.width) * (this.#steps - 1)) : null);
    };
    root.addEventListener("pointermove", point);
    // A finger leaves as soon as it is lifted, so its moment is read out until something else is touched.
    document.addEventListener("pointerdown", point);
    root.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || this.#point(null));
    root.addEventListener("focusout", ({ relatedTarget }) => {
      if (!(relatedTarget instanceof Node && root.contains(relatedTarget))) this.#point(null);
    });
    root.addEventListener("keydown", (event) => {
      const now = this.#ago ?? -1;
      /** @type {Record<string, number | null>} */
      const moves = { ArrowLeft: now + 1, ArrowRight: now - 1, Home: this.#steps, End: 0, Escape: null };
      const to = moves[event.key];
      if (to === undefined) return;
      event.preventDefault();
      this.#point(to);
    });
  }

  /** @param {number | null} ago */
  #point(ago) {
    this.#ago = ago === null ? null : Math.max(0, Math.min(ago, this.#steps - 1));
    this.#heldUntil = performance.now() + LONGEST_HOLD_MS;
    this.#redraw();
  }

  get isHeld() {
    return this.#ago !== null;
  }

  get element() {
    return this.#root;
  }

  /**
   * @param {Overview} overview
   * @param {string} time
   */
  draw(overview, time) {
    this.#fresh = [overview, time];
    if (performance.now() >= this.#heldUntil) this.#ago = null;
    this.#redraw();
  }

  #redraw() {
    if (!this.isHeld) this.#shown = this.#fresh;
    if (!this.#shown) return;
    const [overview, time] = this.#shown;
    this.#steps = Math.max(overview.plot.length, FEWEST_STEPS);
    update(
      this.#root,
      PLOTS.map((plot) => this.#figure(plot, overview, time)),
    );
  }

  /**
   * @param {Plot} plot
   * @param {Overview} overview
   * @param {string} time
   */
  #figure({ title, write, least, series }, { plot: steps, lastMinute }, time) {
    const [ago, last, seconds] = [this.#ago, this.#steps - 1, steps[0]?.seconds ?? 2];
    const shown = ago === null ? lastMinute : steps.at(-1 - ago);
    const when = ago === null ? "Last minute" : clock(Date.parse(time) - (ago + 1) * seconds * 1000);
    const top = roundUp(
      Math.max(least, ...series.flatMap(({ read }) => steps.map((step) => read(step) ?? 0))),
    );
    const readings = series.map(({ name, tone, read, count }) => ({
      name,
      tone,
      text: shown && count ? number(count(shown)) : write(shown ? read(shown) : null),
    }));

    const lines = series.map(({ tone, read }) => {
      const d = path(steps.map(read), this.#steps - steps.length, top);
      return svg("path", { class: `line ${tone}`, d });
    });
    const canvas = {
      class: "canvas",
      viewBox: `0 0 ${last} 100`,
      preserveAspectRatio: "none",
      tabindex: 0,
      role: "slider",
      "aria-label": `${title} over time`,
      "aria-valuemin": -last,
      "aria-valuemax": 0,
      "aria-valuenow": -(ago ?? 0),
      "aria-valuetext": `${when}: ${readings.map(({ name, text }) => `${name} ${text}`).join(", ")}`,
    };
    const figures = readings.map(({ name, tone, text }) =>
      html("div", tone, html("dt", "", name), html("dd", "", text)),
    );
    const length = this.#steps * seconds;
    return html(
      "section",
      { class: "plot", "aria-label": title },
      html("div", "title", html("h2", "", title), html("p", "", when)),
      html("dl", "", ...figures),
      html(
        "div",
        "chart",
        html(
          "div",
          "scale",
          ...[top, top / 2].map((value) => html("span", "", write(value))),
          html("span", "", "0"),
        ),
        svg(
          "svg",
          canvas,
          svg("path", { class: "grid", d: `M0 0H${last}M0 50H${last}M0 100H${last}` }),
          ...lines,
          ago !== null && svg("path", { class: "cursor", d: `M${last - ago} 0V100` }),
        ),
        html(
          "div",
          "times",
          html("span", "", length < 120 ? `${length} s ago` : `${number(length / 60)} min ago`),
          html("span", "", ago === null ? "now" : "held"),
        ),
      ),
    );
  }
}

/**
 * A line with a gap wherever there is no value. A value that stands alone is a dot.
 * @param {(number | null)[]} values
 * @param {number} left
 * @param {number} top
 */
function path(values, left, top) {
  const pieces = values.map((value, at) => {
    if (value === null) return "";
    const point = `${left + at} ${(100 - (value / top) * 100).toFixed(1)}`;
    return (values[at - 1] ?? null) === null ? `M${point}h0` : `L${point}`;
  });
  return pieces.join("");
}

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}
