// The pieces that several views use.

import {el} from './dom.js';
import {amend, here} from './place.js';
import {act, actions} from './server.js';

/** @import {Attributes, Content} from './dom.js' */
/** @import {Picture, Store, TopicPartition} from './types.js' */

const numbers = new Intl.NumberFormat('en');
const times = new Intl.DateTimeFormat('en-GB', {timeStyle: 'medium'});
const preciseTimes = new Intl.DateTimeFormat('en-GB', {hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3});

/** @type {(n: number | null | undefined) => string} */
export const number = n => (n === null || n === undefined || n < 0 ? '–' : numbers.format(n));

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @type {(time: string | number) => string} */
export const clock = time => times.format(new Date(time));

/** @type {(time: string | number) => string} */
export const preciseClock = time => preciseTimes.format(new Date(time));

/** @type {(tp: TopicPartition) => string} */
export const partitionName = ({topic, partition}) => `${topic}-${partition}`;

/** @type {Store[]} */
export const stores = ['zookeeper', 'kafka'];
export const storeNames = {zookeeper: 'ZooKeeper', kafka: 'Kafka'};

/** @type {(tone: string, text: string) => Element} */
export const badge = (tone, text) => el(`span.badge.${tone}`, {}, text);

/** @type {(...content: Content[]) => Element} */
export const hint = (...content) => el('p.hint', {}, content);

/** @type {(text: string) => Element} */
export const problem = text => el('p.problem', {role: 'alert'}, text);

/** Stands where an answer is still to come. @type {(text: string) => Element} */
export const progress = text => hint(el('progress', {'aria-label': text}), text);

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

/**
 * What the address has chosen is shown even if it is no option, lest another seem to be chosen.
 * @type {(label: string, attributes: Attributes, options: string[][], chosen?: string) => Element}
 */
export function choice(label, attributes, options, chosen) {
  const all = chosen === undefined || options.some(([value]) => value === chosen) ? options : [[chosen], ...options];
  return el('label', {}, label, el('select', attributes, all.map(([value, text = value]) =>
    el('option', {value, selected: value === chosen, 'data-key': value}, text))));
}

/** @type {(event: Event) => HTMLInputElement} */
export const controlOf = event => /** @type {HTMLInputElement} */ (event.target);

/** Offers the topics that exist, so that a slip of the finger cannot create one. @type {(picture: ?Picture) => Element} */
export function topicChoice(picture) {
  const names = (picture?.topics ?? []).map(({name}) => [name]).filter(([name]) => !name.startsWith('__'));
  return choice('Topic', {name: 'topic', required: true}, names.length > 0 ? names : [['', 'none yet']]);
}

/**
 * One that is disabled is so only by aria-disabled, which leaves it the focus.
 * @type {(label: string, onclick?: () => void, attributes?: Attributes) => Element}
 */
export const button = (label, onclick, {disabled, ...attributes} = {}) =>
  el('button', {type: 'button', ...attributes, 'aria-disabled': Boolean(disabled) && 'true', onclick}, label);

/** @type {(label: string, name: string, action: Record<string, string | number>, attributes: Attributes) => Element} */
export const actionButton = (label, name, action, attributes) =>
  button(label, () => act(name, action), {...attributes, class: 'acts', disabled: attributes.disabled || actions.pending.has(name)});

// By the second click of a double click, the action may be over, and another button under the pointer.
addEventListener('click', event => {
  const {target, detail: clicks} = event;
  if (target instanceof Element && target.closest(clicks > 1 ? '[aria-disabled], .acts' : '[aria-disabled]')) {
    event.preventDefault();
    event.stopPropagation();
  }
}, {capture: true});
// A key that is held down would act again and again.
addEventListener('keydown', event => void (event.repeat && event.key === 'Enter' && event.preventDefault()));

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
  form(action, values => act(action, {...values, do: action, count: Number(values.count ?? 0), replicas: Number(values.replicas ?? 0)}),
    fields, button(label, undefined, {type: 'submit', class: 'primary acts', disabled: actions.pending.has(action)}));

/** Shows the page of a list that has an item. @type {(list: string, index: number, size: number) => void} */
export const turnTo = (list, index, size) => amend({[`from.${list}`]: index - (index % size) || null});

/**
 * Gives one page of a list, and the buttons that turn it.
 * @template Item
 * @param {string} list its name in the address
 * @param {Item[]} items
 * @param {number} size
 */
export function paged(list, items, size) {
  const asked = Number(here().params.get(`from.${list}`));
  const first = asked in items ? asked - (asked % size) : 0;
  const shown = items.slice(first, first + size);
  const pager = items.length > size && el('div.pager', {'data-key': 'pager'},
    `${number(first + 1)}–${number(first + shown.length)} of ${number(items.length)}`,
    button('Previous', () => turnTo(list, first - size, size), {disabled: first === 0}),
    button('Next', () => turnTo(list, first + size, size), {disabled: first + size >= items.length}));
  return {shown, pager};
}
