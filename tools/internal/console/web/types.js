// The server's answers. An offset that is not known is -1, and so is a missing leader.

/**
 * @typedef {{id: number, address: string, live: boolean, silent: boolean, session: string}} Broker
 * @typedef {{leader: number, replicas: number[], isr: number[], ends: number[], highWatermark: number}} Partition
 * @typedef {{name: string, partitions: Partition[]}} Topic
 * @typedef {{controller: number, brokers: Broker[], topics: Topic[], omitted: number}} Picture
 * @typedef {{id: number, addr: string, role: string, term: number, applied: number, lag: number, error?: string}} Voter
 * @typedef {{leader: number, term: number, commit: number, voters: Voter[]}} Quorum
 * @typedef {{zookeeper: ?number, kafka: ?number}} PerStore
 * @typedef {{name: string, memberCount: number, lag: PerStore}} GroupSummary
 * @typedef {{time: string, tone: string, text: string}} TimelineEvent
 * @typedef {{name: string, group: string, topic: string, membership: string}} LocalConsumer
 * @typedef {{running: Record<number, boolean>, consumers: LocalConsumer[]}} Local
 * @typedef {{source: string, picture: ?Picture, quorum: ?Quorum, groups: GroupSummary[],
 *   timeline: TimelineEvent[], problems: Record<string, string>, local?: Local}} Overview
 *
 * @typedef {{topic: string, partition: number}} TopicPartition
 * @typedef {{id: string, host?: string, partitions: TopicPartition[]}} Member
 * @typedef {{store: keyof PerStore, state?: string, coordinator?: {id: number}, strategy?: string, members: ?Member[]}} StoredGroup
 * @typedef {TopicPartition & {offset: PerStore, highWatermark: number, owners: string[]}} Position
 * @typedef {PerStore & {time: string}} LagSample
 * @typedef {GroupSummary & {stores: StoredGroup[], positions: Position[], history: LagSample[]}} Group
 * @typedef {TopicPartition & {sourceOffset: ?number, targetOffset: ?number, newOffset: ?number, action: string, reason: string}} PlanRow
 * @typedef {{groups: {live?: string, error?: string, note?: string, partitions: ?PlanRow[]}[], notices: ?string[]}} Plan
 *
 * @typedef {{path: string, data: ?string, owner: string, version: number, modified: string,
 *   childCount: number, stamp: string, children?: Znode[]}} Znode
 *
 * @typedef {{offset: number, time?: string, key: ?string, value: ?string, headers?: string[]}} ShownRecord
 * @typedef {{base: number, file: string, bytes?: number}} Segment
 * @typedef {{leader: number, start: number, highWatermark: number, records: ShownRecord[], segments: Segment[]}} RecordPage
 */

/**
 * A view draws itself from the overview and from its own part of the address.
 * @typedef {(overview: Overview, params: URLSearchParams) => Promise<import('./dom.js').Content>} View
 */

export {};
