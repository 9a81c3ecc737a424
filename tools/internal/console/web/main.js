// The frame of the page, and the loop that keeps it fresh.

import {clusterView, healthOf} from './cluster.js';
import {el, patch} from './dom.js';
import {groupsView} from './groups.js';
import {badge, clock, count, hint, problem} from './parts.js';
import {recordsView} from './records.js';
import {actions, get} from './server.js';
import {znodesView} from './znodes.js';

/** @import {Content} from './dom.js' */
/** @import {Overview, TimelineEvent, View} from './types.js' */

const refreshMs = 1000;

/** @type {Map<string, View>} */
const views = new Map([['cluster', clusterView], ['znodes', znodesView], ['groups', groupsView], ['records', recordsView]]);

const [top, notices, main, aside] = [el('header.top'), el('div.notices'), el('main'), el('aside', {'aria-label': 'Timeline'})];
patch(document.body, []);
document.body.append(top, el('div.columns', {}, el('div', {}, notices, main), aside));

/** @type {(overview: Overview) => Content} */
function health({picture, problems}) {
  if (!picture || problems.Cluster || problems.ZooKeeper) return badge('bad', 'out of reach');
  const states = picture.topics.flatMap(topic => topic.partitions.map(healthOf));
  const [offline, short] = ['bad', 'warn'].map(tone => states.filter(state => state === tone).length);
  return [
    offline > 0 && badge('bad', `${count(offline, 'partition')} offline`),
    short > 0 && badge('warn', `${count(short, 'partition')} under-replicated`),
    offline + short === 0 && badge('good', `${count(states.length, 'partition')} in sync`),
  ];
}

/** @type {(events: TimelineEvent[]) => Content} */
const timeline = events => [
  el('h2', {}, 'Timeline'),
  events.length === 0 && hint('Nothing has happened yet.'),
  el('ol.timeline', {}, events.toReversed().map(({time, tone, text}) =>
    el(`li.${tone}`, {}, el('time', {datetime: time}, clock(time)), el('span', {}, text)))),
];

/** @type {(overview: Overview, current: string) => void} */
function drawFrame(overview, current) {
  patch(top, [
    el('h1', {}, el('img', {src: 'web/icon.svg', alt: ''}), 'Gregor'),
    el('nav', {}, [...views.keys()].map(name => el('a', {href: `#${name}`, 'aria-current': name === current && 'page'}, name))),
    el('span.source', {}, overview.source),
    health(overview),
  ]);
  const {ZooKeeper, Cluster} = overview.problems;
  patch(notices, [
    ZooKeeper && problem(`ZooKeeper: ${ZooKeeper}`),
    Cluster && Cluster !== ZooKeeper && problem(`Cluster: ${Cluster}`),
    (ZooKeeper || Cluster) && overview.picture && hint('Below is what was last known. The console keeps trying.'),
    actions.failure && problem(actions.failure),
  ]);
  patch(aside, timeline(overview.timeline));
}

let latestDraw = 0;
let timer = 0;

// A draw that a later one has overtaken shows nothing, and only the latest plans the next.
async function draw() {
  const turn = ++latestDraw;
  clearTimeout(timer);
  const [asked, query] = location.hash.slice(1).split('?');
  const name = views.has(asked) ? asked : 'cluster';
  try {
    const overview = /** @type {Overview | Error} */ (await get('cluster'));
    if (turn !== latestDraw) return;
    if (overview instanceof Error) {
      patch(notices, problem(`The console does not answer: ${overview.message}`));
      return;
    }
    drawFrame(overview, name);
    const content = await views.get(name)?.(overview, new URLSearchParams(query));
    if (turn === latestDraw) patch(main, el('div.view', {'data-key': name}, content));
  } finally {
    if (turn === latestDraw && !document.hidden) timer = setTimeout(draw, refreshMs);
  }
}

addEventListener('hashchange', () => {
  actions.failure = '';
  scrollTo(0, 0);
  draw();
});
addEventListener('redraw', draw);
document.addEventListener('visibilitychange', draw);
draw();
