package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/mirror"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// mirrorReport is the result of any of mirror's commands. Each fills some parts.
type mirrorReport struct {
	Topics     []mirror.TopicPlan `json:"topics,omitempty"`
	Summary    *mirror.Summary    `json:"summary,omitempty"`
	Partitions []mirror.Partition `json:"partitions,omitempty"`
	Groups     *migrate.Report    `json:"-"`
	// GroupsJSON is Groups, as migrate prints them.
	GroupsJSON json.RawMessage  `json:"groups,omitempty"`
	Failure    *migrate.Problem `json:"error,omitempty"`
}

func (r *mirrorReport) setPartitions(partitions []mirror.Partition) {
	r.Partitions, r.Summary = partitions, new(mirror.Summarize(partitions))
}

func (r *mirrorReport) print(c *cli.Context, failure error) error {
	if failure != nil {
		r.Failure = new(migrate.ProblemOf(failure))
	}
	all := r.Partitions
	if c.Bool("summary") || c.Command.Name == "run" && !wantsJSON(c) {
		r.Partitions = slices.DeleteFunc(slices.Clone(all), func(p mirror.Partition) bool { return p.Problem == nil || c.Bool("summary") })
	}
	if r.Groups != nil && wantsJSON(c) {
		var text bytes.Buffer
		if err := r.Groups.WriteJSON(&text, c.Bool("summary")); err != nil {
			return err
		}
		r.GroupsJSON = text.Bytes()
	}
	err := printTable(c, r, func(w io.Writer) {
		printTopicPlans(w, r.Topics, c.Bool("summary"))
		printMirrorPartitions(w, r.Partitions)
		if r.Summary != nil {
			fmt.Fprintf(w, "%s.%s\n", r.Summary, describeCompared(all))
		}
	})
	if err != nil || r.Groups == nil || wantsJSON(c) {
		return err
	}
	return printMigration(c, *r.Groups)
}

func printTopicPlans(w io.Writer, plans []mirror.TopicPlan, summary bool) {
	if len(plans) == 0 {
		return
	}
	var total mirror.TopicPlan
	if !summary {
		tableRow(w, "TOPIC", "PARTITIONS", "REPLICAS", "OFFSETS", "BYTES", "ACTION", "TARGET-OFFSETS", "SETTINGS")
	}
	for _, p := range plans {
		total.Partitions, total.Offsets, total.Bytes = total.Partitions+p.Partitions, total.Offsets+p.Offsets, total.Bytes+p.Bytes
		action, replicas, offsets := "create", strconv.Itoa(int(p.ReplicationFactor)), "new"
		if p.Exists {
			action, replicas = "use", ""
		}
		if _, blocked := p.Blocker(); blocked {
			action = "refuse"
		}
		if p.KeepsOffsets {
			offsets = "same"
		}
		if !summary {
			tableRow(w, p.Topic, strconv.Itoa(p.Partitions), replicas, fmt.Sprint(p.Offsets), fmt.Sprint(p.Bytes), action, offsets, joinPairs(p.Settings))
		}
	}
	for _, p := range plans {
		for _, problem := range p.Problems {
			fmt.Fprintf(w, "%s: %s: %s\n", p.Topic, problem.Code, problem.Message)
		}
		if !summary && len(p.Notices) > 0 {
			fmt.Fprintf(w, "%s: %s\n", p.Topic, strings.Join(p.Notices, " "))
		}
	}
	fmt.Fprintf(w, "%s, %s: %s, about %d bytes.\n", narrate.Count(len(plans), "topic"), narrate.Count(total.Partitions, "partition"), narrate.Count(int(total.Offsets), "offset"), total.Bytes)
}

func printMirrorPartitions(w io.Writer, partitions []mirror.Partition) {
	if len(partitions) > 0 {
		tableRow(w, "TOPIC", "PARTITION", "COPIED", "SOURCE-END", "LAG", "TARGET-END", "STATE", "REASON")
	}
	for _, p := range partitions {
		reason := ""
		if p.Problem != nil {
			reason = fmt.Sprintf("%s: %s", p.Code, p.Message)
		}
		tableRow(w, p.Topic, migrate.Offset(p.Partition).String(), p.Copied.String(), p.SourceEnd.String(), p.Lag.String(), p.TargetEnd.String(), string(p.State), reason)
	}
}

func describeCompared(partitions []mirror.Partition) string {
	var total *mirror.Comparison
	for _, p := range partitions {
		if p.Compared != nil {
			total = cmp.Or(total, &mirror.Comparison{})
			total.Equal, total.Compacted = total.Equal+p.Compared.Equal, total.Compacted+p.Compared.Compacted
		}
	}
	if total == nil {
		return ""
	}
	return fmt.Sprintf(" Equal in both: %s; left by compaction in only one: %d.", narrate.Count(int(total.Equal), "record"), total.Compacted)
}

// showMirrorProgress names each partition that stops at once, and otherwise prints a line now and then, if anything has changed.
func showMirrorProgress(w io.Writer) func(mirror.Progress) {
	const every = 5 * time.Second
	var last string
	var lastBytes int64
	var lastAt time.Time
	named := map[string]migrate.Code{}
	return func(progress mirror.Progress) {
		now := time.Now()
		for _, p := range progress.Partitions {
			if p.State == mirror.Stopped && named[p.Name()] != p.Code {
				named[p.Name()] = p.Code
				fmt.Fprintf(w, "%s %s has stopped: %s: %s\n", now.Format(time.TimeOnly), p.Name(), p.Code, p.Message)
			} else if p.State == mirror.CaughtUp {
				delete(named, p.Name())
			}
		}
		line := mirror.Summarize(progress.Partitions).String()
		if now.Sub(lastAt) < every || line == last && progress.Bytes == lastBytes {
			return
		}
		speed := ""
		if progress.Bytes > 0 {
			speed = fmt.Sprintf("; %s copied here, at %.2f MB/s", narrate.Count(int(progress.Records), "record"), float64(progress.Bytes-lastBytes)/1e6/now.Sub(lastAt).Seconds())
		}
		fmt.Fprintf(w, "%s %s%s\n", now.Format(time.TimeOnly), line, speed)
		last, lastBytes, lastAt = line, progress.Bytes, now
	}
}
