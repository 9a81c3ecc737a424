// Uses the console as a person would: browser.cjs CHROMIUM SCENE FILE SCENARIO...
// Each scenario gets a page of its own, and one that fails does not stop the others.

const assert = require('node:assert/strict');
const {chromium} = require('playwright-core');

/**
 * @typedef {{url: string, gregor: string, zookeeper: string, dir: string, markup: string}} Scene
 * @typedef {Record<string, (page: import('playwright-core').Page, scene: Scene) => Promise<void>>} Scenarios
 */

const [executablePath, sceneJSON, file, ...names] = process.argv.slice(2);
/** @type {Scene} */
const scene = JSON.parse(sceneJSON);
/** @type {Scenarios} */
const scenarios = require(`./${file}`);

/** @type {(browser: import('playwright-core').Browser, name: string) => Promise<void>} */
async function run(browser, name) {
  // A time zone that is not UTC shows a time that is read in one zone and written in another.
  const context = await browser.newContext({viewport: {width: 1360, height: 850}, timezoneId: 'Asia/Shanghai'});
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  try {
    context.on('weberror', error => faults.push(`error: ${error.error()}`));
    context.on('dialog', dialog => faults.push(`dialog: ${dialog.message()}`));
    context.on('request', request => request.url().startsWith('http://127.0.0.1:') || faults.push(`request: ${request.url()}`));
    await page.goto(scene.url);
    await scenarios[name](page, scene);
    assert.deepEqual(faults, []);
    console.log(name, 'passed');
  } catch (error) {
    console.log(name, 'failed at', page.url(), String(error).slice(0, 500), faults);
    console.error(name, error, (await page.locator('body').innerText()).replaceAll(/\s+/g, ' ').slice(0, 2000));
    process.exitCode = 1;
  } finally {
    await context.close();
  }
}

async function main() {
  const browser = await chromium.launch({
    executablePath,
    args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
  });
  try {
    for (const name of names) await run(browser, name);
  } finally {
    await browser.close();
  }
}

main();
