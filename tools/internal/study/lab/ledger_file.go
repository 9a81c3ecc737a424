package lab

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/gregor/gregor/consumer"
)

// fileLedger is the path of a JSON file. Each change replaces it with one rename, which is its transaction.
type fileLedger string

type ledgerContent struct {
	Bills      map[string][]int64 `json:"bills"` // By method.
	NextOffset int64              `json:"next_offset"`
}

func openFileLedger(x *experiment) ledger {
	path := filepath.Join(x.cluster.Dir, "bills.json")
	x.must(fileLedger(path).write(ledgerContent{Bills: map[string][]int64{}}))
	x.Say("The bills go to the file %s. Each transaction replaces it whole, with one rename.", x.typed(path))
	return fileLedger(path)
}

func (l fileLedger) enter(method string, order int64) error {
	content, err := l.read()
	if err != nil {
		return err
	}
	content.Bills[method] = append(content.Bills[method], order)
	return l.write(content)
}

func (l fileLedger) resume(reader *consumer.Consumer) error {
	content, err := l.read()
	if err != nil {
		return err
	}
	return reader.Seek(first, content.NextOffset)
}

func (l fileLedger) transact(method string, _ *consumer.Consumer, records []consumer.Record, bill billing) error {
	content, err := l.read()
	if err != nil {
		return err
	}
	content.NextOffset = consumer.After(records)[first]
	err = bill(func(order int64) error {
		content.Bills[method] = append(content.Bills[method], order)
		return nil
	})
	if err != nil {
		return err
	}
	return l.write(content)
}

func (l fileLedger) billed(method string) ([]int64, error) {
	content, err := l.read()
	return content.Bills[method], err
}

func (l fileLedger) read() (content ledgerContent, err error) {
	text, err := os.ReadFile(string(l))
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	return content, err
}

func (l fileLedger) write(content ledgerContent) error {
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	draft := string(l) + ".new"
	if err := os.WriteFile(draft, append(text, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, string(l))
}
