package znodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka/znode"
)

// ErrDiffers comes with a Report that says how.
var ErrDiffers = errors.New("the target differs from the source")

// Report is the outcome of comparing the two sides.
type Report struct {
	// Znodes counts those of the source, and Differences how often the target is not the same.
	Znodes      int `json:"znodes"`
	Differences int `json:"differences"`
	// First holds the first of the differences. They show no data, which may be secret.
	First []Difference `json:"first,omitempty"`
}

// Difference is one way in which a znode of the target is not a copy.
type Difference struct {
	Path    string `json:"path"`
	Problem string `json:"problem"`
}

// Verify compares the target with the source, and writes nothing. It gives ErrDiffers unless a
// cluster can move from one to the other.
func (m Move) Verify(ctx context.Context) (Report, error) {
	v, err := m.newVerifier(ctx)
	if err != nil {
		return Report{}, err
	}
	return v.verifyAll(ctx)
}

type verifier struct {
	Move
	source, target side
	// unfinished lets the marker stand where the cluster's id will be.
	unfinished bool
	report     Report
	// witnesses and topics have the zxids that made each. A walk meets the witnesses
	// first, then the topics, and then the offsets.
	witnesses, topics map[string]zxids
}

// zxids are those of one event on either side.
type zxids struct{ source, target int64 }

func (z zxids) keepOrderWith(other zxids) bool {
	return (z.source < other.source) == (z.target < other.target)
}

func (m Move) newVerifier(ctx context.Context) (*verifier, error) {
	source, target, err := m.sides(ctx)
	return &verifier{Move: m, source: source, target: target, witnesses: map[string]zxids{}, topics: map[string]zxids{}}, err
}

func (v *verifier) verifyAll(ctx context.Context) (Report, error) {
	err := v.source.walk(ctx, []string{"/"}, func(originals []record) error {
		v.report.Znodes += len(originals)
		return v.verify(ctx, originals)
	})
	return v.conclude(err)
}

// verifyMarkersPlace looks at what changes when a copy is finished.
func (v *verifier) verifyMarkersPlace(ctx context.Context) (Report, error) {
	originals, err := v.source.read(ctx, "/", clusterPath, znode.ClusterIDPath)
	if err == nil {
		err = v.verify(ctx, slices.DeleteFunc(originals, func(r record) bool { return !r.Exists }))
	}
	return v.conclude(err)
}

func (v *verifier) conclude(err error) (Report, error) {
	if err == nil && v.report.Differences > 0 {
		err = ErrDiffers
	}
	return v.report, err
}

func (v *verifier) verify(ctx context.Context, originals []record) error {
	paths := make([]string, len(originals))
	for i, original := range originals {
		if err := checkMovable(original, v.target); err != nil {
			return err
		}
		paths[i] = original.Path
	}
	copies, err := v.target.read(ctx, paths...)
	if err != nil {
		return err
	}
	for i, original := range originals {
		switch {
		case v.unfinished && original.Path == znode.ClusterIDPath:
		case !copies[i].Exists:
			v.note(original.Path, "is missing")
		default:
			v.compare(original, copies[i])
			v.compareOrder(original, copies[i])
		}
	}
	return nil
}

func (v *verifier) note(path, format string, args ...any) {
	const mostShown = 50
	v.report.Differences++
	if len(v.report.First) < mostShown {
		v.report.First = append(v.report.First, Difference{path, fmt.Sprintf(format, args...)})
	}
}

// compare lets the root, which the target had before, keep what the source's has nothing to say about.
func (v *verifier) compare(original, copied record) {
	path, isRoot := original.Path, original.Path == "/"
	switch {
	case isRoot && len(original.Data) == 0:
	case path == znode.ClusterIDPath && isMarker(copied.Data):
		v.note(path, "marks an unfinished copy; run `gregor zk copy` again")
		return
	case !bytes.Equal(original.Data, copied.Data):
		v.note(path, "has other data")
	case (original.Data == nil) != (copied.Data == nil):
		v.note(path, "is null on one side, and empty on the other")
	}
	if copied.Stat.EphemeralOwner != 0 {
		v.note(path, "is ephemeral")
	}
	if !slices.Equal(original.acl, copied.acl) && (!isRoot || original.acl != nil) {
		v.note(path, "has another ACL")
	}
	if got := uint32(copied.Stat.Version); !isRoot && got != v.version(original) && got != uint32(original.Stat.Version) {
		v.note(path, "has version %d, not %d", got, v.version(original))
	}
	if want := v.nextSequence(original); copied.creations() < want {
		v.note(path, "would number its next sequential child %d, not %d", copied.creations(), want)
	}
	for _, name := range copied.children {
		child := znode.Child(path, name)
		_, inSource := slices.BinarySearch(original.children, name)
		forMarker := v.unfinished && (child == clusterPath || child == znode.ClusterIDPath)
		if !inSource && !forMarker {
			v.note(child, "is only in the target")
		}
	}
}

// compareOrder checks the zxids that are compared: the controller's of a topic with each broker's
// disks, and migrate's of an offset with its topic.
func (v *verifier) compareOrder(original, copied record) {
	path := original.Path
	names := strings.Split(path, "/")
	made, changed := zxids{original.Stat.Czxid, copied.Stat.Czxid}, zxids{original.Stat.Mzxid, copied.Stat.Mzxid}
	switch {
	case znode.Parent(path) == znode.WitnessesPath:
		v.witnesses[path] = made
	case znode.Parent(path) == znode.TopicsPath:
		v.topics[names[3]] = made
		for _, witness := range v.witnesses {
			if !made.keepOrderWith(witness) {
				v.note(path, "is older than a broker's disks on one side only")
				return
			}
		}
	case znode.Within(path, znode.ConsumersPath) && len(names) > 4: // /consumers/<group>/<branch>/<topic>
		if topic, exists := v.topics[names[4]]; exists && !changed.keepOrderWith(topic) {
			v.note(path, "is older than its topic on one side only")
		}
	}
}
