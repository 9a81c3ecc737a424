package zkshell

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/gregor/gregor/zkmeta"
)

const (
	// permissionBits has the letter of each bit, lowest first, and permissionOrder is how the shell lists them.
	permissionBits  = "rwcda"
	permissionOrder = "cdrwa"
)

func bitOf(letter rune) int32 { return 1 << strings.IndexRune(permissionBits, letter) }

func (s Shell) getACL(ctx context.Context, c call) error {
	list, err := s.Conn.ACLs(ctx, c.path)
	if err != nil {
		return err
	}
	if list == nil {
		list = []zkmeta.ACL{{Permissions: 1<<len(permissionBits) - 1, Scheme: "world", ID: "anyone"}}
	}
	for _, entry := range list {
		var letters []rune
		for _, letter := range permissionOrder {
			if entry.Permissions&bitOf(letter) != 0 {
				letters = append(letters, letter)
			}
		}
		fmt.Fprintf(s.Out, "'%s,'%s\n: %s\n", entry.Scheme, entry.ID, string(letters))
	}
	return nil
}

var aclEntry = regexp.MustCompile(`^([^:]+):(.*):([` + permissionOrder + `]*)$`)

func (s Shell) setACL(ctx context.Context, c call) error {
	var list []zkmeta.ACL
	for text := range strings.SplitSeq(string(c.data), ",") {
		match := aclEntry.FindStringSubmatch(text)
		if match == nil {
			return UsageError(fmt.Sprintf("%q is not an ACL like world:anyone:cdrwa", text))
		}
		entry := zkmeta.ACL{Scheme: match[1], ID: match[2]}
		for _, letter := range match[3] {
			entry.Permissions |= bitOf(letter)
		}
		list = append(list, entry)
	}
	return s.Conn.SetACLs(ctx, c.path, list)
}
