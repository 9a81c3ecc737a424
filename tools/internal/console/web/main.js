// The frame of the page, and the loop that keeps it fresh.

import {clusterView, healthOf} from './cluster.js';
import {el, patch} from './dom.js';
import {groupsView} from './groups.js';
import {badge, button, clock, count, hint, problem} from './parts.js';
import {arrive, here, restoreScroll, returnTo} from './place.js';
import {recordsView} from './records.js';
import {actions, get} from './server.js';
import {trafficView} from './traffic.js';
import {znodesView} from './znodes.js';

/** @import {Content} from './dom.js' */
/** @import {Known, Overview, TimelineEvent, View} from './types.js' */

const refreshMs = 1000;
const patienceMs = 5000;

/** @type {Map<string, View>} */
const views = new Map(Object.entries({cluster: clusterView, znodes: znodesView, groups: groupsView, records: recordsView, traffic: trafficView}));

const [top, notices, main, aside] = [el('header.top'), el('div.notices'), el('main'), el('aside', {'aria-label': 'Timeline'})];
patch(document.body, []);
document.body.append(top, el('div.columns', {}, el('div', {}, notices, main), aside));

/** @type {Overview | undefined} The latest that the server gave. */
let overview;
/** @type {Error | undefined} Why it has given none since. */
let silence;
/** On a narrow screen the timeline shows only its newest entry, unless it is opened. */
let timelineOpen = false;

/** @type {(known: Known) => Content} */
function health({picture, stale}) {
  if (silence) return badge('bad', 'no answer');
  if (!picture || stale) return badge('bad', 'out of reach');
  const states = picture.topics.flatMap(topic => topic.partitions.map(healthOf));
  const [offline, short] = ['bad', 'warn'].map(tone => states.filter(state => state === tone).length);
  const [down, silent] = [picture.brokers.filter(b => !b.live).length, picture.brokers.filter(b => b.silent).length];
  if (offline > 0) return badge('bad', `${count(offline, 'partition')} offline`);
  if (short > 0) return badge('warn', `${count(short, 'partition')} under-replicated`);
  if (silent > 0) return badge('warn', `${count(silent, 'broker')} not answering`);
  if (down === picture.brokers.length) return badge('bad', 'no broker is up');
  return badge('good', `${count(states.length, 'partition')} in sync`);
}

function toggleTimeline() {
  timelineOpen = !timelineOpen;
  draw();
}

/** @type {(events: TimelineEvent[]) => Content} */
const timeline = events => [
  el('header', {}, el('h2', {}, 'Timeline'), button(timelineOpen ? 'Less' : 'More', toggleTimeline, {'aria-expanded': String(timelineOpen)})),
  events.length === 0 && hint('Nothing has happened yet.'),
  el('ol.timeline', {}, events.toReversed().map(({time, tone, text}) =>
    el(`li.${tone}`, {'data-key': time}, el('time', {datetime: time}, clock(time)), el('span', {}, text)))),
];

/** @type {(known: Known, current: string) => void} */
function drawFrame(known, current) {
  patch(top, [
    el('h1', {}, el('img', {src: 'web/icon.svg', alt: ''}), 'Gregor'),
    el('nav', {}, [...views.keys()].map(name => el('a', {href: returnTo(name), 'aria-current': name === current && 'page'}, name))),
    el('span.source', {}, known.source),
    health(known),
  ]);
  const {ZooKeeper, Cluster} = known.problems;
  patch(notices, [
    silence && problem(`The console does not answer: ${silence.message}`),
    !silence && [ZooKeeper && problem(`ZooKeeper: ${ZooKeeper}`), Cluster && Cluster !== ZooKeeper && problem(`Cluster: ${Cluster}`)],
    known.stale && known.picture && hint('Below is what was last known. The page keeps trying.'),
    actions.failure && problem(actions.failure),
  ]);
  patch(aside, timeline(known.timeline));
  aside.classList.toggle('open', timelineOpen);
  main.classList.toggle('stale', known.stale);
}

// Drawing never waits, so the page never shows one place under the address of another.
function draw() {
  if (!overview) return patch(notices, silence && problem(`The console does not answer: ${silence.message}`));
  if (arrive()) actions.failure = '';
  const known = {...overview, stale: Boolean(silence || overview.problems.Cluster || overview.problems.ZooKeeper)};
  const {view, params} = here();
  const content = views.get(view)?.(known, params) ?? problem(`There is no view called "${view}".`);
  drawFrame(known, view);
  patch(main, el('div.view', {'data-key': view}, content));
  restoreScroll(!main.querySelector('progress'));
}

let latestRefresh = 0;
let timer = 0;

// A refresh that a later one has overtaken shows nothing, and only the latest plans the next.
async function refresh() {
  const turn = ++latestRefresh;
  clearTimeout(timer);
  const answer = /** @type {Overview | Error} */ (await get('cluster', {}, AbortSignal.timeout(patienceMs)));
  if (turn !== latestRefresh) return;
  [overview, silence] = answer instanceof Error ? [overview, answer] : [answer, undefined];
  if (!document.hidden) timer = setTimeout(refresh, refreshMs);
  draw();
}

addEventListener('hashchange', draw);
addEventListener('redraw', draw);
addEventListener('refresh', refresh);
document.addEventListener('visibilitychange', refresh);
refresh();
