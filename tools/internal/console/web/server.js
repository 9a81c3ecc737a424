// Talking to the server, and asking for the page to be drawn again.

export const redraw = () => void dispatchEvent(new Event('redraw'));

/** What the actions are doing. */
export const actions = {/** @type {Set<string>} */ pending: new Set(), failure: ''};

/** @type {(route: string, init: RequestInit) => Promise<Response>} */
async function call(route, init) {
  // Not location.href, which may hold a password that fetch would refuse.
  const response = await fetch(new URL(`api/${route}`, location.origin + location.pathname), init);
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

/**
 * Gives the answer, or the reason that there is none.
 * @template Answer
 * @param {string} route
 * @param {Record<string, string> | string[][]} query
 * @returns {Promise<Answer | Error>}
 */
export async function get(route, query = {}) {
  try {
    return await (await call(`${route}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(20_000)})).json();
  } catch (error) {
    return /** @type {Error} */ (error);
  }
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
  redraw();
}
