package settings

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gregor/gregor/internal/base/textfile"
)

// JAASProperty is the JVM's property that names a JAAS file.
const JAASProperty = "java.security.auth.login.config"

var jaasOption = regexp.MustCompile(`-D` + regexp.QuoteMeta(JAASProperty) + `==?["']?(?:file:(?://)?)?([^\s"']+)`)

// JAASFileIn finds the JAAS file that a JVM's options name, as in KAFKA_OPTS, or returns "".
func JAASFileIn(options string) (path string) {
	for _, match := range jaasOption.FindAllStringSubmatch(options, -1) {
		path = match[1]
	}
	return path
}

// jaasPiece matches a comment, a quoted string, a word, or else one character.
var jaasPiece = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.]+|.`)

// ReadJAASFile gives the login modules of each section of a file like
//
//	KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_a="b"; };
//
// Each is in the form of sasl.jaas.config. Errors never quote the text, which holds passwords.
func ReadJAASFile(path string) (map[string][]string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	sections := map[string][]string{}
	var section string
	var pending strings.Builder
	for _, piece := range jaasPiece.FindAllString(text, -1) {
		if strings.HasPrefix(piece, "//") || strings.HasPrefix(piece, "/*") {
			piece = " "
		}
		if piece != "{" && piece != "}" && piece != ";" {
			pending.WriteString(piece)
			continue
		}
		before := strings.TrimSpace(pending.String())
		pending.Reset()
		switch {
		case piece == "{" && section == "" && before != "":
			section = strings.Trim(before, `"`)
		case piece == "{", section == "" && (before != "" || piece == "}"):
			return nil, malformedJAAS(path)
		case before != "":
			sections[section] = append(sections[section], before+";")
		}
		if piece == "}" {
			section = ""
		}
	}
	if section != "" || strings.TrimSpace(pending.String()) != "" {
		return nil, malformedJAAS(path)
	}
	return sections, nil
}

func malformedJAAS(path string) error {
	return fmt.Errorf("%s is not a JAAS file: want `Name { module required options; };` for each section", path)
}

// LoginModuleFor picks the module that serves a SASL mechanism, or returns "".
func LoginModuleFor(mechanism string, modules []string) string {
	family, _, _ := strings.Cut(strings.ToLower(mechanism), "-")
	for _, module := range modules {
		if class := strings.Fields(module)[0]; strings.HasSuffix(strings.ToLower(class), family+"loginmodule") {
			return module
		}
	}
	return ""
}
