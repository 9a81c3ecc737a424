// The znode tree. A change shows for a few seconds, and so does a node that was deleted.

import {el} from './dom.js';
import {badge, card, clock, count, field, form, hint, number, problem, progress} from './parts.js';
import {address, amend, here} from './place.js';
import {reader} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Reading} from './server.js' */
/** @import {Broker, View, Znode} from './types.js' */
/** @typedef {{node: Znode, change: string, until: number, children?: Seen[]}} Seen */

const highlightMs = 5000;
const maxOpen = 100;
// Data that is cut off after a few lines shows in full once it has the focus.
/** @type {(data: string) => boolean} */
const isLong = data => data.length > 100 || data.split('\n').length > 4;

const openAtFirst = ['/brokers', '/brokers/ids', '/brokers/topics', '/consumers'];

const readTree = reader('znodes');

/** @type {Set<string>} */
let open = new Set();
/** @type {Seen | undefined} */
let seen;

/**
 * Marks how a node and those below it differ from what was seen of them.
 * @type {(node: Znode, before: Seen | undefined, isNews: boolean) => Seen}
 */
function compare(node, before, isNews) {
  const now = Date.now();
  const isNew = !before || before.change === 'deleted';
  /** @type {Seen} */
  const result = {node, change: '', until: now + highlightMs};
  if (isNew) result.change = isNews ? 'created' : '';
  else if (before.node.stamp !== node.stamp) result.change = 'changed';
  else if (before.until > now) Object.assign(result, {change: before.change, until: before.until});
  if (!node.children && (node.childCount > 0 || !open.has(node.path))) return result;

  // In a listing that is cut short, nodes come and go without being created or deleted.
  const children = node.children ?? [];
  const comparable = Boolean(before?.children) && children.length >= node.childCount;
  const old = new Map(before?.children?.map(child => [child.node.path, child]));
  result.children = children.map(child => compare(child, old.get(child.path), comparable));
  children.forEach(child => old.delete(child.path));
  for (const gone of comparable ? old.values() : []) {
    if (gone.change !== 'deleted') result.children.push({node: gone.node, change: 'deleted', until: now + highlightMs});
    else if (gone.until > now) result.children.push(gone);
  }
  return result;
}

/** @type {View} */
export function znodesView({picture}, params) {
  const root = params.get('root') || '/';
  open = new Set([...openAtFirst.filter(path => !params.getAll('closed').includes(path)), ...params.getAll('open')]);
  const {answer: tree, answersQuery} = /** @type {Reading<Znode>} */ (readTree(root, [['root', root], ...[...open].map(path => ['open', path])]));
  const goTo = form('path', values => (location.hash = address('znodes', values)),
    field('Path', {name: 'root', value: root, class: 'wide code'}), el('button', {}, 'Go'));
  if (!tree || tree instanceof Error) return card('Znodes', goTo, tree ? problem(tree.message) : progress('Reading the znodes…'));
  seen = compare(tree, seen?.node.path === tree.path ? seen : undefined, false);
  return card('Znodes', goTo,
    el('ul.tree', {}, branch(seen, true, picture?.brokers ?? [], answersQuery)),
    hint('An ephemeral znode lasts as long as the session that owns it. That is how a crash is noticed.'));
}

/** The address lists the znodes that differ from how they are at first. @type {(path: string) => void} */
function toggle(path) {
  const list = openAtFirst.includes(path) ? 'closed' : 'open';
  const paths = new Set(here().params.getAll(list));
  if (!paths.delete(path)) paths.add(path);
  amend({[list]: [...paths].slice(-maxOpen)});
}

/** @type {(seen: Seen, isRoot: boolean, brokers: Broker[], answersQuery: boolean) => Content} */
function branch({node, change, children}, isRoot, brokers, answersQuery) {
  const name = isRoot ? node.path : node.path.slice(node.path.lastIndexOf('/') + 1);
  const owner = brokers.find(broker => broker.session === node.owner);
  const unlisted = node.childCount - (node.children?.length ?? 0);
  const isOpen = isRoot || open.has(node.path);
  return el('li', {'data-key': node.path},
    el(`div.znode.${change}`, {},
      node.childCount > 0 && !isRoot
        ? el('button.name', {'aria-expanded': String(isOpen), onclick: () => toggle(node.path)}, name)
        : el('span.name', {}, name),
      node.childCount > 0 && el('span.quiet', {}, `(${number(node.childCount)})`),
      el('code', {tabindex: isLong(node.data ?? '') && 0}, node.data),
      change && badge({created: 'good', deleted: 'bad'}[change] ?? 'warn', change),
      node.owner && el('span', {title: `session ${node.owner}`}, badge('action', `ephemeral · ${owner ? `broker ${owner.id}` : node.owner}`)),
      node.stamp && el('span.version', {title: `written at ${clock(node.modified)}`}, `v${node.version}`)),
    isOpen && change !== 'deleted' && el('ul', {},
      children?.map(child => branch(child, false, brokers, answersQuery)),
      unlisted > 0 && (node.children || answersQuery) && el('li', {}, hint(`${count(unlisted, 'more znode')}; type a path above to see one`))));
}
