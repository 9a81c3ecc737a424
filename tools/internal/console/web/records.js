// A partition's records, newest first, and its segments.

import {el} from './dom.js';
import {badge, button, card, choice, controlOf, count, field, form, hint, number, paged, problem, progress, table} from './parts.js';
import {address, note} from './place.js';
import {reader} from './server.js';

/** @import {Content} from './dom.js' */
/** @import {Params} from './place.js' */
/** @import {Reading} from './server.js' */
/** @import {Partition, RecordPage, Topic, View} from './types.js' */

const pageRecords = 50;
const segmentsAPage = 5;

const stamps = new Intl.DateTimeFormat('sv', {
  year: 'numeric', month: '2-digit', day: '2-digit', hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3,
});

const readPage = reader('records');

/** @type {(time: string | number) => string} */
const stamp = time => stamps.format(new Date(time)).replace(',', '.');

/** @type {(params: Params) => void} */
const go = params => void (location.hash = address('records', params));

/** @type {View} */
export function recordsView({picture}, params) {
  if (!picture) return progress('Waiting for the cluster…');
  const topic = params.get('topic') || picture.topics.at(0)?.name;
  if (!topic) return hint('There are no topics yet.');
  const partitions = picture.topics.find(({name}) => name === topic)?.partitions ?? [];
  // Most partitions of __consumer_offsets are empty, so start at one that is not.
  const partition = params.get('partition') || String(Math.max(0, partitions.findIndex(p => p.highWatermark > 0)));
  const where = {topic, partition};
  note(where);
  const query = {...where, offset: params.get('offset') ?? '', time: params.get('time') ?? ''};
  // It is read again when the partition has moved, and now and then for what retention may have done.
  const freshness = {version: String(partitions[Number(partition)]?.highWatermark), maxAgeMs: 10_000};
  const {answer: page, answersQuery} = /** @type {Reading<RecordPage>} */ (readPage(JSON.stringify(where), query, freshness));
  return [
    el('section.card', {}, picker(picture.topics, partitions, query)),
    page instanceof Error && answersQuery ? problem(page.message)
      : !page || page instanceof Error ? progress('Reading the records…')
      : [segmentsCard(page), recordsCard(page, where, query, answersQuery)],
  ];
}

/** @type {(topics: Topic[], partitions: Partition[], query: Record<string, string>) => Content} */
function picker(topics, partitions, {topic, partition, offset, time}) {
  const numbered = partitions.map(({highWatermark}, id) => [String(id), highWatermark > 0 ? `${id} (up to ${number(highWatermark)})` : String(id)]);
  /** @type {(name: string) => (event: Event) => void} */
  const clear = name => event => void (/** @type {HTMLInputElement} */ (controlOf(event).form?.elements.namedItem(name)).value = '');
  const localTime = /^\d{1,14}$/.test(time) ? stamp(Number(time)).replace(' ', 'T') : '';
  return form('picker', values => go({...values, time: values.time && new Date(values.time).getTime()}),
    choice('Topic', {name: 'topic', onchange: event => go({topic: controlOf(event).value})}, topics.map(({name}) => [name]), topic),
    choice('Partition', {name: 'partition', onchange: event => go({topic, partition: controlOf(event).value})}, numbered, partition),
    field('Offset', {name: 'offset', type: 'number', min: 0, value: offset, placeholder: 'newest', oninput: clear('time')}),
    field('or time', {name: 'time', type: 'datetime-local', step: 1, value: localTime.replace('.000', ''), class: 'wide', oninput: clear('offset')}),
    el('button.primary', {}, 'Show'));
}

/** @type {(page: RecordPage) => Content} */
function segmentsCard({segments, leader, start, highWatermark}) {
  const {shown, pager} = paged('segments', [...segments.entries()], segmentsAPage);
  const bounds = `on broker ${leader} · the log starts at ${number(start)} · high watermark ${number(highWatermark)}`;
  const whyNone = highWatermark === 0 ? 'Nothing has been written yet.' : 'This broker does not list its segments.';
  return card('Segments', [el('span.quiet', {}, bounds), pager],
    segments.length === 0 ? hint(whyNone) : table(['File', 'First offset#', 'Next segment#', 'Bytes#'],
      shown.map(([i, {file, base, bytes}]) => el('tr', {},
        el('td.code.file', {}, file),
        el('td.number', {}, number(base)),
        el('td.number', {}, i === 0 ? badge('good', 'none yet') : number(segments[i - 1].base)),
        el('td.number', {}, number(bytes))))));
}

/** @type {(text: ?string) => Content} */
const nullable = text => text ?? el('i.quiet', {}, 'null');

/** @type {(page: RecordPage, where: {topic: string, partition: string}, asked: {offset: string, time: string}, answersQuery: boolean) => Content} */
function recordsCard({records, start, highWatermark, remark}, where, asked, answersQuery) {
  const live = !asked.offset && !asked.time;
  const newest = Math.max(records.at(0)?.offset ?? start - 1, Number(asked.offset));
  const oldest = records.at(-1)?.offset ?? start;
  /** @type {(label: string, possible: boolean, offset: number | string) => Content} */
  const turn = (label, possible, offset) => button(label, () => go({...where, offset}), {disabled: !possible});
  const pager = el('div.pager', {},
    turn('Newest', !live, ''),
    turn('Newer', !live && newest < highWatermark - 1, Math.min(Math.max(newest, start - 1) + pageRecords, highWatermark - 1)),
    turn('Older', records.length === pageRecords && oldest > start, oldest - 1));
  const decoded = where.topic === '__consumer_offsets' && badge('action', 'decoded');
  return card(`${where.topic}-${where.partition}`, [live && el('span.badge.good.live', {}, 'live'), decoded, el('span.quiet', {}, `${count(records.length, 'record')}, newest first`), pager],
    !answersQuery ? progress('Reading the records…') : [
      remark && el('p.remark', {role: 'status'}, remark),
      records.length === 0 ? hint('There are no records here.') : table(['Offset#', 'Time', 'Key', 'Value'], records.map(record =>
        el('tr.record', {'data-key': record.offset},
          el('td.number', {}, record.withheld && [badge(record.withheld === 'aborted' ? 'bad' : 'warn', record.withheld), ' '], number(record.offset)),
          el('td.stamp', {}, record.time ? stamp(record.time) : '–'),
          el('td.code.key', {}, nullable(record.key)),
          el('td.code.value', {}, nullable(record.value), record.headers?.map(header => el('div.quiet', {}, header)))))),
    ]);
}
