package migrate

// OutOfRange is what to do with an offset that the log does not hold.
type OutOfRange string

// The values of OutOfRange.
const (
	SkipOutOfRange  OutOfRange = "skip"
	ClampOutOfRange OutOfRange = "clamp"
	KeepOutOfRange  OutOfRange = "keep"
)

// Policy settles the cases that are not safe to guess. Its zero value writes nothing doubtful.
type Policy struct {
	// AllowRewind lets an offset in the target be lowered.
	AllowRewind bool
	OutOfRange  OutOfRange
	// IgnoreMissingTopics takes the offsets of deleted topics for no failure.
	IgnoreMissingTopics bool
}

// facts are what is known of one partition of one group.
type facts struct {
	source, target Offset
	log            logRange
	// ours means that the target's offset was written by this migration, so lowering it harms nobody.
	ours bool
}

// logRange is where a log starts and ends, or why that is not known.
type logRange struct {
	start, end Offset
	// gone means that the topic or partition does not exist.
	gone    bool
	problem string
}

func (f facts) pastEnd() bool    { return f.log.problem == "" && f.source > f.log.end }
func (f facts) belowStart() bool { return f.log.problem == "" && f.source < f.log.start }

// verdict is an action, the offset that it writes, and why.
type verdict struct {
	action Action
	offset Offset
	reason string
}

// A rule judges a partition. It does no I/O.
type rule func(Policy, facts) verdict

// decide is the rule for copying.
func decide(p Policy, f facts) verdict {
	switch {
	case f.log.gone:
		return p.missingTopic(f)
	case f.target == f.source:
		return verdict{Equal, None, "already there"}
	case f.target > f.source && !p.AllowRewind && !f.ours:
		return verdict{Keep, None, "the target is further on; --allow-rewind would lower it"}
	case p.OutOfRange == KeepOutOfRange && (f.log.problem != "" || f.pastEnd() || f.belowStart()):
		return write(f, f.source, "not known to be in the log; copied unchanged")
	case f.log.problem != "":
		return verdict{Skip, None, f.log.problem}
	case f.pastEnd():
		return p.pastEnd(f)
	case f.belowStart():
		return p.belowStart(f)
	case f.target == None:
		return write(f, f.source, "the target has no offset")
	case f.target < f.source:
		return write(f, f.source, "the target is behind")
	default:
		return write(f, f.source, "the source is behind the target")
	}
}

func (p Policy) missingTopic(f facts) verdict {
	if p.IgnoreMissingTopics {
		return verdict{Ignore, None, f.log.problem}
	}
	return verdict{Skip, None, f.log.problem + "; --ignore-missing-topics accepts that"}
}

func (p Policy) pastEnd(f facts) verdict {
	switch {
	case p.OutOfRange != ClampOutOfRange:
		return verdict{Skip, None, "past the end of the log, as if the topic was recreated; choose --out-of-range clamp or keep"}
	case f.target != None && f.target <= f.log.end:
		// The end moves. Clamping again would jump over the records that came since the first time.
		return verdict{Keep, None, "past the end of the log; the target already has an offset inside it"}
	case f.target > f.log.end && !p.AllowRewind && !f.ours:
		return verdict{Skip, None, "both are past the end of the log; clamping the target needs --allow-rewind"}
	}
	return write(f, f.log.end, "past the end of the log; clamped to the end")
}

func (p Policy) belowStart(f facts) verdict {
	if p.OutOfRange != ClampOutOfRange {
		return verdict{Skip, None, "below the start of the log, so unread records are gone; choose --out-of-range clamp or keep"}
	}
	return write(f, f.log.start, "below the start of the log; clamped to the start")
}

func write(f facts, offset Offset, reason string) verdict {
	switch {
	case offset == f.target:
		return verdict{Equal, None, reason}
	case offset < f.target:
		return verdict{Lower, offset, reason}
	default:
		return verdict{Copy, offset, reason}
	}
}

// compare is the rule for verifying: the target must be at or past the source.
func compare(p Policy, f facts) verdict {
	switch {
	case f.log.gone:
		return p.missingTopic(f)
	case f.target == None:
		return verdict{Missing, None, "the target has no offset"}
	case f.target == f.source:
		return verdict{Equal, None, ""}
	case f.target > f.source:
		return verdict{Past, None, "the target is further on"}
	case p.OutOfRange == ClampOutOfRange && f.pastEnd() && f.target <= f.log.end:
		return verdict{Clamped, None, "the source is past the end of the log, and the target inside it"}
	default:
		return verdict{Behind, None, "the target is behind"}
	}
}

// compareExactly is the rule for the end of follow, after which new consumers start exactly
// where the old ones stopped.
func compareExactly(p Policy, f facts) verdict {
	found := compare(p, f)
	clampedUp := p.OutOfRange == ClampOutOfRange && f.belowStart() && f.target <= f.log.start
	switch {
	case found.action == Past && clampedUp:
		return verdict{Clamped, None, "the source is below the start of the log"}
	case found.action == Past:
		return verdict{Skip, None, "the target is further on, so new consumers would skip records; --allow-rewind lowers it"}
	case found.action == Missing || found.action == Behind:
		if why := decide(p, f); why.action == Skip {
			found.reason = why.reason
		}
	}
	return found
}
