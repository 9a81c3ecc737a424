package security

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is one step of a name. Its suffix tells package asn1 that it is a set.
type attributeSET []attribute

// keywords are those of RFC 2253. Any other attribute goes by its number.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// Subject spells a certificate's subject as Java does, which is how Kafka's ACLs and super.users have it.
// Go's own spelling sorts the attributes and drops all but the last CN, so that two holders can get one name.
func Subject(certificate *x509.Certificate) string {
	var name []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &name); err != nil {
		return fmt.Sprintf("#%x", certificate.RawSubject)
	}
	var steps []string
	for _, step := range slices.Backward(name) {
		var attributes []string
		for _, a := range step {
			attributes = append(attributes, a.String())
		}
		steps = append(steps, strings.Join(attributes, "+"))
	}
	return strings.Join(steps, ",")
}

func (a attribute) String() string {
	keyword, known := keywords[a.Type.String()]
	if !known {
		return fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes)
	}
	var text string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil {
		return fmt.Sprintf("%s=#%x", keyword, a.Value.FullBytes)
	}
	return keyword + "=" + escapeAttribute(text)
}

func escapeAttribute(text string) string {
	const blanks = " \r"
	first, end := len(text)-len(strings.TrimLeft(text, blanks)), len(strings.TrimRight(text, blanks))
	var escaped strings.Builder
	for i, b := range []byte(text) {
		switch {
		case b == 0:
			escaped.WriteString(`\00`)
		case i < first || i >= end || strings.IndexByte(`,=+<>#;"\`, b) >= 0:
			escaped.Write([]byte{'\\', b})
		default:
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}
