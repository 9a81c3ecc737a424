package acls

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// pascalCase spells CLUSTER_ACTION as the znodes do: ClusterAction.
func pascalCase(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		words[i] = word[:1] + strings.ToLower(word[1:])
	}
	return strings.Join(words, "")
}

// parent is the znode that holds the patterns of this one's two types.
func (p Pattern) parent() string {
	if p.IsPrefixed() {
		return znode.ExtendedACLsPath + "/prefixed/" + pascalCase(p.Type.String())
	}
	return znode.ACLsPath + "/" + pascalCase(p.Type.String())
}

// Path is the znode that holds a pattern's entries.
func (p Pattern) Path() string { return p.parent() + "/" + p.Name }

type storedEntry struct {
	Principal  string  `json:"principal"`
	Permission string  `json:"permissionType"`
	Operation  string  `json:"operation"`
	Host       *string `json:"host"`
}

type storedEntries struct {
	Version int           `json:"version"`
	ACLs    []storedEntry `json:"acls"`
}

func encodeEntries(entries []Entry) []byte {
	stored := storedEntries{Version: 1, ACLs: []storedEntry{}}
	for _, e := range entries {
		stored.ACLs = append(stored.ACLs, storedEntry{e.Principal, pascalCase(e.Permission.String()), pascalCase(e.Operation.String()), &e.Host})
	}
	return znode.Encode(stored)
}

func decodeEntries(node zkmeta.Node) (entries []Entry, err error) {
	if len(node.Data) == 0 {
		return nil, nil
	}
	stored, err := znode.DecodeObject[storedEntries](node.Data)
	if err == nil && (stored.Version != 1 || stored.ACLs == nil) {
		err = errors.New("want version 1, and a list of acls")
	}
	for _, s := range stored.ACLs {
		if s.Host == nil {
			err = errors.New("an entry has no host")
			break
		}
		operation, operationErr := kmsg.ParseACLOperation(s.Operation)
		permission, permissionErr := kmsg.ParseACLPermissionType(s.Permission)
		entry := Entry{s.Principal, *s.Host, operation, permission}
		if err == nil && errors.Join(operationErr, permissionErr, entry.validate()) != nil {
			err = errors.New("an entry has no principal, operation or permission that is known")
		}
		entries = append(entries, entry)
	}
	if err != nil {
		return nil, &zkmeta.MalformedError{Path: node.Path, Data: node.Data, Err: err}
	}
	return entries, nil
}

type extendedNotice struct {
	Version     int    `json:"version"`
	Type        string `json:"resourceType"`
	Name        string `json:"name"`
	PatternType string `json:"patternType"`
}

// noticeOp tells Kafka's brokers of a change. Gregor's watch the ACLs themselves.
func (p Pattern) noticeOp() zkmeta.Op {
	const prefix = "/acl_changes_"
	if p.IsPrefixed() {
		return zkmeta.SequentialOp(znode.ExtendedACLChangesPath+prefix, znode.Encode(extendedNotice{1, p.Type.String(), p.Name, p.PatternType.String()}))
	}
	return zkmeta.SequentialOp(znode.ACLChangesPath+prefix, []byte(p.Type.String()+":"+p.Name))
}
