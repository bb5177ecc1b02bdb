#!/usr/bin/env node
// Uses the status page as a person would. tests/observability/page.rs starts usher, and then runs
//   usher-page-test SCENARIO URL [TEXT...]
// With USHER_SCREENSHOTS set to a directory, it leaves there what it saw.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [scenario, url, ...texts] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: process.env.USHER_CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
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
  await row("Fleets", "arena").waitFor();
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
    await visitAnotherSite();
    assert.deepEqual(faults, []);

    await page.route("**/status.json", (route) => route.abort());
    await verdict.getByText("This replica is not answering").waitFor();
  },

  /** Each of the texts is markup that a user has put in a name. */
  async serve() {
    for (const text of texts) await page.getByText(text).first().waitFor();
    assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
    assert.deepEqual(await page.getByRole("button").allTextContents(), ["Pause"]);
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
