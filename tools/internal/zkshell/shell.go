// Package zkshell runs the commands of ZooKeeper's shell, which Kafka ships as zookeeper-shell.sh.
package zkshell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// patience bounds one command.
const patience = 2 * time.Minute

// Shell runs commands in one session, so an ephemeral znode lasts until that is closed.
type Shell struct {
	Conn *zkmeta.Conn
	Out  io.Writer
}

// UsageError is a command that was not understood, and so did nothing.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// Do runs one command, such as ["get", "-s", "/controller"].
func (s Shell) Do(ctx context.Context, words []string) error {
	if words[0] == "help" {
		fmt.Fprintln(s.Out, strings.Join(Syntax(), "\n"))
		return nil
	}
	if advice, known := notOffered[words[0]]; known {
		return UsageError(words[0] + " is not offered: " + advice)
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == words[0] })
	if i < 0 {
		return UsageError(fmt.Sprintf("unknown command %q; help lists them", words[0]))
	}
	call, err := commands[i].parse(words[1:])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return commands[i].run(s, ctx, call)
}

// Read runs each line of input until its end, quit, or the end of ctx or of the session. As in
// ZooKeeper's shell, a command that fails does not stop the others: failed is told of it.
func (s Shell) Read(ctx context.Context, input io.Reader, prompt func(), failed func(line int, err error)) error {
	lines := bufio.NewScanner(textfile.Decode(input))
	lines.Buffer(nil, 2*znode.PacketLimit)
	for number := 1; ; number++ {
		prompt()
		scanned := make(chan bool, 1)
		go func() { scanned <- lines.Scan() }() // A read from a terminal cannot be interrupted.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case more := <-scanned:
			if !more {
				return lines.Err()
			}
		}
		words, err := split(lines.Text())
		switch {
		case err != nil:
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case words[0] == "quit" || words[0] == "close":
			return nil
		default:
			err = s.Do(ctx, words)
		}
		if errors.Is(err, zkmeta.ErrSessionLost) {
			return err
		}
		if err != nil {
			failed(number, err)
		}
	}
}

// word follows ZooKeeper's shell: quotes count only around a whole word, so JSON without spaces needs none.
var word = regexp.MustCompile(`^(?:"([^"]*)"|'([^']*)'|([^"'\s]\S*))(?:\s+|$)`)

func split(line string) (words []string, err error) {
	for line = strings.TrimSpace(line); line != ""; {
		match := word.FindStringSubmatch(line)
		if match == nil {
			return nil, UsageError(`a quote does not end where its word does; put data that holds " between single quotes`)
		}
		words = append(words, match[1]+match[2]+match[3])
		line = line[len(match[0]):]
	}
	return words, nil
}
