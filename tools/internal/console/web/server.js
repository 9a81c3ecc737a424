// Talking to the server, and asking for the page to be drawn again.

export const redraw = () => void dispatchEvent(new Event('redraw'));

/** What the actions are doing. */
export const actions = {/** @type {Set<string>} */ pending: new Set(), failure: ''};

/** The server's own word on why it has no answer. Any other error means that it was not reached. */
class Refusal extends Error {}

/** @type {(route: string, init: RequestInit) => Promise<Response>} */
async function call(route, init) {
  // Not location.href, which may hold a password that fetch would refuse.
  const response = await fetch(new URL(`api/${route}`, location.origin + location.pathname), init);
  if (!response.ok) throw new Refusal((await response.text()).trim());
  return response;
}

/** @typedef {Record<string, string> | string[][]} Query */

/**
 * Gives the answer, or the reason that there is none.
 * @template Answer
 * @param {string} route
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answer | Error>}
 */
export async function get(route, query, signal) {
  try {
    return await (await call(`${route}?${new URLSearchParams(query)}`, {signal})).json();
  } catch (error) {
    return /** @type {Error} */ (error);
  }
}

const patienceMs = 20_000;
const retryMs = 3000;

/**
 * @template Answer
 * @typedef {object} Reading
 * @property {Answer | Error} [answer] The latest about the subject, and never one about another.
 * @property {boolean} answersQuery Whether it answers this very query.
 * @property {boolean} current Whether it does so at this version.
 * @property {number} time When it came.
 */

/**
 * Makes a function through which a view reads a route without waiting. It asks the server again when the query
 * or the version has changed, or the answer has aged, and has the page redrawn once there is news.
 * @template Answer
 * @param {string} route
 * @returns {(subject: string, query: Query, options?: {version?: string, maxAgeMs?: number}) => Reading<Answer>}
 */
export function reader(route) {
  /** @type {{subject: string, query: string, version: string, answer: Answer | Error, time: number} | undefined} */
  let held;
  /** @type {{query: string, stop: AbortController} | undefined} */
  let asking;
  let notBefore = 0;

  /** @type {(subject: string, query: Query, version: string) => Promise<void>} */
  async function ask(subject, query, version) {
    const stop = new AbortController();
    asking = {query: JSON.stringify(query), stop};
    const answer = /** @type {Answer | Error} */ (await get(route, query, AbortSignal.any([stop.signal, AbortSignal.timeout(patienceMs)])));
    if (stop.signal.aborted) return;
    asking = undefined;
    const unreached = answer instanceof Error && !(answer instanceof Refusal);
    // The frame says that the server has gone, above what was last known.
    if (unreached && answer.name !== 'TimeoutError' && held?.subject === subject) notBefore = Date.now() + retryMs;
    else held = {subject, query: JSON.stringify(query), version, answer, time: Date.now()};
    redraw();
  }

  return (subject, query, {version = '', maxAgeMs = 500} = {}) => {
    const answersQuery = held?.query === JSON.stringify(query);
    const current = answersQuery && held?.version === version;
    const aged = !held || Date.now() - held.time > (held.answer instanceof Error ? Math.min(maxAgeMs, retryMs) : maxAgeMs);
    const underWay = asking?.query === JSON.stringify(query);
    // An answer to a query that the viewer has left would push out the one that is wanted.
    if (asking && !underWay) {
      asking.stop.abort();
      asking = undefined;
    }
    if ((!current || aged) && !underWay && Date.now() >= notBefore) ask(subject, query, version);
    return held?.subject === subject ? {answer: held.answer, answersQuery, current, time: held.time} : {answersQuery, current, time: 0};
  };
}

/**
 * @param {string} name what is pending meanwhile
 * @param {Record<string, string | number>} action
 */
export async function act(name, action) {
  actions.pending.add(name);
  actions.failure = '';
  redraw();
  try {
    await call('actions', {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(action)});
  } catch (error) {
    actions.failure = /** @type {Error} */ (error).message;
  }
  actions.pending.delete(name);
  dispatchEvent(new Event('refresh'));
}
