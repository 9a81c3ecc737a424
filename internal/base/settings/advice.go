package settings

import "fmt"

// Advice says what stands in for settings that Kafka's clients have and a table lacks, by name.
type Advice map[string]string

// Explain is the warning for an unknown key. A name of Kafka's is not taken for a misspelling.
func (a Advice) Explain(unknown Unknown) string {
	if advice, isKafkas := a[unknown.Name]; isKafkas {
		return fmt.Sprintf("setting %q has no effect: %s", unknown.Name, advice)
	}
	return unknown.String()
}

// AdviceOf turns lists of names, each under the advice that they share, into an Advice.
func AdviceOf(groups ...map[string][]string) Advice {
	all := Advice{}
	for _, group := range groups {
		for advice, names := range group {
			for _, name := range names {
				all[name] = advice
			}
		}
	}
	return all
}
