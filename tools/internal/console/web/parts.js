// The pieces that several views use.

import {el} from './dom.js';
import {act, actions, redraw} from './server.js';

/** @import {Attributes, Content} from './dom.js' */

const numbers = new Intl.NumberFormat('en');
const times = new Intl.DateTimeFormat('en-GB', {timeStyle: 'medium'});

/** @type {(n: number | null | undefined) => string} */
export const number = n => (n === null || n === undefined || n < 0 ? '–' : numbers.format(n));

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @type {(time: string) => string} */
export const clock = time => times.format(new Date(time));

/** @type {(view: string, params?: Record<string, string | number>) => string} */
export const address = (view, params = {}) =>
  `#${view}?${new URLSearchParams(Object.entries(params).map(([name, value]) => [name, String(value)]))}`;

/** @type {(tone: string, text: string) => Element} */
export const badge = (tone, text) => el(`span.badge.${tone}`, {}, text);

/** @type {(...content: Content[]) => Element} */
export const hint = (...content) => el('p.hint', {}, content);

/** @type {(text: string) => Element} */
export const problem = text => el('p.problem', {role: 'alert'}, text);

/** @type {(title: Content, beside: Content, ...content: Content[]) => Element} */
export const card = (title, beside, ...content) =>
  el('section.card', {}, el('header', {}, el('h2', {}, title), beside), content);

/**
 * A heading that ends in # is that of a column of numbers.
 * @type {(headings: string[], rows: Content) => Element}
 */
export const table = (headings, rows) =>
  el('div.scroll', {}, el('table', {},
    el('thead', {}, el('tr', {}, headings.map(text => el(text.endsWith('#') ? 'th.number' : 'th', {}, text.replace(/#$/, ''))))),
    el('tbody', {}, rows)));

/** @type {(n: number | null | undefined) => Element} */
export const numberCell = n => el('td.number', {}, number(n));

/** @type {(label: string, attributes: Attributes) => Element} */
export const field = (label, attributes) => el('label', {}, label, el('input', {autocomplete: 'off', ...attributes}));

/** @type {(label: string, attributes: Attributes, options: string[][], chosen?: string) => Element} */
export const choice = (label, attributes, options, chosen) =>
  el('label', {}, label, el('select', attributes, options.map(([value, text = value]) =>
    el('option', {value, selected: value === chosen, 'data-key': value}, text))));

/** @type {(key: string, submit: (values: Record<string, string>) => void, ...content: Content[]) => Element} */
export const form = (key, submit, ...content) => el('form', {
  'data-key': key,
  onsubmit: event => {
    event.preventDefault();
    const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
    submit(Object.fromEntries(entries.map(([name, value]) => [name, String(value)])));
  },
}, content);

/** @type {(action: string, label: string, ...fields: Content[]) => Element} */
export const actionForm = (action, label, ...fields) =>
  form(action, values => act(action, {...values, do: action, count: Number(values.count ?? 0)}),
    fields, el('button.primary', {disabled: actions.pending.has(action)}, label));

/** @type {Map<string, number>} The first item shown, of each list that has pages. */
const firstShown = new Map();

/** @type {(key: string, index: number, size: number) => void} */
export function turnTo(key, index, size) {
  firstShown.set(key, index - (index % size));
  redraw();
}

/**
 * Gives one page of a list, and the buttons that turn it.
 * @template Item
 * @param {string} key
 * @param {Item[]} items
 * @param {number} size
 */
export function paged(key, items, size) {
  const remembered = firstShown.get(key) ?? 0;
  const first = remembered < items.length ? remembered : 0;
  const shown = items.slice(first, first + size);
  const pager = items.length > size && el('div.pager', {},
    `${number(first + 1)}–${number(first + shown.length)} of ${number(items.length)}`,
    el('button', {disabled: first === 0, onclick: () => turnTo(key, first - size, size)}, 'Previous'),
    el('button', {disabled: first + size >= items.length, onclick: () => turnTo(key, first + size, size)}, 'Next'));
  return {shown, pager};
}
