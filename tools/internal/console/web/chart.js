// A group's lag over time.

import {el} from './dom.js';
import {clock, number, storeNames, stores} from './parts.js';

/** @import {Content} from './dom.js' */
/** @import {LagSample, Store} from './types.js' */

/** @type {(sample: LagSample, store: Store) => number | undefined} */
const knownLag = ({lag}, store) => (lag[store]?.partial ? undefined : lag[store]?.records);

/**
 * A line breaks off while the lag is unknown.
 * @type {(history: LagSample[]) => Content}
 */
export function lagChart(history) {
  const width = Math.min(900, innerWidth - 60);
  const [height, left, right, top, bottom] = [150, 56, width - 4, 12, 126];
  const times = history.map(({time}) => Date.parse(time));
  const end = Math.max(...times);
  const start = Math.min(times[0], end - 30_000);
  const known = history.flatMap(sample => stores.flatMap(store => knownLag(sample, store) ?? []));
  const peak = Math.max(10, ...known);
  const step = 10 ** Math.floor(Math.log10(peak));
  const ceiling = Math.ceil(peak / step) * step;
  /** @type {(lag: number) => number} */
  const y = lag => bottom - (lag / ceiling) * (bottom - top);
  /** @type {(store: Store) => string} */
  const path = store => history.map((sample, i) => {
    const lag = knownLag(sample, store);
    if (lag === undefined) return '';
    const point = `${left + ((times[i] - start) / (end - start)) * (right - left)},${y(lag)}`;
    return i > 0 && knownLag(history[i - 1], store) !== undefined ? `L${point}` : `M${point}h0`;
  }).join('');
  return el('figure', {},
    el('figcaption.legend', {}, 'Lag, in records', stores.map(store => el('span', {}, el(`i.${store}`), `by the offsets in ${storeNames[store]}`))),
    el('svg.chart', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'Lag over time'},
      [0, ceiling / 2, ceiling].map(lag => [
        el('line', {x1: left, x2: right, y1: y(lag), y2: y(lag)}),
        el('text', {x: left - 8, y: y(lag) + 4, 'text-anchor': 'end'}, number(lag)),
      ]),
      el('text', {x: left, y: height - 6}, clock(start)),
      el('text', {x: right, y: height - 6, 'text-anchor': 'end'}, clock(end)),
      known.length === 0 && el('text', {x: (left + right) / 2, y: y(ceiling * 0.7), 'text-anchor': 'middle'}, 'The lag is not known.'),
      stores.map(store => el(`path.${store}`, {d: path(store)}))));
}
