// Every view of a console that only reads, on the cluster of TestFullConsoleOnKafka.

const assert = require('node:assert/strict');
const {execFileSync} = require('node:child_process');
const path = require('node:path');

/** @type {import('./browser.cjs').Scenarios} */
module.exports = {
  async everyView(page, {url, gregor, dir}) {
    await page.locator('.broker').getByText('up', {exact: true}).waitFor();
    await page.locator('[data-key="haha-0"] .replica.leader', {hasText: '60'}).waitFor();
    assert.equal(await page.locator('.acts').count(), 0);

    await page.getByRole('link', {name: 'haha-0'}).click();
    await page.locator('.record', {hasText: 'hello'}).nth(49).waitFor();
    await page.getByLabel('or time').fill('2100-01-02T03:04:05');
    await page.keyboard.press('Enter');
    await page.locator('.remark').waitFor();

    await page.getByRole('link', {name: 'znodes'}).click();
    await page.locator('[data-key="/brokers/ids"]').getByText(/ephemeral · broker \d/).waitFor();

    await page.getByRole('link', {name: 'traffic'}).click();
    await page.getByText('gregor up --trace').waitFor();

    await page.goto(`${url}/#groups?name=g`);
    await page.getByRole('row', {name: 'haha-0 60 20 40 5 55'}).waitFor();
    await page.getByRole('button', {name: 'Make a plan'}).click();
    await page.getByText('copy', {exact: true}).waitFor();
    const apply = await page.locator('.command', {hasText: 'migrate apply'}).textContent();
    execFileSync('sh', ['-c', `${apply} --quiet-period 0s`], {cwd: dir, env: {PATH: `${path.dirname(gregor)}:${process.env.PATH}`}});
    await page.getByText('equal', {exact: true}).waitFor();
    await page.locator('.timeline').getByText("gregor migrate copied group g's offsets").waitFor();
    await page.getByRole('link', {name: /^__consumer_offsets-\d+$/}).click();
    await page.locator('.record', {hasText: '[g,haha,0]'}).getByText('committed offset 20').waitFor();
  },
};
