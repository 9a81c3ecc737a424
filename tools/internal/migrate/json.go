package migrate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

func indented[T any](value T, prefix string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(prefix, "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

func writeJSON[T any](w io.Writer, value T) error {
	text, err := indented(value, "")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", text)
	}
	return err
}

// writeJSONWithList writes an object with one more field, a list that is never held whole.
func writeJSONWithList[Object, Item any](to io.Writer, object Object, field string, each func(add func(Item) error) error) error {
	head, err := indented(object, "")
	if err != nil {
		return err
	}
	w, separator := bufio.NewWriter(to), ""
	fmt.Fprintf(w, "%s,\n  %q: [", bytes.TrimSuffix(head, []byte("\n}")), field)
	err = each(func(item Item) error {
		text, err := indented(item, "    ")
		fmt.Fprintf(w, "%s\n    %s", separator, text)
		separator = ","
		return err
	})
	fmt.Fprint(w, "\n  ]\n}\n")
	return errors.Join(err, w.Flush())
}
