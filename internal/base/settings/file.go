package settings

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/gregor/gregor/internal/base/textfile"
)

// ReadFile reads a Java properties file, such as server.properties.
func ReadFile(path string) (map[string]string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	values, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// Parse reads the text of a Java properties file. As in Kafka, ${name} is not expanded.
func Parse(text string) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library would end a line that is continued with a backslash at the LF of its CRLF.
	parsed, err := loader.LoadBytes([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	if err != nil {
		return nil, err
	}
	values := parsed.Map()
	for key, value := range values {
		// The other lines of a private key would be taken for unknown settings, and logged.
		if strings.Count(value, "-----BEGIN ") > strings.Count(value, "-----END ") {
			return nil, fmt.Errorf("the PEM text of %s is cut short: end each of its lines but the last with a backslash", key)
		}
	}
	return values, nil
}

// ParsePairs reads key=value arguments, as given to --override or --config. The last of a key wins.
func ParsePairs(pairs []string) (map[string]string, error) {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, fmt.Errorf("%q is not of the form key=value", pair)
		}
		values[key] = value
	}
	return values, nil
}

// WriteFile saves values as a properties file that only its owner can read.
func WriteFile(path string, values map[string]string) error {
	file := properties.NewProperties()
	file.DisableExpansion, file.WriteSeparator = true, "="
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if _, _, err := file.Set(key, values[key]); err != nil {
			return err
		}
	}
	var text bytes.Buffer
	if _, err := file.Write(&text, properties.UTF8); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}
