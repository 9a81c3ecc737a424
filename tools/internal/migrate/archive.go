package migrate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/zkmeta"
)

// An archive is what cleanup saves of the znodes that it deletes: JSON values, a header and then a savedTree for each group.
const (
	archiveSuffix  = ".znodes"
	archiveFormat  = "gregor-znode-archive"
	archiveVersion = 1
)

type archiveHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	Groups  int    `json:"groups"`
}

type savedTree struct {
	Group string `json:"group"`
	// Znodes are in an order in which they can be made.
	Znodes []savedZnode `json:"znodes"`
}

type savedZnode struct {
	Path string `json:"path"`
	// Text is the data if that is UTF-8, and else Base64 is. Null marks a znode that has no data, not even empty.
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
	Null   bool   `json:"null,omitempty"`
	// ACL is left out if anyone may do anything.
	ACL      []zkmeta.ACL `json:"acl,omitempty"`
	Modified string       `json:"modified"`
}

func (z savedZnode) data() []byte {
	if z.Null {
		return nil
	}
	return append(append([]byte{}, z.Text...), z.Base64...)
}

func saveTree(ctx context.Context, conn *zkmeta.Conn, group string, t tree) (savedTree, error) {
	saved := savedTree{group, make([]savedZnode, len(t))}
	return saved, wait.Pipeline(ctx, len(t), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		node := t[i]
		z := savedZnode{Path: node.Path, Null: node.Data == nil, Modified: node.Stat.Modified.UTC().Format(time.RFC3339Nano)}
		if utf8.Valid(node.Data) {
			z.Text = string(node.Data)
		} else {
			z.Base64 = node.Data
		}
		z.ACL, err = conn.ACLs(ctx, node.Path)
		saved.Znodes[i] = z
		return err
	})
}

func writeArchive(to io.Writer, cluster string, trees *shelf[savedTree]) error {
	w := bufio.NewWriter(to)
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	return errors.Join(lines.Encode(archiveHeader{archiveFormat, archiveVersion, cluster, len(trees.names())}), trees.each(func(t *savedTree) error { return lines.Encode(t) }), w.Flush())
}

// readArchive reads all of an archive, or fails. It may be named by the file of offsets that it lies beside.
func readArchive(path string) (header archiveHeader, trees *shelf[savedTree], err error) {
	if _, err := os.Stat(path + archiveSuffix); err == nil {
		path += archiveSuffix
	}
	file, err := os.Open(path)
	if err != nil {
		return header, nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	values, trees := json.NewDecoder(textfile.Decode(file)), newShelf[savedTree]()
	switch err := values.Decode(&header); {
	case err != nil || header.Format != archiveFormat:
		return header, nil, fmt.Errorf("%s is not the %s file of a cleanup; a file of offsets is for `migrate import --to zookeeper`", path, archiveSuffix)
	case header.Version != archiveVersion:
		return header, nil, fmt.Errorf("%s has version %d, and this gregor reads version %d", path, header.Version, archiveVersion)
	}
	for number := 1; ; number++ {
		var t savedTree
		err := values.Decode(&t)
		if errors.Is(err, io.EOF) && number <= header.Groups {
			return header, nil, fmt.Errorf("%s is cut short: it has %d of its %d groups", path, number-1, header.Groups)
		} else if errors.Is(err, io.EOF) {
			return header, trees, nil
		}
		if err = cmp.Or(err, t.check(), trees.put(t.Group, &t)); err != nil {
			return header, nil, fmt.Errorf("%s: group %d: %w", path, number, err)
		}
	}
}

func (t savedTree) check() error {
	if len(t.Znodes) == 0 || path.Base(t.Znodes[0].Path) != t.Group {
		return errors.New("want a group, and its own znode first")
	}
	for _, z := range t.Znodes[1:] {
		if z.Path != path.Clean(z.Path) || !strings.HasPrefix(z.Path, t.Znodes[0].Path+"/") {
			return fmt.Errorf("%q is not a znode of group %q", z.Path, t.Group)
		}
	}
	return nil
}

// Restore makes the znodes again that a cleanup deleted. It overwrites nothing: one that holds other data fails its group.
func (m *Migration) Restore(ctx context.Context, path string) (Report, error) {
	jobs := newShelf[job]()
	report, err := m.report(jobs, m.restore(ctx, path, jobs))
	report.Source, report.Target = "file", string(groups.InZooKeeper)
	return report, err
}

func (m *Migration) restore(ctx context.Context, path string, jobs *shelf[job]) error {
	header, trees, err := readArchive(path)
	if err != nil {
		return CodeBadFile.wrap(err)
	}
	if id := m.oldKafka.Cluster.ClusterID(); header.Cluster != "" && header.Cluster != id && !m.options.DifferentCluster {
		return CodeOtherCluster.Errorf("%s is of cluster %s, and this is cluster %q; pass --different-cluster if that is meant", path, header.Cluster, id)
	}
	if err := m.prepareToWrite(ctx); err != nil {
		return err
	}
	names, err := m.selectGroups(ctx, func(context.Context) ([]string, error) { return trees.names(), nil })
	if err != nil {
		return err
	}
	return m.forEach(ctx, "restoring", jobs, names, func(j *job) error {
		saved, err := trees.get(j.Name)
		if saved == nil {
			return cmp.Or(err, CodeNotFound.Errorf("%s holds no group %q", path, j.Name))
		}
		made, err := restoreTree(ctx, m.conn, *saved)
		j.Note = fmt.Sprintf("%d of its %s had to be made again.", made, narrate.Count(len(saved.Znodes), "znode"))
		return err
	})
}

func restoreTree(ctx context.Context, conn *zkmeta.Conn, saved savedTree) (made int, err error) {
	present, err := readTree(ctx, conn, saved.Znodes[0].Path)
	if errs.Unless(err, zkmeta.ErrNoNode) != nil {
		return 0, err
	}
	held := map[string][]byte{}
	for _, node := range present {
		held[node.Path] = node.Data
	}
	for _, z := range saved.Znodes {
		if data, exists := held[z.Path]; exists && !bytes.Equal(data, z.data()) {
			return 0, CodeTargetMoved.Errorf("%s holds %.100q, and %.100q was saved; nothing of the group was changed", z.Path, data, z.data())
		}
	}
	for _, z := range saved.Znodes {
		if _, exists := held[z.Path]; !exists {
			if err := conn.Create(ctx, z.Path, z.data()); err != nil {
				return made, err
			}
			made++
		}
	}
	for _, z := range slices.Backward(saved.Znodes) { // Last, since one may bar what is done here.
		if _, existed := held[z.Path]; z.ACL != nil && !existed {
			if err := conn.SetACLs(ctx, z.Path, z.ACL); err != nil {
				return made, err
			}
		}
	}
	return made, nil
}
