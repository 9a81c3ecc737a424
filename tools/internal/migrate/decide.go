package migrate

// OutOfRange is what to do with an offset that the log does not hold.
type OutOfRange string

// The values of OutOfRange.
const (
	SkipOutOfRange  OutOfRange = "skip"
	ClampOutOfRange OutOfRange = "clamp"
	KeepOutOfRange  OutOfRange = "keep"
)

// Uncommitted is where to start a partition that has no offset, in a topic that the group reads.
type Uncommitted string

// The values of Uncommitted.
const (
	EarliestUncommitted Uncommitted = "earliest"
	LatestUncommitted   Uncommitted = "latest"
	IgnoreUncommitted   Uncommitted = "ignore"
)

// Policy settles the cases that are not safe to guess. Its zero value writes nothing doubtful, and skips no record.
type Policy struct {
	// AllowRewind lets an offset in the target be lowered.
	AllowRewind bool
	OutOfRange  OutOfRange
	Uncommitted Uncommitted
	// IgnoreMissingTopics takes the offsets of deleted topics for no failure.
	IgnoreMissingTopics bool
}

// facts are what is known of one partition of one group.
type facts struct {
	source, target Offset
	log            logRange
	// doubt says why the source or the target is Unknown, or may mean another record.
	doubt Problem
	// ours means that the target's offset was written by this migration, so lowering it harms nobody.
	ours bool
	// superseded means that somebody has committed since the source's offset was copied, or written.
	superseded bool
	// mayBeNewer, unless empty, says why that may be so of a commit that copying would raise.
	mayBeNewer string
	// ofEarlierTopic means that the source's offset is older than its topic.
	ofEarlierTopic bool
	// wasBelowStart and wasPastEnd are of an offset that was outside its own log, before it was translated.
	wasBelowStart, wasPastEnd bool
}

// stranded is an offset that lies in the log only because its topic was made again, and has grown.
func (f facts) stranded() bool {
	return f.ofEarlierTopic && f.log.known() && f.log.start < f.source && !f.pastEnd() && !f.belowStart()
}

func (f facts) pastEnd() bool    { return f.log.known() && (f.source > f.log.end || f.wasPastEnd) }
func (f facts) belowStart() bool { return f.log.known() && (f.source < f.log.start || f.wasBelowStart) }

// targetOutside means that a consumer would not start at the target's offset, but by auto.offset.reset.
func (f facts) targetOutside() bool {
	return f.log.known() && f.target != None && (f.target < f.log.start || f.target > f.log.end)
}

// wouldRaise means that copying would make consumers skip records, unless they have read them already.
func (f facts) wouldRaise() bool {
	return f.target >= 0 && f.target < f.source && !f.targetOutside() && !f.pastEnd()
}

// verdict is an action, the offset that it writes, and why.
type verdict struct {
	action Action
	offset Offset
	Problem
}

func because(action Action, reason string) verdict {
	return verdict{action, None, Problem{Message: reason}}
}

func refusal(action Action, code Code, reason string) verdict {
	return verdict{action, None, Problem{code, reason}}
}

// A rule judges a partition. It does no I/O.
type rule func(Policy, facts) verdict

// settle deals with what no rule can judge. What is not known is never taken for absent.
func (p Policy) settle(f facts) (found verdict, settled bool) {
	switch missing := f.log.problem.Code == CodeTopicMissing; {
	case missing && p.IgnoreMissingTopics:
		return because(Ignore, f.log.problem.Message), true
	case missing:
		return refusal(Skip, CodeTopicMissing, f.log.problem.Message+"; --ignore-missing-topics accepts that"), true
	case f.doubt != Problem{}:
		return verdict{Skip, None, f.doubt}, true
	case f.source == None && p.Uncommitted == IgnoreUncommitted:
		return because(Ignore, "the source has no offset"), true
	case !f.log.known() && (p.OutOfRange != KeepOutOfRange || f.source == None):
		return verdict{Skip, None, f.log.problem}, true
	}
	return verdict{}, false
}

// decide is the rule for copying.
func decide(p Policy, f facts) verdict {
	if found, settled := p.settle(f); settled {
		return found
	}
	mayLower := p.AllowRewind || f.ours
	switch keep := p.OutOfRange == KeepOutOfRange; {
	case f.source == None:
		return p.uncommitted(f)
	case f.stranded() && !keep:
		return p.stranded(f)
	case f.superseded && f.target < f.source && !p.AllowRewind && !f.targetOutside():
		return because(Keep, "the target has gone back, and is the newer")
	case f.mayBeNewer != "":
		return refusal(Skip, CodeConflict, "the target is lower, and "+f.mayBeNewer+"; --prefer kafka keeps it, and --allow-rewind overwrites it")
	case f.target > f.source && !mayLower && (keep || !f.targetOutside()):
		return because(Keep, "the target is further on; --allow-rewind would lower it")
	case keep && (!f.log.known() || f.pastEnd() || f.belowStart()):
		return write(f, f.source, "not known to be in the log; copied unchanged")
	case f.pastEnd():
		return p.pastEnd(f)
	case f.belowStart():
		return p.belowStart(f)
	case f.target > f.source && !mayLower:
		return refusal(Skip, CodePastEnd, "the target is past the end of the log; --allow-rewind would lower it")
	case f.target == f.source:
		return because(Equal, "already there")
	case f.target == None:
		return write(f, f.source, "the target has no offset")
	case f.target < f.source:
		return write(f, f.source, "the target is behind")
	default:
		return write(f, f.source, "the source is behind the target")
	}
}

// mayNotLowerPastEnd reports a target past the end of the log that is somebody else's commit, with no leave to lower it.
func (p Policy) mayNotLowerPastEnd(f facts) bool {
	return f.target > f.log.end && !p.AllowRewind && !f.ours
}

// uncommitted gives an offset to a partition that has none: a new consumer would start at its end.
func (p Policy) uncommitted(f facts) verdict {
	switch {
	case p.mayNotLowerPastEnd(f):
		return refusal(Skip, CodePastEnd, "the source has no offset, and the target is past the end of the log; --allow-rewind would lower it")
	case f.target != None && !f.targetOutside() && (!f.ours && !p.AllowRewind || p.Uncommitted == LatestUncommitted):
		return because(Keep, "only the target has an offset")
	case p.Uncommitted == LatestUncommitted:
		return write(f, f.log.end, "the source has no offset; it gets the end of the log")
	}
	return write(f, f.log.start, "the source has no offset; it gets the start of the log, unless --uncommitted says otherwise")
}

func (p Policy) stranded(f facts) verdict {
	const why = "written before the topic was made again"
	switch {
	case f.target != None && !f.targetOutside() && !f.ours && !p.AllowRewind:
		return because(Keep, why+"; the target has an offset of its own")
	case p.OutOfRange != ClampOutOfRange:
		return refusal(Skip, CodeTopicRecreated, why+", so the records before it were never read; choose --out-of-range clamp or keep")
	case p.mayNotLowerPastEnd(f):
		return refusal(Skip, CodePastEnd, "the target is past the end of the log; --allow-rewind would lower it")
	}
	return write(f, f.log.start, why+"; it gets the start of the log")
}

func (p Policy) pastEnd(f facts) verdict {
	switch {
	case p.OutOfRange != ClampOutOfRange:
		return refusal(Skip, CodePastEnd, "past the end of the log, as if the topic was recreated; choose --out-of-range clamp or keep")
	case f.target != None && !f.targetOutside():
		// The end moves. Clamping again would jump over the records that came since the first time.
		return because(Keep, "past the end of the log; the target already has an offset inside it")
	case p.mayNotLowerPastEnd(f):
		return refusal(Skip, CodePastEnd, "both are past the end of the log; clamping the target needs --allow-rewind")
	}
	return write(f, f.log.end, "past the end of the log; clamped to the end")
}

func (p Policy) belowStart(f facts) verdict {
	switch {
	case p.OutOfRange != ClampOutOfRange:
		return refusal(Skip, CodeBelowStart, "below the start of the log, so unread records are gone; choose --out-of-range clamp or keep")
	case p.mayNotLowerPastEnd(f):
		return refusal(Skip, CodePastEnd, "the target is past the end of the log; --allow-rewind would lower it")
	}
	return write(f, max(f.source, f.log.start), "below the start of the log; clamped to the start")
}

func write(f facts, offset Offset, reason string) verdict {
	switch {
	case offset == f.target:
		return because(Equal, reason)
	case offset < f.target:
		return verdict{Lower, offset, Problem{Message: reason}}
	default:
		return verdict{Copy, offset, Problem{Message: reason}}
	}
}

// compare is the rule for verifying: copying would change nothing, and leave nothing undone.
func compare(p Policy, f facts) verdict {
	p.AllowRewind = false
	found := decide(p, f)
	switch {
	case found.action == Ignore, found.action == Skip && (f.target == Unknown || f.source == Unknown || f.doubt != Problem{} || !f.log.known()):
		return found
	case found.Code == CodeConflict:
		return found
	case f.target == None:
		return refusal(Missing, CodeTargetMissing, "the target has no offset"+unlessCopied(found))
	case found.action == Lower:
		return refusal(Ahead, CodeTargetAhead, "the source went back after this was copied, so new consumers would skip records")
	case found.action.undone() && f.target >= f.source:
		return found
	case found.action.undone(), found.action == Copy:
		return refusal(Behind, CodeTargetBehind, "the target is behind"+unlessCopied(found))
	case f.target == f.source, f.source == None && found.action == Equal:
		return because(Equal, "")
	case f.target < f.source && f.stranded():
		return because(Clamped, found.Message)
	case f.target < f.source && f.superseded && !f.pastEnd():
		return because(Past, found.Message)
	case f.target < f.source:
		return because(Clamped, "the source is past the end of the log, and the target inside it")
	case found.action == Equal:
		return because(Clamped, "the source is below the start of the log")
	}
	return because(Past, "the target is further on")
}

func unlessCopied(found verdict) string {
	if found.action != Skip {
		return ""
	}
	return ", and the source is " + found.Message
}

// compareExactly is the rule for the end of follow, after which new consumers start exactly
// where the old ones stopped.
func compareExactly(p Policy, f facts) verdict {
	found := compare(p, f)
	if found.action == Past && f.target > max(f.source, f.log.start) && (f.source != None || p.Uncommitted != LatestUncommitted) {
		return refusal(Skip, CodeTargetAhead, "the target is further on, so new consumers would skip records; --allow-rewind lowers it")
	}
	return found
}
