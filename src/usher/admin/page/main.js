// Fetches the status every second, and draws it.

/** @import { Status } from "./status.js" */
/** @import { Child, Tone } from "./dom.js" */

import { Controls } from "./controls.js";
import { byId, html, icon, update } from "./dom.js";
import { clock, number, span } from "./format.js";
import { Hold } from "./hold.js";
import { Plots } from "./plots.js";
import { startSearch } from "./search.js";
import * as tables from "./tables.js";

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 5000;
const MOST_PROBLEMS = 6;

const pause = byId("pause");
const onlyProblems = /** @type {HTMLInputElement} */ (byId("only-problems"));
const onlyFailures = /** @type {HTMLInputElement} */ (byId("only-failures"));
/** @type {Record<"recent" | "fleets", Hold<Status>>} */
const holds = { recent: new Hold(byId("recent"), draw), fleets: new Hold(byId("fleets"), draw) };
const plots = new Plots(byId("plots"));
const controls = new Controls(byId("dev"), refresh);

/** @type {Status} */
let status = JSON.parse(byId("first-status").textContent ?? "");
/** The buttons show what is in force, even while the rest is paused. */
let dev = status.dev;
let isLost = false;
let isPaused = false;

/**
 * @param {Tone} tone
 * @param {string} summary
 * @param {...Child} reason
 */
function finding(tone, summary, ...reason) {
  return html("div", `finding ${tone}`, icon(tone), html("strong", "", summary), html("p", "", ...reason));
}

function findings() {
  const { problems, allocation, time } = status;
  if (isLost) {
    return [finding("critical", "This replica is not answering", `What follows is from ${clock(time)}.`)];
  }
  const found = problems.slice(0, MOST_PROBLEMS).map(({ severity, summary, reason, since }) => {
    // It changes every second, which a screen reader would announce.
    const lasted = since && html("span", { "aria-hidden": "true" }, ` · for ${span(since, time)}`);
    return finding(severity, summary, reason, lasted);
  });
  const more = problems.slice(MOST_PROBLEMS).map((problem) => problem.summary);
  const named = more.slice(0, MOST_PROBLEMS).join("; ") + (more.length > MOST_PROBLEMS ? "; …" : "");
  if (more.length > 0) found.push(finding("notice", `And ${more.length} more`, named));
  if (found.length === 0) {
    const healthy = new Set(allocation?.regions.filter((r) => r.state === "healthy").map((r) => r.cluster))
      .size;
    const about = `${healthy} ${healthy === 1 ? "cluster is" : "clusters are"} healthy.`;
    found.push(finding("good", "All is well", allocation ? about : "This replica is ready."));
  }
  if (isPaused) {
    const paused = finding("notice", "Paused", `This is as it was at ${clock(time)}.`);
    paused.classList.add("paused");
    found.push(paused);
  }
  return found;
}

/** What is being pointed at stays in its place in the window, whatever grows or shrinks above it. */
function draw() {
  const held = [...Object.values(holds), plots].find((part) => part.isHeld)?.element;
  const top = () => held?.getBoundingClientRect().top ?? 0;
  const before = top();
  drawStatus();
  if (held) window.scrollBy(0, top() - before);
}

function drawStatus() {
  const { allocation, controllers, version, problems, time } = status;
  const headline = isLost ? "Not answering" : problems[0]?.summary;
  document.title = [headline, "usher", allocation?.cluster].filter(Boolean).join(" · ");
  document.body.classList.toggle("lost", isLost);
  document.body.classList.toggle("without-allocation", !allocation);

  const facts = [
    `v${version}`,
    controllers && (controllers === "leads" ? "leading controller" : "standby controller"),
    allocation && `${number(allocation.inFlight)} in flight`,
    allocation && `${number(allocation.waiting)} waiting`,
  ];
  update(byId("process"), [new Text(facts.filter(Boolean).join(" · "))]);
  update(byId("verdict"), findings());
  update(byId("fleet-count"), [new Text(tables.fleetCount(status.fleets))]);
  update(byId("fleets"), tables.fleets(holds.fleets.choose(status)));
  update(byId("certificates"), tables.certificates(status));
  if (!allocation) return;
  update(byId("cluster"), [new Text(allocation.cluster)]);
  update(byId("regions"), tables.regions(allocation.regions));
  const filter = (onlyFailures.checked && "failures") || (onlyProblems.checked && "problems") || "all";
  update(byId("recent"), tables.requests(holds.recent.choose(status).allocation?.recent ?? [], filter));
  plots.draw(allocation, time);
  if (dev) controls.draw(dev, allocation.cluster, !isLost);
}

async function refresh() {
  try {
    const reply = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = await reply.json();
    if (!isPaused) status = fresh;
    [dev, isLost] = [fresh.dev, false];
  } catch {
    isLost = true;
  }
  draw();
}

pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.setAttribute("aria-pressed", String(isPaused));
  draw();
});
for (const filter of [onlyProblems, onlyFailures]) filter.addEventListener("change", draw);

startSearch();
draw();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (!isPaused || dev) await refresh();
}
