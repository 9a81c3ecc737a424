// Where the viewer is: the view, what is chosen, open and filtered in it, and how far it is scrolled.
// All of it is in the address, so that a reload, Back and a copied link lead to the same place.

import {redraw} from './server.js';

/** @typedef {Record<string, string | number | string[] | null>} Params An empty value is left out. */

/** @type {(params: URLSearchParams, changes: Params) => URLSearchParams} */
function change(params, changes) {
  for (const [name, value] of Object.entries(changes)) {
    const [first, ...rest] = [value || value === 0 ? value : []].flat().map(String);
    if (first === undefined) params.delete(name);
    else params.set(name, first);
    for (const item of rest) params.append(name, item);
  }
  return params;
}

/** @type {(view: string, params: URLSearchParams) => string} */
const join = (view, params) => (params.size > 0 ? `#${view}?${params}` : `#${view}`);

/** @type {(view: string, params?: Params) => string} */
export const address = (view, params = {}) => join(view, change(new URLSearchParams(), params));

export function here() {
  const [view, ...query] = location.hash.slice(1).split('?');
  return {view: view || 'cluster', params: new URLSearchParams(query.join('?'))};
}

/** @type {string | undefined} The address that is drawn. */
let drawn;
/** @type {number | undefined} Where to scroll to, until the page is long enough. */
let owedScroll;
/** @type {Map<string, string>} */
const lastVisited = new Map();

/** The address at which a view was left. @type {(view: string) => string} */
export const returnTo = view => (view === here().view ? undefined : lastVisited.get(view)) ?? address(view);

/** Writes into the address what the page already shows. @type {(changes: Params) => void} */
export function note(changes) {
  const {view, params} = here();
  const hash = join(view, change(params, changes));
  if (hash === location.hash) return;
  const wasDrawn = drawn === location.hash;
  history.replaceState(null, '', hash);
  if (wasDrawn) drawn = location.hash;
  lastVisited.set(view, location.hash);
}

/** Changes the place without adding a step for Back. @type {(changes: Params) => void} */
export function amend(changes) {
  note(changes);
  redraw();
}

/** Comes before each draw, and tells whether the viewer has gone somewhere else. */
export function arrive() {
  if (drawn === location.hash) return false;
  const {view, params} = here();
  drawn = location.hash;
  owedScroll = Number(params.get('scroll')) || 0;
  lastVisited.set(view, drawn);
  return true;
}

/** Comes after each draw. @type {(complete: boolean) => void} */
export function restoreScroll(complete) {
  if (owedScroll === undefined) return;
  scrollTo(0, owedScroll);
  if (complete) owedScroll = undefined;
}

history.scrollRestoration = 'manual';
// A viewer who scrolls meanwhile is not pulled back.
for (const type of ['wheel', 'touchmove', 'keydown']) addEventListener(type, () => (owedScroll = undefined), {passive: true});
addEventListener('scrollend', () => {
  if (owedScroll === undefined && drawn === location.hash) note({scroll: Math.round(scrollY) || null});
});
