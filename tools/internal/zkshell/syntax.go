package zkshell

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

type command struct {
	name string
	// options are in the form that help shows, and operands are what follows the path: optional if in brackets.
	options  []string
	operands []string
	run      func(Shell, context.Context, call) error
}

const versionOption = "-v VERSION"

var commands = []command{
	{"ls", []string{"-s", "-R"}, nil, Shell.list},
	{"ls2", nil, nil, Shell.listWithStat},
	{"get", []string{"-s"}, nil, Shell.get},
	{"stat", nil, nil, Shell.stat},
	{"getAcl", nil, nil, Shell.getACL},
	{"create", []string{"-s", "-e"}, []string{"[DATA]"}, Shell.create},
	{"set", []string{"-s", versionOption}, []string{"DATA", "[VERSION]"}, Shell.set},
	{"setAcl", nil, []string{"SCHEME:ID:cdrwa,..."}, Shell.setACL},
	{"delete", []string{versionOption}, []string{"[VERSION]"}, Shell.delete},
	{"deleteall", nil, nil, Shell.deleteAll},
	{"rmr", nil, nil, Shell.deleteAll},
}

var notOffered = map[string]string{
	"addauth":  "give --command-config a file with zookeeper.digest=user:password",
	"addWatch": "use `gregor zk watch PATH`",
	"config":   "use `get /zookeeper/config`, or `gregor quorum`",
	"connect":  "start another shell",
}

// IsCommand reports whether a word starts one of the shell's commands.
func IsCommand(word string) bool {
	return notOffered[word] != "" || slices.ContainsFunc(commands, func(c command) bool { return c.name == word })
}

// Syntax describes each command.
func Syntax() (lines []string) {
	for _, c := range commands {
		lines = append(lines, c.syntax())
	}
	return append(lines, "quit")
}

func (c command) syntax() string {
	words := []string{c.name}
	for _, option := range c.options {
		words = append(words, "["+option+"]")
	}
	return strings.Join(slices.Concat(words, []string{"PATH"}, c.operands), " ")
}

// call is a command's words, understood.
type call struct {
	options []string
	path    string
	// data is nil if it was left out, which differs from empty.
	data    []byte
	version int32
}

func (c call) has(option string) bool { return slices.Contains(c.options, option) }

func (c command) parse(words []string) (parsed call, err error) {
	usage := UsageError("want " + c.syntax())
	var operands []string
	version := strconv.Itoa(zkmeta.AnyVersion)
	for i := 0; i < len(words); i++ {
		switch {
		case slices.Contains(c.options, words[i]):
			parsed.options = append(parsed.options, words[i])
		case words[i] == "-v" && slices.Contains(c.options, versionOption):
			if i++; i == len(words) {
				return parsed, usage
			}
			version = words[i]
		case words[i] == "-w":
			return parsed, UsageError("-w is not offered: " + notOffered["addWatch"])
		default:
			operands = append(operands, words[i])
		}
	}
	if len(operands) == 0 || strings.HasPrefix(operands[0], "-") || len(operands) > 1+len(c.operands) {
		return parsed, usage
	}
	parsed.path, operands = operands[0], operands[1:]
	for i, name := range c.operands {
		switch {
		case i >= len(operands) && !strings.HasPrefix(name, "["):
			return parsed, usage
		case i >= len(operands):
		case name == "[VERSION]":
			version = operands[i]
		default:
			parsed.data = append([]byte{}, operands[i]...)
		}
	}
	number, err := strconv.ParseInt(version, 10, 32)
	if err != nil {
		return parsed, UsageError(fmt.Sprintf("%q is not a version; put data that holds spaces between quotes", version))
	}
	parsed.version = int32(number)
	if err := znode.ValidatePath(parsed.path); err != nil {
		return parsed, UsageError(err.Error())
	}
	return parsed, nil
}
