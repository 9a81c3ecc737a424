// The server's answers. An offset that is not known is -1, and so is a missing leader.

/**
 * @typedef {{id: number, address: string, live: boolean, silent: boolean, session: string}} Broker
 * @typedef {{leader: number, replicas: number[], isr: number[], ends: number[], highWatermark: number}} Partition
 * @typedef {{name: string, partitions: Partition[]}} Topic
 * @typedef {{controller: number, brokers: Broker[], topics: Topic[], omitted: number}} Picture
 * @typedef {{id: number, addr: string, role: string, term: number, applied: number, lag: number, error?: string}} Voter
 * @typedef {{leader: number, term: number, commit: number, voters: Voter[]}} Quorum
 * @typedef {'zookeeper' | 'kafka'} Store
 * @typedef {{records: number, partial: boolean}} TotalLag
 * @typedef {{name: string, memberCount: number, lag: Partial<Record<Store, TotalLag>>, problems: string[]}} GroupSummary
 * @typedef {{time: string, tone: string, text: string}} TimelineEvent
 * @typedef {{name: string, group: string, topic: string, membership: string}} LocalConsumer
 * @typedef {{running: Record<number, boolean>, consumers: LocalConsumer[]}} Local
 * @typedef {{source: string, traced: boolean, picture: ?Picture, quorum: ?Quorum, groups: ?GroupSummary[],
 *   timeline: TimelineEvent[], problems: Record<string, string>, local?: Local}} Overview
 *
 * @typedef {{topic: string, partition: number}} TopicPartition
 * @typedef {{id: string, host?: string, partitions: TopicPartition[]}} Member
 * @typedef {{store: Store, state?: string, coordinator?: {id: number}, strategy?: string, members: ?Member[]}} StoredGroup
 * @typedef {{offset: ?number, lag: ?number, why?: string}} Standing
 * @typedef {TopicPartition & {standings: ?Partial<Record<Store, Standing>>, highWatermark: number, owners: string[]}} Position
 * @typedef {{time: string, lag: GroupSummary['lag']}} LagSample
 * @typedef {GroupSummary & {stores: StoredGroup[], positions: Position[], offsetsPartition: ?number, history: LagSample[]}} Group
 * @typedef {TopicPartition & {sourceOffset: ?number, targetOffset: ?number, newOffset: ?number, action: string, reason: string}} PlanRow
 * @typedef {{rows: ?PlanRow[], blockers: ?{code: string, message: string}[], notices: ?string[],
 *   steps: ?{advice: string, commands: string[]}[]}} Plan
 *
 * @typedef {{path: string, data: ?string, owner: string, version: number, modified: string,
 *   childCount: number, stamp: string, children?: Znode[]}} Znode
 *
 * @typedef {{offset: number, time?: string, key: ?string, value: ?string, headers?: string[], withheld?: 'aborted' | 'unstable'}} ShownRecord
 * @typedef {{base: number, file: string, bytes?: number}} Segment
 * @typedef {{leader: number, start: number, highWatermark: number, remark: string, records: ShownRecord[], segments: Segment[]}} RecordPage
 *
 * @typedef {{name: string, kind: 'client' | 'broker' | 'zookeeper', client?: string}} Party
 * @typedef {{seq: number, time: string, answered?: string, from: string, to: string, protocol: 'kafka' | 'zookeeper', name: string,
 *   summary?: string, outcome?: string, error?: string, routine?: boolean, client?: string,
 *   purpose: string, request: string, response: string}} Exchange
 * @typedef {{exchanges: Exchange[], until: number, older: boolean, folded: number, dropped: number,
 *   parties: Party[], topics: string[], groups: string[]}} Traffic
 */

/**
 * A view draws itself from the overview, which is stale while the server or the cluster is out of reach, and from the address.
 * @typedef {Overview & {stale: boolean}} Known
 * @typedef {(known: Known, params: URLSearchParams) => import('./dom.js').Content} View
 */

export {};
