// What a migration would do with a group, what blocks it, and what to run next.

import {el} from './dom.js';
import {badge, button, card, clock, hint, numberCell, paged, partitionName, problem, progress, table} from './parts.js';
import {amend} from './place.js';
import {reader} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Reading} from './server.js' */
/** @import {Group, Plan} from './types.js' */

const rowsAPage = 12;
// A plan opens connections of its own, so it is not made afresh at every look.
const maxAgeMs = 30_000;

const readPlan = reader('plan');

/** @type {Record<string, string>} */
const tones = {copy: 'action', equal: 'good', keep: 'good', refused: 'bad'};

/**
 * Differs after whatever would change the plan's verdict. While a group has members, its offsets do not.
 * @type {(group: Group) => string}
 */
const versionOf = ({memberCount, stores, positions, problems}) => JSON.stringify([
  problems,
  memberCount > 0
    ? stores.filter(({members}) => members?.length).map(({store}) => store)
    : positions.map(({standings}) => [standings?.zookeeper?.offset, standings?.kafka?.offset]),
]);

/** @type {(group: Group, shown: boolean) => Content} */
export function planCard(group, shown) {
  if (!group.stores.some(({store}) => store === 'zookeeper')) return null;
  const reading = shown && /** @type {Reading<Plan>} */ (readPlan(group.name, {group: group.name}, {version: versionOf(group), maxAgeMs}));
  const answer = reading && reading.current && reading.answer;
  return card('Migration plan',
    [
      answer && el('span.quiet', {}, `as of ${clock(reading.time)}`),
      button(shown ? 'Hide the plan' : 'Make a plan', () => amend({plan: shown ? null : 'shown'}), {class: 'end'}),
    ],
    hint('What ', el('code', {}, 'gregor migrate apply'), ' would copy from ZooKeeper to Kafka. Planning changes nothing.'),
    shown && (!answer ? progress('Reading both stores and the logs…') : answer instanceof Error ? problem(answer.message) : planParts(answer)));
}

/** @type {(plan: Plan) => Content} */
function planParts({rows, blockers, notices, steps}) {
  const {shown, pager} = paged('plan', rows ?? [], rowsAPage);
  return [
    blockers?.map(({code, message}) => problem(`Blocked (${code}): ${message}`)),
    shown.length > 0 && table(['Partition', 'Action', 'In ZooKeeper#', 'In Kafka#', 'Would write#', 'Why'], shown.map(row =>
      el('tr', {},
        el('th', {}, row.partition < 0 ? row.topic : partitionName(row)),
        el('td', {}, badge(tones[row.action] ?? 'warn', row.action)),
        [row.sourceOffset, row.targetOffset, row.action === 'refused' ? null : row.newOffset].map(numberCell),
        el('td.text', {}, row.reason)))),
    pager,
    steps?.map(({advice, commands}) => el('div.step', {}, el('p', {}, advice), commands.map(command => el('code.command', {}, command)))),
    notices?.map(text => text && hint(text)),
  ];
}
