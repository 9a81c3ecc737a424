// Consumer groups of both eras.

import {el} from './dom.js';
import {actionForm, address, badge, card, choice, clock, count, field, hint, number, numberCell, paged, problem, table} from './parts.js';
import {act, actions, get, redraw} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Group, GroupSummary, LagSample, Local, PerStore, Plan, StoredGroup, TopicPartition, View} from './types.js' */

const rowsAPage = 12;

/** @type {(keyof PerStore)[]} */
const stores = ['zookeeper', 'kafka'];
const storeNames = {zookeeper: 'ZooKeeper', kafka: 'Kafka'};

/** @type {{group: string, time: string, answer: Plan | Error} | undefined} */
let plan;

/** @type {(tp: TopicPartition) => string} */
const nameOf = ({topic, partition}) => `${topic}-${partition}`;

/** @type {View} */
export async function groupsView({groups, local, problems}, params) {
  const chosen = groups.find(({name}) => name === params.get('name')) ?? groups.at(0);
  const group = chosen && /** @type {Group | Error} */ (await get('group', {name: chosen.name}));
  return [
    local && consumersCard(local),
    el('div.view', {},
      listCard(groups, chosen),
      group instanceof Error ? problem(group.message) : group && [membersCard(group), offsetsCard(group), planCard(group)],
      problems.Groups && problem(problems.Groups)),
  ];
}

/** @type {(groups: GroupSummary[], chosen?: GroupSummary) => Content} */
function listCard(groups, chosen) {
  if (groups.length === 0) return card('Groups', null, hint('No group has members or offsets yet.'));
  const {shown, pager} = paged('groups', groups, rowsAPage);
  return card('Groups', pager, table(['Group', 'Members#', 'Lag by ZooKeeper#', 'Lag by Kafka#'], shown.map(group =>
    el(group === chosen ? 'tr.chosen' : 'tr', {},
      el('th.text', {}, el('a', {href: address('groups', {name: group.name})}, group.name || '(no name)')),
      [group.memberCount, group.lag.zookeeper, group.lag.kafka].map(numberCell)))));
}

/** @type {(stored: StoredGroup) => Content} */
const storeBadge = ({store, state, coordinator, strategy}) => badge(store,
  [storeNames[store], state, coordinator && `coordinator ${coordinator.id}`, strategy].filter(Boolean).join(' · '));

/** @type {(group: Group) => Content} */
function membersCard(group) {
  const members = group.stores.flatMap(({store, members}) => (members ?? []).map(member => ({store, ...member})));
  const {shown, pager} = paged(`members ${group.name}`, members, rowsAPage);
  /** @type {(owned: TopicPartition[]) => string} */
  const list = owned => owned.slice(0, 6).map(nameOf).join(', ') + (owned.length > 6 ? ` and ${number(owned.length - 6)} more` : '');
  return card(group.name, [group.stores.map(storeBadge), pager],
    group.stores.filter(({members}) => members?.length).length > 1 &&
      problem('Members of the two eras do not see each other, so both read every record.'),
    lagChart(group.history),
    members.length === 0 ? hint('The group has no members.') : table(['Member', 'Joined through', 'Owns'], shown.map(member =>
      el('tr', {},
        el('td.code', {title: member.host}, member.id),
        el('td', {}, member.store === 'kafka' ? 'a coordinator' : 'ZooKeeper'),
        el('td', {}, list(member.partitions) || el('span.quiet', {}, 'nothing'))))));
}

/** @type {(history: LagSample[]) => Content} */
function lagChart(history) {
  const [width, height, left, right, top, bottom] = [900, 150, 64, 890, 12, 126];
  const times = history.map(({time}) => Date.parse(time));
  const end = Math.max(...times);
  const start = Math.min(times[0], end - 30_000);
  const peak = Math.max(10, ...history.flatMap(sample => stores.map(store => sample[store] ?? 0)));
  const step = 10 ** Math.floor(Math.log10(peak));
  const ceiling = Math.ceil(peak / step) * step;
  /** @type {(lag: number) => number} */
  const y = lag => bottom - (lag / ceiling) * (bottom - top);
  /** @type {(store: keyof PerStore) => string} */
  const points = store => history.flatMap((sample, i) => {
    const lag = sample[store];
    return lag === null ? [] : `${left + ((times[i] - start) / (end - start)) * (right - left)},${y(lag)}`;
  }).join(' ');
  return el('figure', {},
    el('figcaption.legend', {}, 'Lag, in records', stores.map(store => el('span', {}, el(`i.${store}`), `by the offsets in ${storeNames[store]}`))),
    el('svg.chart', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'Lag over time'},
      [0, ceiling / 2, ceiling].map(lag => [
        el('line', {x1: left, x2: right, y1: y(lag), y2: y(lag)}),
        el('text', {x: left - 8, y: y(lag) + 4, 'text-anchor': 'end'}, number(lag)),
      ]),
      el('text', {x: left, y: height - 6}, clock(new Date(start).toISOString())),
      el('text', {x: right, y: height - 6, 'text-anchor': 'end'}, 'now'),
      stores.map(store => el(`polyline.${store}`, {points: points(store)}))));
}

/** @type {(group: Group) => Content} */
function offsetsCard({name, positions}) {
  const {shown, pager} = paged(`offsets ${name}`, positions, rowsAPage);
  return card('Offsets', [el('span.quiet', {}, count(positions.length, 'partition')), pager],
    table(['Partition', 'Owner', 'High watermark#', 'In ZooKeeper#', 'Lag#', 'In Kafka#', 'Lag#'], shown.map(position =>
      el('tr', {},
        el('th', {}, el('a', {href: address('records', {topic: position.topic, partition: position.partition})}, nameOf(position))),
        el('td.code', {}, position.owners.join(', ') || '–'),
        numberCell(position.highWatermark),
        stores.map(store => {
          const offset = position.offset[store];
          const lag = offset === null || position.highWatermark < 0 ? null : Math.max(0, position.highWatermark - offset);
          return [el(`td.number.${store}`, {}, number(offset)), numberCell(lag)];
        })))));
}

/** @type {(group: Group) => Content} */
function planCard(group) {
  if (!group.stores.some(({store}) => store === 'zookeeper')) return null;
  const makePlan = async () => {
    plan = {group: group.name, answer: await get('plan', {group: group.name}), time: new Date().toISOString()};
    redraw();
  };
  const made = plan?.group === group.name ? plan : undefined;
  return card('Migration plan',
    [made && el('span.quiet', {}, `as of ${clock(made.time)}`), el('button.end', {onclick: makePlan}, made ? 'Plan again' : 'Make a plan')],
    made && planTable(made.answer),
    hint('What ', el('code', {}, 'gregor migrate apply'), ' would copy from ZooKeeper to Kafka. Planning changes nothing.'));
}

/** @type {(answer: Plan | Error) => Content} */
function planTable(answer) {
  if (answer instanceof Error) return problem(answer.message);
  const {live, error, note, partitions} = answer.groups.at(0) ?? {};
  const {shown, pager} = paged('plan', partitions ?? [], rowsAPage);
  /** @type {Record<string, string>} */
  const tones = {copy: 'action', equal: 'good', keep: 'good'};
  return [
    error && problem(error),
    [live, note, ...(answer.notices ?? [])].map(text => text && hint(text)),
    table(['Partition', 'In ZooKeeper#', 'In Kafka#', 'Would write#', 'Action', 'Why'], shown.map(row =>
      el('tr', {},
        el('th', {}, nameOf(row)),
        [row.sourceOffset, row.targetOffset, row.newOffset].map(numberCell),
        el('td', {}, badge(tones[row.action] ?? 'warn', row.action)),
        el('td', {}, row.reason)))),
    pager,
  ];
}

/** @type {(local: Local) => Content} */
const consumersCard = ({consumers}) => el('section.card.forms', {},
  actionForm('add-consumer', 'Add consumer',
    field('Group', {name: 'group', value: 'jd-group', required: true}),
    field('Topic', {name: 'topic', value: 'haha', required: true}),
    choice('Joins through', {name: 'membership'}, [['zookeeper', 'ZooKeeper (before 0.9)'], ['coordinator', 'a coordinator']])),
  el('div.buttons', {},
    consumers.length === 0 && hint('A consumer added here reads 50 records a second.'),
    consumers.map(({name, group, topic, membership}) => el('button', {
      title: `It reads ${topic} for group ${group}, which it joined through ${membership === 'zookeeper' ? 'ZooKeeper' : 'a coordinator'}`,
      disabled: actions.pending.has(name),
      onclick: () => act(name, {do: 'remove-consumer', consumer: name}),
    }, `Remove ${name}`))));
