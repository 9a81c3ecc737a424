// A failover as the page shows it, and text that must stay text.

const assert = require('node:assert/strict');

/** @type {import('./browser.cjs').Scenarios} */
module.exports = {
  async crash(page, {url}) {
    await page.getByRole('button', {name: 'Create topic'}).click();
    const row = page.locator('[data-key="haha-1"]');
    await row.locator('.replica.leader').waitFor();
    await page.getByRole('button', {name: 'Send records'}).click();
    await row.locator('.replica.synced', {hasText: /3[34]$/}).nth(1).waitFor();
    const read = async () => ({
      leader: await row.locator('.leader-id').innerText(),
      isr: (await row.locator('.isr').innerText()).split(', ').sort(),
    });
    const before = await read();
    assert.deepEqual(before.isr, ['1', '2', '3']);

    const card = page.locator(`[data-key="broker-${before.leader}"]`);
    await card.getByRole('button', {name: 'Crash'}).click();
    await row.locator('.osr', {hasText: before.leader}).waitFor();
    await card.getByText('down', {exact: true}).waitFor();
    const after = await read();
    assert.deepEqual(after.isr, before.isr.filter(id => id !== before.leader));
    assert.ok(after.isr.includes(after.leader), `the leader is ${after.leader}`);
    const timeline = page.locator('.timeline');
    await timeline.getByText(`broker ${before.leader}'s session expired`).waitFor();
    console.log(before, after, await timeline.getByText(`haha-1 is now led by ${after.leader}`).innerText());

    await page.getByRole('link', {name: 'znodes'}).click();
    await page.locator(`[data-key="/brokers/ids/${after.leader}"]`).getByText(`ephemeral · broker ${after.leader}`).waitFor();
    await Promise.all([
      page.locator(`[data-key="/brokers/ids/${before.leader}"] .created`).waitFor(),
      page.request.post(`${url}/api/actions`, {data: {do: 'restart', broker: Number(before.leader)}}),
    ]);
    await timeline.getByText(`broker ${before.leader} joined the ISR of`).first().waitFor();
  },

  async markup(page, {markup}) {
    /** @type {(selector: string, text: string) => Promise<void>} */
    const shows = async (selector, text) => {
      await page.locator(selector).getByText(text).first().waitFor();
      assert.equal(await page.locator('#injected, img[onerror]').count(), 0);
    };
    await page.getByRole('link', {name: 'haha-0'}).click();
    for (const part of ['key', 'value', 'header']) await shows('.record', part + markup);
    await page.getByLabel('Topic').selectOption('__consumer_offsets');
    await shows('.record', `[group${markup},haha,0]`);

    await page.getByRole('link', {name: 'znodes'}).click();
    for (const part of ['name', 'data', 'group']) await shows('.tree', part + markup);

    await page.getByRole('link', {name: 'groups'}).click();
    await page.getByRole('link', {name: `group${markup}`, exact: true}).click();
    await shows('h2', `group${markup}`);
    await shows('td.code', `group${markup}_c1`);
    await shows('.timeline', `to group group${markup}`);
    await page.getByRole('button', {name: 'Make a plan'}).click();
    await shows('.problem', 'onerror=alert(1)');
    await shows('.command', 'onerror=alert(1)');

    // Should the page ever try to parse a string, its policy stops it.
    await assert.rejects(page.evaluate(text => void (document.body.innerHTML = text), markup), /TrustedHTML/);
  },
};
