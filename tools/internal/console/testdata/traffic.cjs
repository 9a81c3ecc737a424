// The Traffic view, on a cluster that has a trace and the topics haha and hoho.

const assert = require('node:assert/strict');

/** @import {Locator, Page} from 'playwright-core' */

/** @type {(page: Page, url: string, data: Record<string, string | number>) => Promise<void>} */
async function act(page, url, data) {
  const response = await page.request.post(`${url}/api/actions`, {data});
  assert.ok(response.ok(), await response.text());
}

/** @type {(page: Page, text: RegExp) => Locator} */
const arrows = (page, text) => page.locator('.arrow').filter({has: page.locator('.label', {hasText: text})});

/** Gives the lanes at an arrow's tail and head, by where it is drawn. @type {(arrow: Locator) => Promise<string[]>} */
const endsOf = arrow => arrow.evaluate(element => {
  const {left, right} = element.querySelector('i').getBoundingClientRect();
  const ends = [left, right].map(x => [...document.querySelectorAll('.lane')].find(lane => {
    const box = lane.getBoundingClientRect();
    return Math.abs(box.left + box.width / 2 - x) < 3;
  })?.textContent);
  return element.classList.contains('left') ? ends.reverse() : ends;
});

/** @type {import('./browser.cjs').Scenarios} */
module.exports = {
  async diagram(page, {url}) {
    for (const topic of ['hoho', 'haha']) await act(page, url, {do: 'send', topic, count: 1, value: 'top secret'});
    await page.getByRole('link', {name: 'traffic'}).click();
    await page.getByLabel('Client').selectOption('console-producer');
    await arrows(page, /^Produce hoho/).first().waitFor();
    await page.getByLabel('Topic').selectOption('haha');
    await arrows(page, /hoho/).first().waitFor({state: 'detached'});
    const [read, produce] = [arrows(page, /^getData.*haha\/partitions\/0\/state/).first(), arrows(page, /^Produce haha/).last()];
    await produce.click();
    const fields = page.getByRole('region', {name: 'Exchange'});
    await fields.getByText('Appends records to partitions').waitFor();
    assert.match(await fields.innerText(), /"acks": -1/i);
    assert.doesNotMatch(await page.locator('body').innerText(), /top secret/);

    const {picture} = await (await page.request.get(`${url}/api/cluster`)).json();
    assert.deepEqual(await endsOf(produce), ['console-producer', `broker ${picture.topics[0].partitions[0].leader}`]);
    assert.deepEqual(await endsOf(read), ['console-producer', 'ZooKeeper']);
    assert.ok((await read.boundingBox()).y < (await produce.boundingBox()).y, 'the leader is read before it is sent records');

    // The click has paused it, and the address has all of that.
    const sent = await arrows(page, /^Produce haha/).count();
    await act(page, url, {do: 'send', topic: 'haha', count: 1});
    await page.reload();
    await fields.getByText('Appends records to partitions').waitFor();
    assert.equal(await arrows(page, /^Produce haha/).count(), sent);
    await page.getByRole('button', {name: 'Resume'}).click();
    await page.getByText('live', {exact: true}).waitFor();
    await arrows(page, /^Produce haha/).nth(sent).waitFor();
  },

  async rebalance(page, {url, markup}) {
    const group = `group${markup}`;
    await page.goto(`${url}/#traffic?${new URLSearchParams({group, client: 'c1'})}`);
    await page.getByText('No exchange matches').waitFor();
    await act(page, url, {do: 'add-consumer', group, topic: 'haha', membership: 'zookeeper'});
    await arrows(page, /owners\/haha\/0/).first().waitFor();
    await act(page, url, {do: 'add-consumer', group, topic: 'haha', membership: 'zookeeper'});
    const fired = arrows(page, /^watchEvent.*\/ids/).last();
    await fired.click();
    assert.deepEqual(await endsOf(fired), ['ZooKeeper', 'c1']);
    await page.getByRole('region', {name: 'Exchange'}).getByText('onerror=alert(1)').first().waitFor();
    assert.equal(await page.locator('#injected, img[onerror]').count(), 0);
  },

  async folding(page, {url}) {
    await act(page, url, {do: 'add-consumer', group: 'new', topic: 'hoho', membership: 'coordinator'});
    await page.goto(`${url}/#traffic?group=new&routine=shown`);
    await arrows(page, /^Heartbeat/).first().waitFor();
    await page.getByRole('button', {name: 'Pause'}).click();
    await page.getByLabel('heartbeats and idle fetches').uncheck();
    await arrows(page, /^Heartbeat/).first().waitFor({state: 'detached'});
    await arrows(page, /^JoinGroup/).first().waitFor();
    assert.equal(await arrows(page, /^Heartbeat/).count(), 0);

    await page.setViewportSize({width: 390, height: 800});
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  },
};
