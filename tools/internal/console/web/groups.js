// Consumer groups of both eras.

import {lagChart} from './chart.js';
import {el} from './dom.js';
import {
  actionButton, actionForm, badge, card, choice, count, field, hint, number, numberCell, paged, partitionName, problem, progress,
  storeNames, stores, table, topicChoice,
} from './parts.js';
import {address, note} from './place.js';
import {planCard} from './plan.js';
import {reader} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Reading} from './server.js' */
/** @import {Group, GroupSummary, Local, Picture, Standing, StoredGroup, TopicPartition, TotalLag, View} from './types.js' */

const rowsAPage = 12;

const readGroup = reader('group');

/** @type {View} */
export function groupsView({groups, picture, local, problems}, params) {
  if (!groups) return progress('Reading the groups…');
  const name = params.get('name') ?? groups.at(0)?.name;
  if (name !== undefined) note({name: [name]});
  return [
    local && consumersCard(local, picture),
    el('div.view', {},
      listCard(groups, name, problems.Groups, params.get('from.groups')),
      name !== undefined && groupCards(name, params.has('plan'))),
  ];
}

/** @type {(name: string, withPlan: boolean) => Content} */
function groupCards(name, withPlan) {
  const {answer: group} = /** @type {Reading<Group>} */ (readGroup(name, {name}));
  if (!group) return progress('Reading the group…');
  return group instanceof Error ? problem(group.message) : [membersCard(group), offsetsCard(group), planCard(group, withPlan)];
}

/** @type {(lag?: TotalLag) => Content} */
const totalCell = lag => (lag?.partial
  ? el('td.number', {}, lag.records > 0 && el('span.quiet', {}, `at least ${number(lag.records)} `), badge('warn', 'unknown'))
  : numberCell(lag?.records));

/** @type {(groups: GroupSummary[], chosen: string | undefined, failure: string | undefined, page: ?string) => Content} */
function listCard(groups, chosen, failure, page) {
  const {shown, pager} = paged('groups', groups, rowsAPage);
  return card('Groups', pager,
    failure && problem(failure),
    groups.length === 0 && !failure && hint('No group has members or offsets yet.'),
    groups.length > 0 && table(['Group', 'Members#', 'Lag by ZooKeeper#', 'Lag by Kafka#'], shown.map(({name, memberCount, lag, problems}) =>
      el(name === chosen ? 'tr.chosen' : 'tr', {'data-key': name},
        el('th.name', {},
          el('a', {href: address('groups', {name: [name], 'from.groups': page})}, name || '(no name)'),
          problems.length > 0 && [' ', badge('bad', 'unreadable')]),
        numberCell(memberCount),
        stores.map(store => totalCell(lag[store]))))));
}

/** @type {(stored: StoredGroup) => Content} */
const storeBadge = ({store, state, coordinator, strategy}) => badge(store,
  [storeNames[store], state, coordinator && `coordinator ${coordinator.id}`, strategy].filter(Boolean).join(' · '));

/** @type {(group: Group) => Content} */
function membersCard(group) {
  const members = group.stores.flatMap(({store, members}) => (members ?? []).map(member => ({store, ...member})));
  const {shown, pager} = paged('members', members, rowsAPage);
  /** @type {(owned: TopicPartition[]) => string} */
  const list = owned => owned.slice(0, 6).map(partitionName).join(', ') + (owned.length > 6 ? ` and ${number(owned.length - 6)} more` : '');
  return card(group.name, [group.stores.map(storeBadge), pager],
    group.problems.map(problem),
    group.stores.filter(({members}) => members?.length).length > 1 &&
      problem('Members of the two eras do not see each other, so both read every record.'),
    lagChart(group.history),
    members.length === 0 ? hint('The group has no members.') : table(['Member', 'Joined through', 'Owns'], shown.map(member =>
      el('tr', {},
        el('td.code.text', {title: member.host}, member.id),
        el('td', {}, member.store === 'kafka' ? 'a coordinator' : 'ZooKeeper'),
        el('td.text', {}, list(member.partitions) || el('span.quiet', {}, 'nothing'))))));
}

/** @type {(standing?: Standing) => Content} */
const lagCell = standing => (standing?.why ? el('td.number', {}, badge('warn', standing.why)) : numberCell(standing?.lag));

/** @type {(group: Group) => Content} */
function offsetsCard({name, stores: stored, positions, offsetsPartition}) {
  const {shown, pager} = paged('offsets', positions, rowsAPage);
  /** @type {(tp: TopicPartition) => Content} */
  const linkTo = ({topic, partition}) => el('a', {href: address('records', {topic, partition})}, partitionName({topic, partition}));
  const root = `/consumers/${name}`;
  return card('Offsets', [el('span.quiet', {}, count(positions.length, 'partition')), pager],
    table(['Partition', 'High watermark#', 'In ZooKeeper#', 'Lag#', 'In Kafka#', 'Lag#', 'Owner'], shown.map(position =>
      el('tr', {},
        el('th', {}, linkTo(position)),
        numberCell(position.highWatermark),
        stores.map(store => [el(`td.number.${store}`, {}, number(position.standings?.[store]?.offset)), lagCell(position.standings?.[store])]),
        el('td.code.text', {}, position.owners.join(', ') || '–')))),
    hint(
      stored.some(({store}) => store === 'zookeeper') && ['ZooKeeper keeps the group under ', el('a', {href: address('znodes', {root})}, root), '. '],
      offsetsPartition !== null && ['Kafka keeps it in ', linkTo({topic: '__consumer_offsets', partition: offsetsPartition}), '.']));
}

/** @type {(local: Local, picture: ?Picture) => Content} */
const consumersCard = ({consumers}, picture) => el('section.card.forms', {},
  actionForm('add-consumer', 'Add consumer',
    field('Group', {name: 'group', value: 'jd-group', required: true}),
    topicChoice(picture),
    choice('Joins through', {name: 'membership'}, [['zookeeper', 'ZooKeeper (before 0.9)'], ['coordinator', 'a coordinator']])),
  el('div.buttons', {},
    consumers.length === 0 && hint('A consumer added here reads 50 records a second.'),
    consumers.map(({name, group, topic, membership}) => actionButton(`Remove ${name}`, name, {do: 'remove-consumer', consumer: name}, {
      'data-key': name,
      title: `It reads ${topic} for group ${group}, which it joined through ${membership === 'zookeeper' ? 'ZooKeeper' : 'a coordinator'}`,
    }))));
