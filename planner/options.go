package planner

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"braid/column"
	"braid/parser"
)

// optionNames says which options a kind of statement knows.
type optionNames struct {
	owner string
	known []string
	// synonyms are looked up with underscores for dots, and so is advice, which has the
	// hint for another system's option that braid spells in another way.
	synonyms, advice map[string]string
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
		name := optionKey(o.Name)
		if usual, ok := names.synonyms[name]; ok {
			name = usual
		}
		switch {
		case !slices.Contains(names.known, name):
			l.fail(unknownOption(o.Name, names))
		case l.has(name):
			l.fail(o.Name.Errorf("the option %s is given twice", name).Hintf("remove one of them"))
		case o.Secret && !canBeSecret(name):
			l.fail(o.ValuePos.Errorf("%s cannot be a SECRET", name).
				Hintf("only credentials and certificates can; write this value itself, or use ${VARIABLE}"))
		default:
			l.given[name] = o
		}
	}
	return l
}

func optionKey(name parser.Name) string { return strings.ReplaceAll(nameKey(name.Text), ".", "_") }

func unknownOption(name parser.Name, names optionNames) *parser.Error {
	err := name.Errorf("unknown option %q for %s", name.Text, names.owner)
	if advice, ok := names.advice[optionKey(name)]; ok {
		return err.Hintf("%s", advice)
	}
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

// require fails if an option is given without others that it needs.
func (l *optionList) require(name string, others ...string) {
	for _, other := range others {
		if o, ok := l.given[name]; ok && !l.has(other) {
			l.fail(o.Name.Errorf("%s needs the option %s", name, other).Hintf("add %s, or remove %s", other, name))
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

// choice reads one of some words, of which the first is the default. Letter case,
// dashes and underscores do not count.
func (l *optionList) choice(name string, words ...string) string {
	o, ok := l.given[name]
	if !ok {
		return words[0]
	}
	letters := strings.NewReplacer("-", "", "_", "").Replace
	for _, word := range words {
		if sameName(letters(word), letters(o.Value)) {
			return word
		}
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

// instant reads a time as a TIMESTAMP column would. It is zero if the option is not given.
func (l *optionList) instant(name string) time.Time {
	o, ok := l.given[name]
	if !ok {
		return time.Time{}
	}
	// A short number, such as 20260105, is more likely a date than a second of 1970.
	number, err := strconv.ParseFloat(o.Value, 64)
	v := column.NewVector(column.TimestampOf(6))
	if err == nil && number < 1e9 || v.AppendText([]byte(o.Value)) != nil || v.Words[0] < 0 {
		l.fail(o.ValuePos.Errorf("%s cannot be %q", name, o.Value).
			Hintf("write a time from 1970 on, such as '2026-01-05' or '2026-01-05T10:00:00+01:00'"))
		return time.Time{}
	}
	return time.UnixMicro(v.Words[0]).UTC()
}

// share reads a fraction or a percentage. It is zero if the option is not given.
func (l *optionList) share(name string) float64 {
	o, ok := l.given[name]
	if !ok {
		return 0
	}
	number, percent := strings.CutSuffix(strings.TrimSpace(o.Value), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || math.IsNaN(share) || share <= 0 || share >= 1 {
		l.fail(o.ValuePos.Errorf("%s cannot be %q", name, o.Value).
			Hintf("write a share between 0 and 1, such as 0.05 or '5%%'; on_error = 'fail' stops at a source's first bad record"))
	}
	return share
}

func (l *optionList) size(name string, fallback int64) int64 {
	o, ok := l.given[name]
	if !ok {
		return fallback
	}
	// A number with no unit could be meant as a count, and a comma as a decimal point.
	size, err := humanize.ParseBytes(o.Value)
	if err != nil || strings.Contains(o.Value, ",") || size == 0 || size > math.MaxInt64 || !strings.HasSuffix(nameKey(o.Value), "b") {
		l.fail(o.ValuePos.Errorf("%s cannot be %q", name, o.Value).Hintf("write a size above zero, such as '256 MiB' or '2 GB'"))
		return 0
	}
	return int64(size)
}
