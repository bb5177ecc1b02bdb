#!/usr/bin/env node
// Uses the status page as a person would. tests/observability/page.rs starts usher, and then runs
//   usher-page-test SCENARIO URL [TEXT...]
// With USHER_SCREENSHOTS set to a directory, it leaves there what it saw.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { isDeepStrictEqual } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [scenario, url, ...texts] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: process.env.USHER_CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, hasTouch: true });
page.setDefaultTimeout(90_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || faults.push(`fetched ${request.url()}`));

const verdict = page.getByRole("status");
const row = (table, text) =>
  page.getByRole("group", { name: table }).getByRole("row").filter({ hasText: text });
const button = (group, name) =>
  page.getByRole("group", { name: group, exact: true }).getByRole("button", { name });
const isFocused = (locator) => locator.evaluate((element) => element === document.activeElement);

async function tabTo(locator, key = "Tab") {
  for (let presses = 0; !(await isFocused(locator)); presses++) {
    assert(presses < 40, `the keyboard cannot reach ${locator}`);
    await page.keyboard.press(key);
  }
  assert.notEqual(await locator.evaluate((element) => getComputedStyle(element).outlineStyle), "none");
}

/** In light and dark, wide and narrow: nothing spills sideways, and axe finds no fault, in contrast or otherwise. */
async function inspect(name) {
  await page.evaluate(axe.source);
  const backgrounds = new Set();
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 1280],
    ["dark", 375],
    ["light", 375],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 860 });
    const directory = process.env.USHER_SCREENSHOTS;
    if (directory)
      await page.screenshot({ path: `${directory}/${name}-${colorScheme}-${width}.png`, fullPage: true });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
    assert.deepEqual(
      violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
      [],
    );
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
}

async function failOverByKeyboard() {
  await verdict.getByText("All is well").waitFor();
  for (const region of ["eu", "us", "asia"]) await row("Fleets", RegExp(`^arena${region} · `)).waitFor();
  await tabTo(button("Traffic", "2/s"));
  await page.keyboard.press("Enter");
  await row("Recent requests", /served by us/)
    .first()
    .waitFor();

  await tabTo(button("us", "Cut"));
  await page.keyboard.press("Space");
  await verdict.getByText("us is failing").waitFor();
  await row("Regions", /^us.*failing.*connect/).waitFor();
  await row("Recent requests", /passed over us.*served by (eu|asia)/)
    .first()
    .waitFor();
  await page.locator('.plot[aria-label="Latency"] .line[d^="M"]').first().waitFor({ state: "attached" });
  assert.match(await page.title(), /^us is failing/);
  assert(await isFocused(button("us", "Cut")), "an update took the focus away");
  await search("agones.dev/fleet=lobby");
  await row("Servers found", /^lobby.*Ready.*asia · /).waitFor();
  await page.getByText(/^us could not be asked: /).waitFor();

  const plot = page.getByRole("slider", { name: "Rate over time" });
  await tabTo(plot);
  await page.keyboard.press("ArrowLeft");
  assert.match(await plot.getAttribute("aria-valuetext"), /^\d\d:\d\d:\d\d: requests [\d.]+\/s/);
  await tabTo(page.getByLabel("Only failovers and failures"));
  await page.keyboard.press("Space");
  assert.equal(await row("Recent requests", /served by us/).count(), 0);
  await page.keyboard.press("Space");

  await page.getByRole("button", { name: "Pause" }).click();
  await inspect("failover");
  await page.getByRole("button", { name: "Pause" }).click();
  await button("Traffic", "Off").click();
  await button("us", "Up").click();
  await row("Regions", /^us.*healthy/).waitFor();
}

/** Returns once the page has fetched and drawn the status this many more times. */
async function refreshes(count) {
  for (let seen = 0; seen <= count; seen++) await page.waitForResponse("**/status.json");
}

/** Whether all of it is in the window, with nothing cut off. */
const isReadable = (locator) =>
  locator.evaluate((element) => {
    const { left, right, top, bottom, width } = element.getBoundingClientRect();
    const isInWindow = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight + 1;
    return width > 0 && isInWindow && element.scrollWidth <= element.clientWidth;
  });

async function search(text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

async function cutThePagesOwnRegion() {
  await page.setViewportSize({ width: 1280, height: 860 });
  await button("Traffic", "10/s").click();
  await page.getByRole("button", { name: "Pause" }).click();
  await button("eu", "Cut").click();
  await button("eu", "Cut").and(page.locator('[aria-pressed="true"]')).waitFor();
  await page.getByRole("button", { name: "Pause" }).click();
  await verdict.getByText("eu is failing").waitFor();
  await verdict.getByText("the caller could not reach eu").waitFor();
  await row("Regions", /^eu.*failing.*callers cannot reach/).waitFor();
  await button("eu", "Up").click();
}

/** More requests fail over than the list keeps of them. */
async function findFailuresAmongFailovers() {
  await button("eu", "Cut").click();
  await refreshes(2);
  await button("eu", "Up").click();
  await button("us", "Silent").click();
  await page.getByLabel("Only failovers and failures").check();
  await row("Recent requests", /passed over us/)
    .nth(49)
    .waitFor();
  await refreshes(1);
  await page.getByLabel("Only failures").check();
  assert.notEqual(await row("Recent requests", /could not reach eu/).count(), 0);
  assert.equal(await row("Recent requests", /served by/).count(), 0);
  const banners = verdict.locator(".finding", { hasText: "requests failed" });
  assert.match(await banners.locator("p").innerText(), /\w/, "the banner has lost its reason");
  await page.getByLabel("Only failures").uncheck();
  await page.getByLabel("Only failovers and failures").uncheck();
}

/** Traffic is arriving. `read` must stay the same after `point`, and change once the page is left alone. */
async function assertHolds(point, read, release) {
  await point();
  const held = await read();
  await refreshes(2);
  assert.deepEqual(await read(), held);
  await release();
  for (let tries = 0; isDeepStrictEqual(await read(), held); tries++) {
    assert(tries < 30, "it is still held");
    await refreshes(0);
  }
}

async function pointAndTouch() {
  const title = page.getByRole("heading", { level: 1 });
  const first = row("Recent requests", /./).nth(1);
  await assertHolds(
    () => first.hover(),
    () => first.textContent(),
    () => title.hover(),
  );
  const plot = page.getByRole("slider", { name: "Rate over time" });
  const read = async () => [
    await plot.getAttribute("aria-valuetext"),
    await plot.locator(".line").first().getAttribute("d"),
  ];
  for (const action of ["hover", "tap"]) {
    const point = async () => {
      await plot[action]();
      assert.match((await read())[0], /^\d\d:\d\d:\d\d: /, `a ${action} reads out no moment`);
    };
    await assertHolds(point, read, () => title[action]());
  }
  await button("Traffic", "Off").click();
  await button("us", "Up").click();
}

/** A page from another port tries each way that it has to cut a region, and to frame the buttons. */
async function visitAnotherSite() {
  const site = createServer((_, reply) => reply.setHeader("content-type", "text/html").end("<p>Hello"));
  await new Promise((listening) => site.listen(0, "127.0.0.1", listening));
  const other = await browser.newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}/`);
  await other.evaluate(async (url) => {
    const order = `${url}dev/cut/asia`;
    await Promise.allSettled([
      fetch(order, { method: "POST", mode: "no-cors", headers: { "usher-dev": "1" } }),
      fetch(order, { method: "POST", headers: { "usher-dev": "1" } }),
      fetch(order, { mode: "no-cors" }),
    ]);
    const frame = Object.assign(document.createElement("iframe"), { src: url });
    await new Promise((loaded) => document.body.appendChild(frame).addEventListener("load", loaded));
  }, url);
  assert.notEqual(other.frames()[1].url(), url, "the page can be framed");
  const { dev } = await (await fetch(`${url}status.json`)).json();
  assert.deepEqual(
    dev.regions.map((region) => region.order),
    ["heal", "heal", "heal"],
  );
  site.close();
}

const scenarios = {
  async dev() {
    await failOverByKeyboard();
    await cutThePagesOwnRegion();
    await findFailuresAmongFailovers();
    await pointAndTouch();
    await visitAnotherSite();
    assert.deepEqual(faults, []);

    await page.route("**/status.json", (route) => route.abort());
    await verdict.getByText("This replica is not answering").waitFor();
    assert.equal(await page.locator('#dev [aria-pressed="true"]').count(), 0);
  },

  /** A front door, with a Fleet of this long name that cannot start in another region. */
  async regions() {
    const [name] = texts;
    await verdict.getByText(/in us cannot start servers/).waitFor();
    await verdict.getByText(/^No region has Fleet .*arnea/).waitFor();
    assert.match(
      await row("Fleets", /./).nth(1).textContent(),
      RegExp(`^${name}us.*<b>game.*ImagePullBackOff`),
    );
    await page.getByText("33 in 2 clusters, 2 with problems").waitFor();
    assert.equal(await page.locator("main b").count(), 0);
    await row("Recent requests", /match=m-2.*served by eu/).waitFor();
    await search("<b>m-1</b>");
    await page.getByText("No server matches.").waitFor();
    await search("m-1");
    await row("Servers found", /match=m-1.*Allocated.*us · /).waitFor();
    assert.doesNotMatch(await page.content(), /s3cret/);
    await inspect("regions");

    for (const width of [1280, 375]) {
      await page.setViewportSize({ width, height: 860 });
      for (const table of ["Recent requests", "Fleets"]) {
        const cell = row(table, name).getByRole("cell").filter({ hasText: name });
        await cell.evaluate((element) => element.scrollIntoView({ block: "center" }));
        assert(await isReadable(cell), `the name cannot be read in ${table} at ${width}`);
      }
    }
    assert.deepEqual(faults, []);

    await page.route("**/status.json", (route) => route.abort());
    const notice = verdict.locator(".finding", { hasText: "This replica is not answering" });
    await notice.waitFor();
    await page.getByRole("heading", { name: "Certificates" }).scrollIntoViewIfNeeded();
    assert((await page.evaluate(() => scrollY)) > 860 && (await isReadable(notice)));
  },

  /** Each of the texts is markup that a user has put in a name. */
  async serve() {
    for (const text of texts) await page.getByText(text).first().waitFor();
    assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
    assert.deepEqual(await page.getByRole("button").allTextContents(), ["Pause", "Find"]);
    await inspect("serve");
    assert.deepEqual(faults, []);
  },
};

try {
  await page.goto(url);
  await scenarios[scenario]();
} finally {
  if (faults.length > 0) console.error(faults);
  await browser.close();
}
