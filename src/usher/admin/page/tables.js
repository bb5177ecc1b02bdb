// The page's tables, each a function of the status.

/** @import { Autoscaler, Entry, Fleet, Region, Search, Status } from "./status.js" */
/** @import { Child, Tone } from "./dom.js" */

import { html, icon, svg } from "./dom.js";
import { clock, latency, NONE, number, percent, span } from "./format.js";

const MOST_ROWS = 500;
const MOST_REQUESTS = 50;
const MOST_CERTIFICATES = 4;

/** @type {Record<Region["state"], Tone>} */
const TONES = {
  healthy: "good",
  full: "warning",
  degraded: "warning",
  failing: "critical",
  drained: "notice",
  unused: "notice",
  unknown: "notice",
};

const ABSORBED = {
  atOnce: "would be absorbed at once",
  afterGrowing: "would be absorbed after growing",
  no: "could not be absorbed",
};

/**
 * @template Row
 * @typedef {[heading: string, classes: string, cell: (row: Row) => Child[]]} Column
 */

/**
 * @template Row
 * @param {{ name: string, empty: string, most?: number, tone?: (row: Row) => string }} table
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
function table({ name, empty, most = MOST_ROWS, tone }, rows, columns) {
  if (rows.length === 0) return [html("p", "note", empty)];
  const head = columns.map(([heading, classes]) => html("th", { class: classes, scope: "col" }, heading));
  const body = rows.slice(0, most).map((row) => {
    const cells = columns.map(([heading, classes, cell]) =>
      html("td", { class: classes, "data-heading": heading }, ...cell(row)),
    );
    return html("tr", tone?.(row) ?? "", ...cells);
  });
  const whole = html("table", "", html("thead", "", html("tr", "", ...head)), html("tbody", "", ...body));
  const scrolling = html("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": name }, whole);
  const more = html("p", "note", `${number(rows.length - most)} more are in the JSON.`);
  return rows.length > most ? [scrolling, more] : [scrolling];
}

/** @param {string | null | false} text */
const detail = (text) => (text ? html("div", "detail", text) : null);

/**
 * @param {number} value
 * @param {string} tone For any value but zero.
 */
const count = (value, tone) => [html("span", value ? tone : "zero", number(value))];

/** @param {[tone: string, share: number][]} parts */
function bar(parts) {
  let left = 0;
  const pieces = parts.map(([tone, share]) => {
    left += share;
    return svg("rect", { class: tone, x: left - share, width: share, height: 1 });
  });
  const attributes = { class: "bar", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", attributes, ...pieces);
}

/** @param {Region[]} rows */
export function regions(rows) {
  const isSpread = new Set(rows.filter((row) => row.policy).map((row) => row.namespace)).size > 1;
  /** @param {Region} row */
  const whereabouts = ({ region, cluster, namespace, policy, endpoints }) => {
    const address = policy ? endpoints.join(", ") || "this cluster" : "requests that name no policy";
    return [region !== cluster && cluster, isSpread && namespace, address].filter(Boolean).join(" · ");
  };
  /** @param {Region} row */
  const health = ({ state, reason, loss }) => [
    html("span", `state ${TONES[state]}`, icon(TONES[state]), state),
    detail(reason),
    detail(loss && `Its loss ${ABSORBED[loss.absorbed]}: ${loss.reason}`),
  ];
  /** @param {Region} row */
  const share = ({ share }) => [
    html("div", "share", html("span", "", percent(share)), bar([["accent", share ?? 0]])),
  ];
  return table({ name: "Regions", empty: "None.", tone: (row) => TONES[row.state] }, rows, [
    ["Region", "name", (row) => [html("strong", "", row.region), detail(whereabouts(row))]],
    ["Health", "wide", health],
    ["Priority", "number", (row) => [number(row.priority)]],
    ["Weight", "number", (row) => [number(row.weight)]],
    ["Share of traffic", "apart", share],
    ["Allocated", "number", (row) => count(row.lastMinute.allocated, "")],
    ["Full", "number", (row) => count(row.lastMinute.full, "warning")],
    ["Failed", "number", (row) => count(row.lastMinute.failed, "critical")],
  ]);
}

/** @type {Record<"all" | "problems" | "failures", [keeps: (row: Entry) => boolean, empty: string]>} */
const FILTERS = {
  all: [() => true, "No requests yet."],
  problems: [
    (row) => row.verdict !== "allocated" || row.passedOver.length > 0,
    "No request has failed or been sent elsewhere.",
  ],
  failures: [(row) => row.verdict !== "allocated", "No request has failed."],
};

/**
 * @param {Entry[]} all
 * @param {keyof typeof FILTERS} filter
 */
export function requests(all, filter) {
  const [keeps, empty] = FILTERS[filter];
  const rows = filter === "all" ? all.slice(0, MOST_REQUESTS) : all.filter(keeps);
  return table({ name: "Recent requests", empty }, rows, [
    ["Time", "time", (row) => [clock(row.time)]],
    ["Fleet", "name", (row) => [row.fleet ?? NONE, detail(row.namespace), detail(row.matchId)]],
    ["Path", "wide", path],
    ["Took", "number", (row) => [latency(row.durationMs)]],
  ]);
}

/** @param {Entry} entry */
function path({ verdict, forwarded, passedOver, cluster, server, error, traceId }) {
  /** @type {(tone: Tone, text: string, said: string) => HTMLElement} */
  const stop = (tone, text, said) => html("li", tone, icon(tone), html("span", "unseen", said), text);
  const ends = {
    allocated: stop("good", cluster ?? "", "served by "),
    full: stop("warning", "no server", ""),
    refused: stop("notice", "refused", ""),
    failed: stop("critical", "failed", ""),
  };
  const stops = [
    forwarded && html("li", "notice", "another gateway"),
    ...passedOver.map((passed) => stop("warning", passed.cluster, "passed over ")),
    ends[verdict],
  ];
  return [
    html("div", "path", html("ol", "", ...stops), server && html("code", "", server)),
    ...passedOver.map((passed) => detail(`${passed.cluster}: ${passed.reason}`)),
    detail(error),
    detail(traceId && `trace ${traceId}`),
  ];
}

/** @param {Search} search */
export function found({ servers, hasMore, unreachable }) {
  const empty = `No server matches${unreachable.length > 0 ? " in the clusters that answered" : ""}.`;
  /** @param {string | null} time */
  const since = (time) => (time && Date.parse(time) ? `allocated at ${clock(time)}` : null);
  const list = table({ name: "Servers found", empty }, servers, [
    ["Server", "name", (row) => [html("strong", "", row.name), detail(row.matchId)]],
    ["State", "name", (row) => [row.state, detail(since(row.allocatedAt))]],
    ["Where", "wide", (row) => [row.address, detail([row.cluster, row.namespace, row.node].join(" · "))]],
  ]);
  const gaps = unreachable.map(({ cluster, reason }) =>
    html("p", "note problem critical", icon("critical"), `${cluster} could not be asked: ${reason}`),
  );
  return [...list, ...(hasMore ? [html("p", "note", "There are more than these.")] : []), ...gaps];
}

/** @param {Fleet[]} fleets */
export function fleetCount(fleets) {
  const clusters = new Set(fleets.map((fleet) => fleet.cluster)).size;
  const troubled = fleets.filter((fleet) => fleet.problems.length > 0).length;
  const where = `${number(fleets.length)} in ${clusters > 1 ? `${clusters} clusters` : "1 cluster"}`;
  return fleets.length === 0 ? "" : `${where}, ${troubled ? number(troubled) : "none"} with problems`;
}

/** @param {Status} status */
export function fleets({ fleets, autoscalers, allocation }) {
  /** @type {Map<string, Autoscaler>} */
  const scalers = new Map(autoscalers.map((each) => [`${each.namespace}/${each.fleet}`, each]));
  const states = { able: "", limited: ", at its limit", unable: ", failing" };
  /** @param {Fleet} fleet */
  const title = ({ cluster, namespace, name, isRemote, isStale, problems }) => {
    const scaler = isRemote ? undefined : scalers.get(`${namespace}/${name}`);
    const about = [
      cluster,
      namespace,
      scaler && `${scaler.policy} autoscaler${states[scaler.state]}`,
      isStale && "as last reported",
    ];
    return [
      html("strong", "", name || "No Fleet"),
      detail(about.filter(Boolean).join(" · ")),
      detail(scaler?.demand ?? null),
      ...problems.map(({ severity, summary, reason }) =>
        html("div", `detail problem ${severity}`, icon(severity), `It ${summary}: ${reason}`),
      ),
    ];
  };
  /** @param {Fleet} fleet */
  const use = ({ ready, allocated, desired }) => {
    const whole = Math.max(ready + allocated, desired ?? 0, 1);
    return bar([
      ["good", ready / whole],
      ["accent", allocated / whole],
    ]);
  };
  /** @type {Column<Fleet>[]} */
  const columns = [
    ["Fleet", "wide", (row) => [...title(row), use(row)]],
    [
      "Ready",
      "number",
      (row) => [html("span", row.ready || row.desired === 0 ? "good" : "critical", number(row.ready))],
    ],
    ["Allocated", "number", (row) => count(row.allocated, "accent")],
  ];
  if (fleets.some((row) => row.desired !== null))
    columns.push(["Desired", "number", (row) => [number(row.desired)]]);
  /** @param {Fleet} row */
  const tone = (row) => (row.isStale ? "stale" : (row.problems[0]?.severity ?? ""));
  const list = table({ name: "Fleets", empty: "No game servers are known.", tone }, fleets, columns);
  const unknown = allocation?.unreported.join(", ");
  return unknown ? [...list, html("p", "note", `The Fleets of ${unknown} are not known.`)] : list;
}

/** @param {Status} status */
export function certificates({ certificates, time }) {
  /** @param {string} expires */
  const left = (expires) =>
    Date.parse(expires) > Date.parse(time)
      ? `in ${span(time, expires)}`
      : html("span", "critical", "expired");
  return table({ name: "Certificates", empty: "None is in use.", most: MOST_CERTIFICATES }, certificates, [
    ["Subject", "wide", (row) => [row.subject, detail(`${row.kind} ${row.name} · ${row.role}`)]],
    ["Expires", "number", (row) => [left(row.expires)]],
  ]);
}
