package planner

import (
	"strings"
	"testing"

	"braid/parser"
)

func TestEverySpellingOfAConfidentialOptionIsMasked(t *testing.T) {
	spellings := map[string]string{}
	for _, names := range []optionNames{kafkaOptions, clickHouseOptions} {
		for _, name := range names.known {
			spellings[name] = name
		}
		for synonym, name := range names.synonyms {
			spellings[synonym], spellings[strings.ReplaceAll(synonym, "_", ".")] = name, name
		}
	}
	for spelling, name := range spellings {
		if masked := parser.HoldsPassword(spelling + " = 'x'"); masked != Confidential(name) {
			t.Errorf("%s: masked is %v", spelling, masked)
		}
	}
}
