// Brokers, the quorum, and the replicas of each partition.

import {el} from './dom.js';
import {
  actionButton, actionForm, badge, card, controlOf, count, field, hint, number, numberCell, paged, progress, table, topicChoice, turnTo,
} from './parts.js';
import {address, amend} from './place.js';

/** @import {Content} from './dom.js' */
/** @import {Broker, Local, Partition, Picture, Quorum, Topic, View} from './types.js' */
/** @typedef {{text: string, troubled: boolean}} Filter */

const topicsAPage = 10;
const rowsAPage = 8;
const maxTiles = 2000;
// With more brokers than this, a column each would leave the table mostly empty.
const maxColumns = 6;

/** @type {(partition: Partition) => number[]} */
const outOfSync = partition => partition.replicas.filter(id => !partition.isr.includes(id));

/** @type {(partition: Partition) => 'good' | 'warn' | 'bad'} */
export const healthOf = partition => (partition.leader < 0 ? 'bad' : outOfSync(partition).length > 0 ? 'warn' : 'good');

/** @type {View} */
export function clusterView({picture, quorum, local, stale}, params) {
  if (!picture) return progress('Waiting for the cluster…');
  const filter = {text: params.get('filter') ?? '', troubled: params.get('only') === 'trouble'};
  const matching = picture.topics.filter(topic =>
    topic.name.includes(filter.text) && (!filter.troubled || topic.partitions.some(p => healthOf(p) !== 'good')));
  const {shown, pager} = paged('topics', matching, topicsAPage);
  return [
    el('div.brokers', {}, withLocal(picture.brokers, local).map(broker => brokerCard(broker, picture, stale, local))),
    local && topicForms(picture, local),
    el('div', {}, quorum && quorumCard(quorum)),
    el('div.toolbar', {}, filters(filter), legend()),
    el('div.view', {},
      shown.map(topic => topicCard(topic, picture, filter)),
      shown.length === 0 && hint(picture.topics.length > 0 ? 'No topic matches.' : 'There are no topics yet.'),
      picture.omitted > 0 && hint(`${count(picture.omitted, 'more topic')} would be too much to watch.`),
      pager),
  ];
}

/** @type {(picture: Picture, local: Local) => Content} */
const topicForms = (picture, local) => el('section.card.forms', {},
  actionForm('create-topic', 'Create topic',
    field('Topic', {name: 'topic', value: 'haha', required: true}),
    field('Partitions', {name: 'count', type: 'number', value: 3, min: 1, max: 1000}),
    field('Replicas', {name: 'replicas', type: 'number', value: Math.min(3, Object.keys(local.running).length), min: 1, max: 32})),
  actionForm('send', 'Send records',
    topicChoice(picture),
    field('Key', {name: 'key', placeholder: 'none'}),
    field('Value', {name: 'value', placeholder: 'numbered'}),
    field('Records', {name: 'count', type: 'number', value: 100, min: 1, max: 10000})));

/**
 * The cluster forgets a broker that is down and holds nothing, but it can still be started.
 * @type {(brokers: Broker[], local?: Local) => Broker[]}
 */
function withLocal(brokers, local) {
  const forgotten = Object.keys(local?.running ?? {}).map(Number).filter(id => !brokers.some(broker => broker.id === id));
  return [...brokers, ...forgotten.map(id => ({id, address: '', live: false, silent: false, session: ''}))].sort((a, b) => a.id - b.id);
}

/** @type {(broker: Broker, picture: Picture, stale: boolean, local?: Local) => Content} */
function brokerCard(broker, picture, stale, local) {
  const held = picture.topics.flatMap(topic => topic.partitions).filter(p => p.replicas.includes(broker.id));
  const [tone, state] = stale ? ['plain', 'unknown'] : !broker.live ? ['bad', 'down'] : broker.silent ? ['warn', 'not answering'] : ['good', 'up'];
  /** @type {(label: string, test: (partition: Partition) => boolean) => Content} */
  const figure = (label, test) => el('div', {}, el('b', {}, number(held.filter(test).length)), label);
  return el(`section.card.broker.${tone}`, {'data-key': `broker-${broker.id}`},
    el('header', {}, el('h2', {}, `Broker ${broker.id}`), picture.controller === broker.id && badge('action', 'controller'), badge(tone, state)),
    el('p.address', {title: broker.session && `ZooKeeper session ${broker.session}`}, broker.address || 'not registered'),
    el('div.figures', {},
      figure('leads', p => p.leader === broker.id),
      figure('follows', p => p.leader !== broker.id && p.isr.includes(broker.id)),
      figure('out of sync', p => !p.isr.includes(broker.id))),
    local && broker.id in local.running && brokerButtons(broker.id, local.running[broker.id]));
}

/** @type {(id: number, running: boolean) => Content} */
function brokerButtons(id, running) {
  /** @type {(action: string, label: string, title: string, possible: boolean) => Content} */
  const button = (action, label, title, possible) => actionButton(label, `broker-${id}`, {do: action, broker: id}, {title, disabled: !possible});
  return el('div.buttons', {},
    button('crash', 'Crash', 'kill -9', running),
    button('stop', 'Stop', 'Hand the partitions over, then shut down', running),
    button('restart', running ? 'Restart' : 'Start', 'Start it on the same files', true),
    button('expire', 'Expire session', 'Freeze it until ZooKeeper gives up on it, as in a long pause for garbage collection', running));
}

/** @type {(quorum: Quorum) => Content} */
function quorumCard({leader, term, commit, voters}) {
  const summary = leader < 0
    ? badge('bad', 'no leader: it needs a majority of its voters')
    : el('span.quiet', {}, `led by voter ${leader} in term ${term} · ${number(commit)} entries committed`);
  return card('Quorum', summary, table(['Voter', 'Role', 'Address', 'Term#', 'Applied#', 'Lag#'], voters.map(voter =>
    el('tr', {},
      el('th', {}, voter.id),
      el('td', {title: voter.error}, badge(voter.error ? 'bad' : {leader: 'action', follower: 'good'}[voter.role] ?? 'warn', voter.role)),
      el('td.code', {}, voter.addr),
      [voter.term, voter.applied, voter.lag].map(n => numberCell(voter.error ? null : n))))));
}

/** @type {(filter: Filter) => Content} */
const filters = ({text, troubled}) => el('div.buttons', {},
  el('input', {
    type: 'search', placeholder: 'Filter topics', 'aria-label': 'Filter topics', value: text,
    oninput: event => amend({filter: controlOf(event).value, 'from.topics': null}),
  }),
  el('label.check', {},
    el('input', {type: 'checkbox', checked: troubled, onchange: event => amend({only: controlOf(event).checked ? 'trouble' : null})}),
    'only in trouble'));

const legend = () => el('div.legend', {},
  [['leader', 'leader'], ['synced', 'in sync (ISR)'], ['behind', 'out of sync (OSR)'], ['gone', 'broker down']]
    .map(([kind, text]) => el('span', {}, el(`i.replica.${kind}`), text)));

/** @type {(topic: Topic, picture: Picture, filter: Filter) => Content} */
function topicCard({name, partitions}, picture, filter) {
  const listed = [...partitions.entries()].filter(([, p]) => !filter.troubled || healthOf(p) !== 'good');
  const key = `topic.${name}`;
  const {shown, pager} = paged(key, listed, rowsAPage);
  const onPage = new Set(shown.map(([id]) => id));
  const tiles = listed.length > rowsAPage && el(listed.length > 100 ? 'div.tiles.dense' : 'div.tiles', {},
    listed.slice(0, maxTiles).map(([id, p], i) => el(`i.${healthOf(p)}.${onPage.has(id) ? 'current' : ''}`, {
      title: `${name}-${id}: ${p.leader < 0 ? 'no leader' : `led by ${p.leader}`}, ISR ${p.isr.join(',')}`,
      onclick: () => turnTo(key, i, rowsAPage),
    })));
  const byBroker = picture.brokers.length <= maxColumns;
  const columns = byBroker ? picture.brokers.map(({id}) => `Log end on ${id}`) : ['Replicas and their log ends'];
  return card(name, [el('span.quiet', {}, count(partitions.length, 'partition')), pager], tiles,
    table(['Partition', ...columns, 'Leader', 'ISR', 'OSR', 'High watermark#'], shown.map(([id, p]) =>
      el('tr.partition', {'data-key': `${name}-${id}`},
        el('th', {}, el('a', {href: address('records', {topic: name, partition: id}), title: 'Show its records'}, `${name}-${id}`)),
        byBroker
          ? picture.brokers.map(broker => el('td.slot', {}, p.replicas.includes(broker.id) && replica(p, broker.id, picture, false)))
          : el('td', {}, el('div.buttons', {}, p.replicas.map(broker => replica(p, broker, picture, true)))),
        el('td.leader-id', {}, p.leader < 0 ? badge('bad', 'none') : p.leader),
        el('td.isr', {}, p.isr.join(', ') || '–'),
        el('td.osr', {}, outOfSync(p).join(', ')),
        numberCell(p.highWatermark)))));
}

/** @type {(partition: Partition, id: number, picture: Picture, named: boolean) => Content} */
function replica(partition, id, picture, named) {
  const live = picture.brokers.some(broker => broker.id === id && broker.live);
  const [kind, role] = !live ? ['gone', 'down']
    : partition.leader === id ? ['leader', 'leader']
    : partition.isr.includes(id) ? ['synced', 'in sync'] : ['behind', 'out of sync'];
  const end = partition.ends[partition.replicas.indexOf(id)];
  return el(`div.replica.${kind}`, {}, el('small', {}, named ? `${id}: ${role}` : role), el('b', {}, number(end)));
}
