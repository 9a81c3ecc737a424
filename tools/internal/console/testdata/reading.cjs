// What the page shows must be what was asked for, and say so where it does not know.
// The topics and groups are those of TestFullThePageDoesNotMislead.

const assert = require('node:assert/strict');
const {spawn} = require('node:child_process');
const {once} = require('node:events');

/** @import {Locator, Page} from 'playwright-core' */

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const says = (page, text) => page.locator('main').getByText(text).first().waitFor();

/** @type {(locator: Locator) => Promise<{x: number, y: number, width: number, height: number}>} */
const boxOf = async locator => (await locator.first().boundingBox()) ?? assert.fail('it is not drawn');

/** @type {(page: Page, y: number) => Promise<unknown>} */
const scrolledTo = (page, y) => page.waitForFunction(wanted => Math.round(scrollY) === wanted, y);

/** @type {import('./browser.cjs').Scenarios} */
module.exports = {
  async unknownLag(page, {url}) {
    /** @type {(group: string) => Locator} */
    const lag = group => page.getByRole('row').filter({has: page.getByRole('link', {name: group, exact: true})}).getByRole('cell').nth(1);
    await page.goto(`${url}/#groups?name=partial`);
    await lag('caught-up').getByText(/^0$/).waitFor();
    for (const group of ['partial', 'past', 'broken', 'orphan']) await lag(group).getByText('unknown').waitFor();
    await page.getByRole('row', {name: /orders-2.*no commit/}).waitFor();
    await page.getByRole('link', {name: 'past', exact: true}).click();
    await page.getByRole('row', {name: /texts-0.*999.*past the end/}).waitFor();
  },

  async oneBrokenGroup(page, {url}) {
    await page.goto(`${url}/#groups?name=broken`);
    await page.locator('.problem', {hasText: '/consumers/broken/offsets/texts/0'}).waitFor();
    await page.getByRole('link', {name: 'caught-up'}).click();
    await page.getByRole('heading', {name: 'caught-up'}).waitFor();
    assert.equal(await page.locator('.problem', {hasText: '/consumers/broken'}).count(), 0);
  },

  async noSuchThing(page, {url}) {
    for (const [address, word] of [
      ['records?topic=nosuch', 'no topic is called nosuch'],
      ['records?topic=orders&partition=7', 'no partition 7'],
      ['groups?name=nosuch', 'no group called "nosuch"'],
      ['znodes?root=/nosuch', 'no znode /nosuch'],
      ['nosuch', 'no view called "nosuch"'],
    ]) {
      await page.goto(`${url}/#${address}`);
      await page.locator('.problem', {hasText: word}).waitFor();
      assert.equal(await page.locator('.record, .chart, .tree, .broker').count(), 0, address);
    }
  },

  async slowAnswer(page, {url}) {
    await page.goto(`${url}/#records?topic=texts`);
    await page.locator('.record').first().waitFor();
    await page.route('**/api/records?*', () => {});
    await page.getByLabel('Topic').selectOption('orders');
    await page.locator('.record').first().waitFor({state: 'detached'});
    await page.getByRole('progressbar').waitFor();
  },

  async noSuchPosition(page, {url}) {
    await page.goto(`${url}/#records?topic=orders&partition=0&offset=5000`);
    await says(page, 'The log has not reached offset 5000');
    const time = page.getByLabel('or time');
    await time.fill('2100-01-02T03:04:05');
    await page.getByRole('button', {name: 'Show'}).click();
    await says(page, 'No record is as late as this time');
    await page.reload();
    assert.equal(await time.inputValue(), '2100-01-02T03:04:05');
    await page.getByLabel('Offset').fill('7');
    await page.keyboard.press('Enter');
    await says(page, '8 records, newest first');
    assert.equal(await time.inputValue(), '');
  },

  async pathAsTyped(page, {url}) {
    await page.goto(`${url}/#znodes`);
    for (const [typed, child] of [['/consumers/', '/consumers/past'], ['brokers//ids', '/brokers/ids/1']]) {
      await page.getByLabel('Path').fill(typed);
      await page.keyboard.press('Enter');
      await page.locator(`.tree > li > ul > [data-key="${child}"]`).waitFor();
    }
  },

  async textAsText(page, {url}) {
    await page.goto(`${url}/#records?topic=texts`);
    await page.locator('.record').first().waitFor();
    assert.deepEqual((await page.locator('.record .value').allInnerTexts()).reverse(),
      ['{\n\t"city": "北京\u3000朝阳"\n}', '👩\u200d💻\u00a0ok', '"\\x00\\x01\\xff"']);
    await page.goto(`${url}/#znodes?root=/settings`);
    assert.equal(await page.locator('.tree code').innerText(), '{\n\t"city": "北京\u3000朝阳"\n}');
  },

  async focusStays(page, {url}) {
    /** @type {(locator: Locator) => Promise<void>} */
    const hasFocus = async locator => assert.ok(await locator.evaluate(element => element === document.activeElement), `${locator} lost the focus`);
    await page.goto(`${url}/#records?topic=orders&partition=0`);
    await page.getByLabel('Offset').fill('60');
    await page.keyboard.press('Enter');
    await page.locator('.record').first().getByText('60', {exact: true}).waitFor();
    await hasFocus(page.getByLabel('Offset'));
    await page.getByRole('button', {name: 'Older'}).press('Enter');
    await says(page, '11 records, newest first');
    await hasFocus(page.getByRole('button', {name: 'Older'}));
    assert.equal(await page.getByLabel('Offset').inputValue(), '10');

    await page.goto(`${url}/#znodes`);
    await page.getByLabel('Path').fill('/settings');
    await page.keyboard.press('Enter');
    await page.locator('.tree > [data-key="/settings"]').waitFor();
    await hasFocus(page.getByLabel('Path'));
  },

  async placeIsKept(page, {url}) {
    /** Checks a place after a reload, after Back, and from a copied link. @type {(check: (page: Page) => Promise<unknown>) => Promise<void>} */
    const survives = async check => {
      await check(page);
      await page.reload();
      await check(page);
      await page.getByRole('link', {name: 'groups'}).click();
      await page.getByRole('heading', {name: 'Offsets'}).waitFor();
      await page.goBack();
      await check(page);
      const other = await page.context().newPage();
      await other.goto(page.url());
      await check(other);
      await other.close();
    };
    await page.getByLabel('Filter topics').fill('wid');
    await page.getByRole('heading', {name: 'orders'}).waitFor({state: 'detached'});
    await page.getByRole('button', {name: 'Next'}).click();
    await survives(async shown => {
      await shown.getByRole('link', {name: 'wide-8'}).waitFor();
      assert.equal(await shown.getByLabel('Filter topics').inputValue(), 'wid');
    });

    await page.getByRole('link', {name: 'znodes'}).click();
    await page.getByRole('button', {name: 'consumers'}).click();
    await page.getByRole('button', {name: 'texts'}).click();
    await survives(async shown => {
      await shown.locator('[data-key="/brokers/topics/texts/partitions"]').waitFor();
      assert.equal(await shown.locator('[data-key="/consumers/past"]').count(), 0);
    });

    await page.goto(`${url}/#records?topic=orders`);
    await page.getByLabel('Partition').selectOption('2');
    await page.getByRole('heading', {name: 'orders-2'}).waitFor();
    await page.locator('.record').nth(49).waitFor();
    await page.evaluate(() => new Promise(resolve => {
      addEventListener('scrollend', resolve, {once: true});
      scrollTo(0, 600);
    }));
    await survives(async shown => {
      await shown.getByRole('heading', {name: 'orders-2'}).waitFor();
      await scrolledTo(shown, 600);
    });
  },

  async onAPhone(page, {url}) {
    await page.setViewportSize({width: 390, height: 800});
    for (const [address, selector] of [
      ['records?topic=texts', '.record .value'],
      ['znodes', '[data-key="/brokers/ids/1"] code'],
      ['groups?name=partial', '.chart'],
      ['cluster', '.broker'],
    ]) {
      await page.goto(`${url}/#${address}`);
      const {width} = await boxOf(page.locator(selector));
      assert.ok(width > 230, `${selector} is ${width} px wide`);
      const {y, height} = await boxOf(page.locator('.timeline li'));
      assert.ok(y > 0 && y + height <= 800, `in ${address}, the timeline is at ${y}`);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390, address);
    }
  },

  async serverStops(page, {gregor, zookeeper}) {
    const server = spawn(gregor, ['console', '--zookeeper', zookeeper, '--http', '127.0.0.1:0'], {stdio: ['ignore', 'pipe', 'inherit']});
    const ended = once(server, 'exit');
    /** @type {(state: 'attached' | 'detached') => Promise<void>} */
    const green = async state => {
      await page.locator('.top .good').waitFor({state});
      await page.locator('.broker').getByText('up', {exact: true}).first().waitFor({state});
    };
    try {
      await page.goto(String(await once(server.stdout, 'data')).replace('Console', '').trim());
      await green('attached');
      server.kill('SIGSTOP');
      await green('detached');
      server.kill('SIGCONT');
      await green('attached');
    } finally {
      server.kill('SIGKILL');
      await ended;
    }
    await green('detached');
    await page.locator('.problem', {hasText: 'The console does not answer'}).waitFor();
  },
};
