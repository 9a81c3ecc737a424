// An action does what was asked, once. The topics are those of TestFullThePageDoesNotMislead.

const assert = require('node:assert/strict');
const {execFileSync} = require('node:child_process');
const {readdirSync} = require('node:fs');
const path = require('node:path');

/** @import {Locator, Page} from 'playwright-core' */

/** @type {(page: Page, name: string) => Locator} */
const button = (page, name) => page.getByRole('button', {name, exact: true});

/** @type {(page: Page, label: string) => Locator} */
const formOf = (page, label) => page.locator('form').filter({has: button(page, label)});

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const told = (page, text) => page.locator('.timeline').getByText(text).first().waitFor();

/**
 * A double click that is slow enough for the first click's action to finish, and the page to change under the pointer.
 * It gives the number of actions that were sent.
 * @type {(page: Page, target: Locator, finished: () => Promise<void>) => Promise<number>}
 */
async function doubleClick(page, target, finished) {
  let sent = 0;
  page.on('request', request => request.method() === 'POST' && sent++);
  await target.click();
  await finished();
  await page.mouse.down({clickCount: 2});
  await page.mouse.up({clickCount: 2});
  await page.waitForResponse('**/api/cluster?*');
  return sent;
}

/** @type {import('./browser.cjs').Scenarios} */
module.exports = {
  async sendOnce(page, {url}) {
    await page.goto(`${url}/#cluster`);
    const send = button(page, 'Send records');
    await formOf(page, 'Send records').getByLabel('Records').fill('6');
    assert.equal(await doubleClick(page, send, async () => {
      await told(page, 'you sent 6 records');
      await send.click({trial: true});
    }), 1);
  },

  async removeOne(page, {url}) {
    await page.goto(`${url}/#groups`);
    for (const group of ['first', 'second']) {
      await page.request.post(`${url}/api/actions`, {data: {do: 'add-consumer', group, topic: 'texts', membership: 'zookeeper'}});
    }
    const remove = page.getByRole('button', {name: /^Remove/});
    await remove.nth(1).waitFor();
    const second = await remove.nth(1).innerText();
    // The buttons are aligned to one side, so removing the one there brings the other under the pointer.
    assert.equal(await doubleClick(page, remove.nth(1), () => button(page, second).waitFor({state: 'detached'})), 1);
    await remove.click();
    await remove.waitFor({state: 'detached'});
  },

  async onlyTopicsThatExist(page, {url}) {
    for (const [view, label] of [['groups', 'Add consumer'], ['cluster', 'Send records']]) {
      await page.goto(`${url}/#${view}`);
      assert.equal(await formOf(page, label).getByLabel('Topic').inputValue(), 'orders');
    }
    for (const data of [{do: 'send', count: 1}, {do: 'add-consumer', group: 'typo', membership: 'zookeeper'}]) {
      const response = await page.request.post(`${url}/api/actions`, {data: {...data, topic: 'odrers'}});
      assert.match(await response.text(), /no topic is called odrers/);
    }
    const chosen = formOf(page, 'Send records').getByLabel('Topic');
    await chosen.selectOption('wide');
    await formOf(page, 'Create topic').getByLabel('Topic').fill('aardvark');
    await button(page, 'Create topic').click();
    await page.getByRole('heading', {name: 'aardvark'}).waitFor();
    assert.equal(await chosen.inputValue(), 'wide');
  },

  async migration(page, {url, gregor, dir}) {
    const group = `-it's $(touch pwned), "a" \`touch pwned\`; 组 `;
    await page.request.post(`${url}/api/actions`, {data: {do: 'add-consumer', group, topic: 'texts', membership: 'zookeeper'}});
    await page.goto(`${url}/#groups?${new URLSearchParams({name: group})}`);
    await page.getByRole('row', {name: /texts-0 3 3 0/}).waitFor();

    const card = page.locator('section').filter({has: page.getByRole('heading', {name: 'Migration plan'})});
    await page.route('**/api/plan?*', async route => {
      await card.getByRole('progressbar').waitFor();
      await route.continue();
    }, {times: 1});
    await button(page, 'Make a plan').click();
    await card.locator('.problem', {hasText: 'has members'}).waitFor();
    await card.getByText('refused', {exact: true}).waitFor();
    await card.locator('.command', {hasText: 'migrate follow'}).waitFor();

    await page.getByRole('button', {name: /^Remove/}).click();
    await card.getByText('copy', {exact: true}).waitFor();
    const env = {PATH: `${path.dirname(gregor)}:${process.env.PATH}`};
    /** @type {(command: string) => void} */
    const run = command => void execFileSync('sh', ['-c', command], {cwd: dir, env});
    const [apply, verify] = await Promise.all(['apply', 'verify'].map(name => card.locator('.command', {hasText: `migrate ${name}`}).textContent()));
    run(`${apply} --quiet-period 0s`);
    run(verify);
    assert.ok(!readdirSync(dir).includes('pwned'));
    await card.getByText('equal', {exact: true}).waitFor();
    await told(page, /gregor migrate copied .* in texts-0 to Kafka/);

    const link = page.getByRole('link', {name: /^__consumer_offsets-\d+$/});
    const partition = await link.innerText();
    await link.click();
    await page.getByRole('heading', {name: partition}).waitFor();
    await page.locator('.record', {hasText: 'touch pwned'}).getByText('committed offset 3').waitFor();
  },

  async replicasAsAsked(page) {
    const third = page.locator('[data-key="broker-3"]');
    await third.getByRole('button', {name: 'Stop'}).click();
    await third.getByText('down', {exact: true}).waitFor();
    const form = formOf(page, 'Create topic');
    await form.getByLabel('Topic').fill('late');
    await button(page, 'Create topic').click();
    await page.locator('.problem', {hasText: /replica/}).waitFor();
    await form.getByLabel('Replicas').fill('1');
    await button(page, 'Create topic').click();
    await page.locator('[data-key="late-0"] .replica.leader').waitFor();
    assert.equal(await page.locator('[data-key="late-0"] .replica').count(), 1);
  },
};
