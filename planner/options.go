package planner

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"braid/parser"
)

// optionNames says which options a kind of statement knows.
type optionNames struct {
	owner    string
	known    []string
	synonyms map[string]string
	// unsupported options belong to the dialect, but braid cannot honour them.
	unsupported []string
}

// optionList reads the values of a WITH list. It keeps the first fault in err,
// so that a caller reads every option and checks once.
type optionList struct {
	given map[string]parser.Option
	err   error
}

func readOptions(options []parser.Option, names optionNames) *optionList {
	l := &optionList{given: map[string]parser.Option{}}
	for _, o := range options {
		name := nameKey(o.Name.Text)
		if usual, ok := names.synonyms[name]; ok {
			name = usual
		}
		switch {
		case slices.Contains(names.unsupported, name):
			l.fail(o.Name.Errorf("the option %s is not supported yet", name).
				Hintf("the options of %s are %s", names.owner, strings.Join(names.known, ", ")))
		case !slices.Contains(names.known, name):
			l.fail(unknownOption(o.Name, names))
		case l.has(name):
			l.fail(o.Name.Errorf("the option %s is given twice", name).Hintf("remove one of them"))
		case o.Secret && name != "password":
			l.fail(o.ValuePos.Errorf("%s cannot be a SECRET", name).
				Hintf("only a password can; write this value itself, or use ${VARIABLE}"))
		default:
			l.given[name] = o
		}
	}
	return l
}

func unknownOption(name parser.Name, names optionNames) *parser.Error {
	err := name.Errorf("unknown option %q for %s", name.Text, names.owner)
	if near, ok := parser.Nearest(name.Text, names.known); ok {
		return err.Hintf("did you mean %s?", near)
	}
	return err.Hintf("the options are %s", strings.Join(names.known, ", "))
}

func (l *optionList) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

func (l *optionList) has(name string) bool {
	_, ok := l.given[name]
	return ok
}

// is reports whether an option is given as a certain word.
func (l *optionList) is(name, word string) bool { return sameName(l.given[name].Value, word) }

// refuse fails if any of the options is given, since it would have no effect.
func (l *optionList) refuse(owner, hint string, names ...string) {
	for _, name := range names {
		if o, ok := l.given[name]; ok {
			l.fail(o.Name.Errorf("the option %s does not apply to %s", name, owner).Hintf("%s", hint))
		}
	}
}

// refuseValues fails if an option has one of the dialect's unsupported values.
func (l *optionList) refuseValues(name, hint string, words ...string) {
	for _, word := range words {
		if l.is(name, word) {
			l.fail(l.given[name].ValuePos.Errorf("%s = '%s' is not supported yet", name, word).Hintf("%s", hint))
		}
	}
}

func (l *optionList) text(name, fallback string) string {
	o, ok := l.given[name]
	if !ok {
		return fallback
	}
	if strings.TrimSpace(o.Value) == "" {
		l.fail(o.ValuePos.Errorf("%s is empty", name).Hintf("give it a value"))
	}
	return o.Value
}

// choice reads one of some words, of which the first is the default.
func (l *optionList) choice(name string, words ...string) string {
	o, ok := l.given[name]
	if !ok {
		return words[0]
	}
	if word := nameKey(o.Value); slices.Contains(words, word) {
		return word
	}
	err := o.ValuePos.Errorf("%s cannot be %q", name, o.Value)
	if near, ok := parser.Nearest(o.Value, words); ok {
		l.fail(err.Hintf("did you mean '%s'?", near))
	} else {
		l.fail(err.Hintf("write '%s'", strings.Join(words, "' or '")))
	}
	return words[0]
}

func (l *optionList) count(name string, fallback, most int) int {
	o, ok := l.given[name]
	if !ok {
		return fallback
	}
	n, err := strconv.Atoi(o.Value)
	if err != nil || n < 1 || n > most {
		l.fail(o.ValuePos.Errorf("%s cannot be %q", name, o.Value).
			Hintf("write a whole number from 1 to %d", most))
	}
	return n
}

func (l *optionList) span(name string, fallback time.Duration) time.Duration {
	o, ok := l.given[name]
	if !ok {
		return fallback
	}
	span, err := parser.ParseSpan(o.Value)
	if err != nil || span <= 0 {
		l.fail(o.ValuePos.Errorf("%s cannot be %q", name, o.Value).
			Hintf("write a span above zero, such as '500 milliseconds', '30 seconds' or '7 days'"))
	}
	return span
}
