package znodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Copy writes the source's znodes to an empty target, or finishes an earlier copy of them, and
// verifies them. It overwrites and deletes nothing that it did not write. Only if there is no
// error can a broker start on the target.
func (m Move) Copy(ctx context.Context) (_ Report, err error) {
	source, target, err := m.sides(ctx)
	if err != nil {
		return Report{}, err
	}
	mark, begun, err := readMarker(ctx, m.Target)
	if err != nil {
		return Report{}, target.failed(err)
	}
	root, err := target.read(ctx, "/")
	if err != nil {
		return Report{}, err
	}
	if !begun && len(root[0].children) > 0 {
		return m.acceptIfCopied(ctx, root[0])
	}

	p, err := m.newPlan(ctx, source, target)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	total, digest, err := p.summarize()
	if err != nil {
		return Report{}, err
	}
	if begun && mark.Plan != digest {
		return Report{}, errors.New("the target holds an unfinished copy, but the source or the flags have changed since; " + emptyIt)
	}
	w := &writer{Move: m, plan: p, mark: mark, total: total}
	if !begun {
		w.mark = newMarker(digest)
		err = w.begin(ctx)
	}
	if err == nil {
		err = w.write(ctx)
	}
	if errors.Is(err, zkmeta.ErrNodeExists) {
		err = fmt.Errorf("%w, so something else has written there; %s", err, emptyIt)
	}
	if err != nil {
		return Report{}, target.failed(err)
	}
	return w.verifyAndFinish(ctx)
}

const emptyIt = "empty the target, or name another chroot"

// acceptIfCopied lets a copy that had finished be run again.
func (m Move) acceptIfCopied(ctx context.Context, root record) (Report, error) {
	report, err := m.Verify(ctx)
	if errors.Is(err, ErrDiffers) {
		return Report{}, fmt.Errorf("the target is not empty: it has /%s. Nothing was written; %s", root.children[0], emptyIt)
	}
	return report, err
}

// writer puts a plan's writes into transactions.
type writer struct {
	Move
	plan  *plan
	mark  marker
	total int64

	// passed counts the writes met so far, of which an earlier run may have done the first.
	passed     int64
	batch      []zkmeta.Op
	batchBytes int
}

// whileCopying is a node's access list until all is written. It lets us add the children, and shows
// the data to nobody who could not read it in the source.
func (w *writer) whileCopying(acl []zkmeta.ACL) []zkmeta.ACL {
	const everything = 31
	switch {
	case acl == nil:
		return nil
	case w.HasDigest:
		return []zkmeta.ACL{{Permissions: everything, Scheme: "auth"}}
	default: // Without credentials we are let in as anyone, or by address.
		opened := slices.Clone(acl)
		for i, entry := range opened {
			if entry.Scheme != "digest" {
				opened[i].Permissions = everything
			}
		}
		return opened
	}
}

func (w *writer) begin(ctx context.Context) error {
	const patience = 8 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it did not answer a multi within %v, as no ZooKeeper before 3.4 does", patience))
	defer cancel()
	data, acl := znode.Encode(w.mark), w.whileCopying(w.plan.cluster.acl)
	err := w.Target.Multi(ctx,
		zkmeta.CreateOp(clusterPath, w.plan.cluster.Data).WithACLs(acl),
		zkmeta.CreateOp(znode.ClusterIDPath, data).WithACLs(acl), zkmeta.SetOp(znode.ClusterIDPath, data, 0))
	w.mark.zkVersion = 1
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, zkmeta.ErrUnknownOutcome) {
		return fmt.Errorf("%w; run the command again", err)
	}
	return err
}

func (w *writer) write(ctx context.Context) error {
	err := w.plan.each(func(s step) error { return w.writeStep(ctx, s) })
	if err == nil {
		err = w.flush(ctx)
	}
	if err != nil {
		return err
	}
	return w.setACLs(ctx)
}

func (w *writer) writeStep(ctx context.Context, s step) (err error) {
	add := func(op zkmeta.Op, bytes int) {
		if err == nil {
			err = w.add(ctx, op, len(s.Path)+bytes)
		}
	}
	if s.Alone {
		err = w.flush(ctx)
	}
	if s.Create {
		add(zkmeta.CreateOp(s.Path, s.Data).WithACLs(w.whileCopying(s.ACL)), len(s.Data)+len(znode.Encode(s.ACL)))
	}
	// Of its own children the node has none yet, so the name is free.
	passing := znode.Child(s.Path, "gregor_count")
	for i := uint32(0); i < s.Children && err == nil; i++ {
		add(zkmeta.CreateOp(passing, nil), 0)
		add(zkmeta.DeleteOp(passing, 0), 0)
	}
	for i := uint32(1); i < s.Sets && err == nil; i++ {
		add(zkmeta.SetOp(s.Path, nil, zkmeta.AnyVersion), 0)
	}
	if s.Sets > 0 {
		add(zkmeta.SetOp(s.Path, s.Data, zkmeta.AnyVersion), len(s.Data))
	}
	if s.Alone && err == nil {
		err = w.flush(ctx)
	}
	return err
}

func (w *writer) add(ctx context.Context, op zkmeta.Op, bytes int) error {
	const mostBytes = 256 << 10 // That leaves room for a long chroot before each path.
	w.passed++
	if w.passed <= w.mark.Written {
		return nil
	}
	if len(w.batch) == znode.BatchSize || w.batchBytes+bytes > mostBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	w.batch = append(w.batch, op)
	w.batchBytes += bytes
	return nil
}

func (w *writer) flush(ctx context.Context) error {
	if len(w.batch) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	if err := w.mark.advance(ctx, w.Target, w.batch); err != nil {
		return err
	}
	w.batch, w.batchBytes = w.batch[:0], 0
	if w.Progress != nil {
		w.Progress(w.mark.Written, w.total)
	}
	return nil
}

// setACLs may be refused where an earlier run has set one already. Verifying tells if that was so.
func (w *writer) setACLs(ctx context.Context) error {
	setting, ctx := errgroup.WithContext(ctx)
	setting.SetLimit(znode.PipelineDepth)
	err := w.plan.each(func(s step) error {
		if s.ACL != nil && s.Path != znode.ClusterIDPath {
			setting.Go(func() error { return errs.Unless(w.Target.SetACLs(ctx, s.Path, s.ACL), zkmeta.ErrNoAuth) })
		}
		return nil
	})
	return errors.Join(err, setting.Wait())
}

// verifyAndFinish reads both sides anew, so it also finds a source that was written to meanwhile.
// It then puts the cluster's id in the marker's place.
func (w *writer) verifyAndFinish(ctx context.Context) (Report, error) {
	v, err := w.newVerifier(ctx)
	if err != nil {
		return Report{}, err
	}
	v.unfinished = true
	report, err := v.verifyAll(ctx)
	if errors.Is(err, ErrDiffers) {
		return report, fmt.Errorf("%w, so one was written to meanwhile. No broker will start on the target; stop the writer, %s", err, emptyIt)
	} else if err != nil {
		return report, err
	}

	ops := []zkmeta.Op{zkmeta.DeleteOp(znode.ClusterIDPath, w.mark.zkVersion)}
	if id := w.plan.id; id.Exists {
		ops = append(ops, zkmeta.CreateOp(id.Path, id.Data).WithACLs(id.acl))
	} else if !w.plan.cluster.Exists {
		ops = append(ops, zkmeta.DeleteOp(clusterPath, zkmeta.AnyVersion))
	}
	err = roles.Repeat(ctx, w.Target, ops...)
	// Those two are the answers if it was done before.
	if errs.Unless(err, zkmeta.ErrBadVersion, zkmeta.ErrNoNode) != nil {
		return report, v.target.failed(err)
	}
	v.unfinished = false
	return v.verifyMarkersPlace(ctx)
}
