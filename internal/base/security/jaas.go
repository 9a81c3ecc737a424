package security

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// JAAS is the options of one login module, as in
//
//	org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b";
type JAAS map[string]string

// ParseJAAS reads the value of sasl.jaas.config. Its errors never quote the text, which holds passwords.
func ParseJAAS(text string) (JAAS, error) {
	tokens, err := scanJAAS(text)
	if err != nil {
		return nil, err
	}
	if last := len(tokens) - 1; last >= 0 && tokens[last].mark == ';' {
		tokens = tokens[:last]
	}
	flags := []string{"required", "requisite", "sufficient", "optional"}
	if len(tokens) < 2 || tokens[0].mark != 0 || !slices.Contains(flags, strings.ToLower(tokens[1].text)) {
		return nil, errors.New(`want a login module, the word "required", and options such as username="name"`)
	}
	if strings.HasSuffix(tokens[0].text, "Krb5LoginModule") {
		return nil, ErrKerberos
	}
	jaas, number := JAAS{}, 0
	for option := range slices.Chunk(tokens[2:], 3) {
		number++
		if option[0].mark == ';' {
			return nil, errors.New("want one login module, and nothing after its semicolon")
		}
		if len(option) < 3 || option[0].mark != 0 || option[1].mark != '=' || option[2].mark != 0 {
			return nil, fmt.Errorf(`option %d is not of the form name="value"`, number)
		}
		jaas[option[0].text] = option[2].text
	}
	return jaas, nil
}

// Users returns the passwords that a broker's user_<name> options give, by name.
func (j JAAS) Users() map[string]string {
	users := map[string]string{}
	for option, password := range j {
		if name, isUser := strings.CutPrefix(option, "user_"); isUser && name != "" {
			users[name] = password
		}
	}
	return users
}

// jaasToken is a word, a quoted string, or one of the marks '=' and ';'.
type jaasToken struct {
	text string
	mark byte
}

func scanJAAS(text string) ([]jaasToken, error) {
	var tokens []jaasToken
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		switch {
		case text == "":
			return tokens, nil
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case text[0] == '=' || text[0] == ';':
			tokens, text = append(tokens, jaasToken{mark: text[0]}), text[1:]
		case text[0] == '"' || text[0] == '\'':
			value, rest, closed := cutQuoted(text)
			if !closed {
				return nil, errors.New("a quote is not closed")
			}
			tokens, text = append(tokens, jaasToken{text: value}), rest
		default:
			end := strings.IndexFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`=;"'`, r) })
			if end < 0 {
				end = len(text)
			}
			tokens, text = append(tokens, jaasToken{text: text[:end]}), text[end:]
		}
	}
}

// cutQuoted reads the quoted string at the start of text, with Java's single-letter escapes.
func cutQuoted(text string) (value, rest string, closed bool) {
	const letters, controls = "abfnrtv", "\a\b\f\n\r\t\v"
	var unquoted strings.Builder
	for i := 1; i < len(text); i++ {
		char := text[i]
		if char == text[0] {
			return unquoted.String(), text[i+1:], true
		}
		if char == '\\' && i+1 < len(text) {
			i++
			char = text[i]
			if at := strings.IndexByte(letters, char); at >= 0 {
				char = controls[at]
			}
		}
		unquoted.WriteByte(char)
	}
	return "", "", false
}
