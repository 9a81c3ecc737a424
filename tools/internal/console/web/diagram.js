// A sequence diagram: a lane for each party, and time running down.

import {el} from './dom.js';
import {preciseClock} from './parts.js';

/** @import {Content} from './dom.js' */
/** @import {Exchange, Party, Traffic} from './types.js' */
/** @typedef {{exchange: Exchange, at: number, part: 'whole' | 'request' | 'answer'}} Arrow */

// Clients go between ZooKeeper and the brokers, which keeps arrows short.
const laneOrder = ['zookeeper', 'client', 'broker'];

/** Date keeps only milliseconds, in which several messages can pass. @type {(time: string) => number} */
const microsecondsOf = time => Date.parse(time) * 1000 + Number((/\.(\d+)/.exec(time)?.[1] ?? '').padEnd(6, '0').slice(3, 6));

/**
 * A broker's answer has an arrow of its own if other messages came before it, as they do during a long poll.
 * @type {(exchanges: Exchange[]) => Arrow[]}
 */
function arrowsOf(exchanges) {
  const arrows = exchanges.flatMap(/** @returns {Arrow[]} */ exchange => {
    const at = microsecondsOf(exchange.time);
    if (exchange.protocol !== 'kafka' || !exchange.answered) return [{exchange, at, part: 'whole'}];
    return [{exchange, at, part: 'request'}, {exchange, at: microsecondsOf(exchange.answered), part: 'answer'}];
  }).sort((a, b) => a.at - b.at);
  return arrows.flatMap((arrow, i) => {
    if (arrows[i - 1]?.exchange === arrow.exchange) return [];
    return arrows[i + 1]?.exchange === arrow.exchange ? {...arrow, part: 'whole'} : arrow;
  });
}

/** Servers keep their lanes. A client has one while it is in the picture. @type {(traffic: Traffic) => Party[]} */
const lanesOf = ({parties, exchanges}) => parties
  .filter(({name, kind}) => kind !== 'client' || exchanges.some(({from, to}) => from === name || to === name))
  .sort((a, b) => laneOrder.indexOf(a.kind) - laneOrder.indexOf(b.kind) || a.name.localeCompare(b.name, 'en', {numeric: true}));

/** @type {(traffic: Traffic, selected: Exchange | undefined, select: (exchange: Exchange) => void) => Content} */
export function diagram(traffic, selected, select) {
  const lanes = lanesOf(traffic);
  const names = lanes.map(({name}) => name);
  return el('div.diagram', {}, el('div', {style: `--lanes: ${lanes.length}`},
    el('div.lanes', {}, lanes.map(({name, kind, client}) => el(`b.lane.${kind}`, {title: client ? `${name}: ${client}` : name}, name))),
    el('div.arrows', {}, arrowsOf(traffic.exchanges).map(arrow => row(arrow, names, arrow.exchange === selected, select)))));
}

/** @type {(arrow: Arrow, lanes: string[], selected: boolean, select: (exchange: Exchange) => void) => Content} */
function row({exchange, at, part}, lanes, selected, select) {
  const {seq, name, summary, outcome, error, protocol, routine} = exchange;
  const [from, to] = part === 'answer' ? [exchange.to, exchange.from] : [exchange.from, exchange.to];
  const [start, end] = [lanes.indexOf(from), lanes.indexOf(to)];
  const direction = start === end ? 'self' : start < end ? 'right' : 'left';
  const tone = name === 'watchEvent' ? 'warn' : routine ? 'plain' : protocol;
  // A label is wider than its arrow, and runs on towards the side that has more room.
  const side = start + end >= lanes.length ? 'ends' : 'starts';
  const result = part !== 'request' && (outcome || error) && el(error ? 'span.failed' : 'span.quiet', {}, ` ⇒ ${outcome || error}`);
  return el(`button.arrow.${tone}.${direction}.${side}.${part}`, {
    'data-key': `${seq} ${part === 'answer'}`, 'aria-pressed': String(selected), title: `${from} → ${to}`,
    style: `--first: ${Math.min(start, end)}; --span: ${Math.abs(end - start)}`, onclick: () => select(exchange),
  },
  el('time', {}, preciseClock(at / 1000)),
  el('span.label', {}, el('b', {}, name), part !== 'answer' && summary && ` ${summary}`, result),
  el('i'));
}
