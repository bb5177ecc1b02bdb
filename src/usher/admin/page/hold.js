// Keeps a part of the page still while someone points at it, or has touched it.

/** A pointer that was left lying there must not hide what happens for ever. */
export const LONGEST_HOLD_MS = 60_000;

/** @template Data */
export class Hold {
  #element;
  #heldUntil = 0;
  #shown = /** @type {Data | undefined} */ (undefined);

  /**
   * @param {HTMLElement} element
   * @param {() => void} onChange
   */
  constructor(element, onChange) {
    this.#element = element;
    /** @param {boolean} isHeld */
    const set = (isHeld) => {
      const wasHeld = this.isHeld;
      this.#heldUntil = isHeld ? performance.now() + LONGEST_HOLD_MS : 0;
      if (isHeld !== wasHeld) onChange();
    };
    element.addEventListener("pointermove", () => set(true));
    // A finger leaves as soon as it is lifted, so its hold lasts until something else is touched.
    element.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || set(false));
    document.addEventListener("pointerdown", ({ target }) =>
      set(target instanceof Node && element.contains(target)),
    );
  }

  get isHeld() {
    return performance.now() < this.#heldUntil;
  }

  get element() {
    return this.#element;
  }

  /**
   * What to draw: `fresh`, or what was drawn when the hold began.
   * @param {Data} fresh
   */
  choose(fresh) {
    if (!this.isHeld || this.#shown === undefined) this.#shown = fresh;
    this.#element.closest("section")?.classList.toggle("held", this.isHeld);
    return this.#shown;
  }
}
