// The trace as a sequence diagram, with its filters, and the fields of one exchange.

import {diagram} from './diagram.js';
import {el} from './dom.js';
import {badge, button, card, choice, controlOf, count, hint, number, preciseClock, problem, progress} from './parts.js';
import {amend} from './place.js';
import {reader} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Reading} from './server.js' */
/** @import {Exchange, Traffic, View} from './types.js' */

const readTraffic = reader('traffic');

/** The filters that the latest answer was for. Pausing keeps the diagram up meanwhile, and another filter does not. */
let answeredFilter = '';

const noTrace = () => card('Traffic', null,
  el('p', {}, 'This view draws who asks whom for what, among clients, brokers and ZooKeeper. It needs a local cluster with a trace:'),
  el('code.command', {}, 'gregor up --trace trace.jsonl'),
  hint('Then open the console that it serves.'));

/** @type {View} */
export function trafficView({traced}, params) {
  if (!traced) return noTrace();
  const [topic, group, client, routine, until] = ['topic', 'group', 'client', 'routine', 'until'].map(name => params.get(name) ?? '');
  const filter = {topic, group, client, routine};
  const {answer, answersQuery} = /** @type {Reading<Traffic>} */ (readTraffic('', {...filter, until}, until ? {maxAgeMs: Infinity} : {}));
  const traffic = answer instanceof Error ? undefined : answer;
  const shown = JSON.stringify(filter);
  if (answersQuery) answeredFilter = shown;
  const selected = traffic?.exchanges.find(({seq}) => String(seq) === params.get('exchange'));
  return card('Traffic', [until ? badge('warn', 'paused') : el('span.badge.good.live', {}, 'live'), controls(traffic, until)],
    filters(traffic, filter),
    !answer || answeredFilter !== shown ? progress('Reading the trace…') : answer instanceof Error ? problem(answer.message) : [
      answer.exchanges.length === 0
        ? hint('No exchange matches.')
        : diagram(answer, selected, ({seq}) => amend({exchange: seq, until: answer.until})),
      footnote(answer),
    ],
    selected && details(selected));
}

/** @type {(traffic: Traffic | undefined, until: string) => Content} */
const controls = (traffic, until) => el('div.pager', {},
  button('Older', () => amend({until: (traffic?.exchanges[0].seq ?? 1) - 1, exchange: null}), {disabled: !traffic?.older}),
  button(until ? 'Resume' : 'Pause', () => amend({until: until ? null : traffic?.until ?? null, exchange: null}), {class: 'primary'}));

/** @type {(traffic: Traffic | undefined, filter: Record<string, string>) => Content} */
function filters(traffic, filter) {
  /** @type {(label: string, name: string, names?: string[]) => Content} */
  const among = (label, name, names = []) =>
    choice(label, {onchange: event => amend({[name]: controlOf(event).value, exchange: null})}, [['', 'all'], ...names.map(text => [text])], filter[name]);
  return el('form.filters', {},
    among('Topic', 'topic', traffic?.topics),
    among('Group', 'group', traffic?.groups),
    among('Client', 'client', traffic?.parties.filter(({kind}) => kind !== 'zookeeper').map(({name}) => name).sort()),
    el('label.check', {},
      el('input', {type: 'checkbox', checked: Boolean(filter.routine), onchange: event => amend({routine: controlOf(event).checked ? 'shown' : null})}),
      'heartbeats and idle fetches'));
}

/** @type {(traffic: Traffic) => Content} */
const footnote = ({exchanges, folded, dropped}) => hint(
  `${count(exchanges.length, 'exchange')}, and ${number(folded)} routine ones folded away. Click one for its fields.`,
  dropped > 0 && ` ${number(dropped)} earlier ones are no longer in memory; look for them in the trace's file.`);

/** @type {(exchange: Exchange) => Content} */
function details({name, from, to, time, answered, purpose, summary, outcome, error, client, request, response}) {
  const took = answered ? `, answered in ${number(Date.parse(answered) - Date.parse(time))} ms` : '';
  return el('section.details', {'aria-label': 'Exchange'},
    el('header', {}, el('h2', {}, name), error && badge('bad', error), button('Close', () => amend({exchange: null}), {class: 'end'})),
    hint(`${from} → ${to} at ${preciseClock(time)}${took}`, client && client !== from && `. Its client id is ${client}`),
    el('p.purpose', {}, purpose),
    [['Request', summary, request], ['Answer', outcome, response]].map(([title, brief, fields]) =>
      (brief || fields) && el('div.step', {}, el('h3', {}, title), brief && el('p', {}, brief), fields && el('code.fields', {}, fields))));
}
