package expr

import (
	"bytes"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"braid/planner/typing"
)

// matcher is a regular expression with a faster way for the commonest case: ASCII text, and a
// pattern that is a row of literals and repeated classes, such as `user=(\w+) took (\d+) ms`. It
// backtracks only for a number of steps in proportion to the text, and then asks the library.
type matcher struct {
	*regexp.Regexp
	// pieces is empty for any other pattern.
	pieces []piece
	// landmark is a literal that each match has, so many bytes after its start, or -1 if that varies.
	landmark []byte
	distance int
	// groups has the start and end of each in the last match, and steps what is left for this one.
	groups []int
	steps  int
}

// piece is a literal, a repeated class, an anchor, or one end of a group.
type piece struct {
	op       syntax.Op
	literal  []byte
	class    *[256]bool
	min, max int
	lazy     bool
	// edge is a place in groups.
	edge int
}

func compileMatcher(pattern string) (*matcher, error) {
	re, err := typing.CompileRegexp(pattern)
	if err != nil {
		return nil, err
	}
	m := &matcher{Regexp: re, groups: make([]int, 2+2*re.NumSubexp())}
	const mostPieces = 256
	if tree, err := syntax.Parse(re.String(), syntax.Perl); err != nil || !m.add(tree) || len(m.pieces) > mostPieces {
		m.pieces = nil
	}
	distance := 0
	for _, p := range m.pieces {
		if len(p.literal) > len(m.landmark) && (distance >= 0 || m.landmark == nil || m.distance < 0) {
			m.landmark, m.distance = p.literal, distance
		}
		if p.min != p.max {
			distance = -1
		} else if distance >= 0 {
			distance += len(p.literal) + p.min
		}
	}
	return m, nil
}

// add appends the pieces of a pattern, and reports whether it has only such.
func (m *matcher) add(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpConcat:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !m.add(sub) })
	case syntax.OpCapture:
		m.pieces = append(m.pieces, piece{op: re.Op, edge: 2 * re.Cap})
		ok := m.add(re.Sub[0])
		m.pieces = append(m.pieces, piece{op: re.Op, edge: 2*re.Cap + 1})
		return ok
	case syntax.OpBeginText, syntax.OpEndText:
		m.pieces = append(m.pieces, piece{op: re.Op})
		return true
	case syntax.OpLiteral:
		m.pieces = append(m.pieces, piece{op: re.Op, literal: []byte(string(re.Rune))})
		return re.Flags&syntax.FoldCase == 0
	case syntax.OpStar:
		return m.addRepeat(re.Sub[0], 0, -1, re.Flags)
	case syntax.OpPlus:
		return m.addRepeat(re.Sub[0], 1, -1, re.Flags)
	case syntax.OpQuest:
		return m.addRepeat(re.Sub[0], 0, 1, re.Flags)
	case syntax.OpRepeat:
		return m.addRepeat(re.Sub[0], re.Min, re.Max, re.Flags)
	}
	return m.addRepeat(re, 1, 1, 0)
}

// addRepeat takes -1 for no most.
func (m *matcher) addRepeat(one *syntax.Regexp, least, most int, flags syntax.Flags) bool {
	ranges := one.Rune
	switch {
	case one.Op == syntax.OpAnyChar:
		ranges = []rune{0, unicode.MaxRune}
	case one.Op == syntax.OpLiteral && len(one.Rune) == 1 && one.Flags&syntax.FoldCase == 0:
		ranges = []rune{one.Rune[0], one.Rune[0]}
	case one.Op != syntax.OpCharClass:
		return false
	}
	p := piece{op: syntax.OpRepeat, class: new([256]bool), min: least, max: most, lazy: flags&syntax.NonGreedy != 0}
	if most < 0 {
		p.max = math.MaxInt32
	}
	for bounds := range slices.Chunk(ranges, 2) {
		for c := bounds[0]; c <= min(bounds[1], utf8.RuneSelf-1); c++ {
			p.class[c] = true
		}
	}
	m.pieces = append(m.pieces, p)
	return true
}

func (m *matcher) matches(text []byte) bool {
	if found, known := m.search(text); known {
		return found
	}
	return m.Match(text)
}

// find is FindSubmatchIndex, with a result that lasts until the next call.
func (m *matcher) find(text []byte) []int {
	switch found, known := m.search(text); {
	case !known:
		return m.FindSubmatchIndex(text)
	case found:
		return m.groups
	}
	return nil
}

func (m *matcher) search(text []byte) (found, known bool) {
	if len(m.pieces) == 0 || !isASCII(text) {
		return false, false
	} else if m.distance < 0 && !bytes.Contains(text, m.landmark) {
		return false, true
	}
	m.steps = 256 + 8*len(text)
	for start := 0; start+max(m.distance, 0) <= len(text) && m.steps > 0; start++ {
		if m.distance >= 0 && m.landmark != nil {
			skipped := bytes.Index(text[start+m.distance:], m.landmark)
			if skipped < 0 {
				break
			}
			start += skipped
			m.steps -= len(m.landmark)
		}
		if m.matchFrom(m.pieces, text, start) {
			m.groups[0] = start
			return true, true
		} else if m.pieces[0].op == syntax.OpBeginText {
			break
		}
	}
	return false, m.steps > 0
}

// matchFrom fails once the steps are used up, and so does every later call.
func (m *matcher) matchFrom(pieces []piece, text []byte, at int) bool {
	m.steps--
	if m.steps <= 0 {
		return false
	}
	for i := range pieces {
		switch p := &pieces[i]; p.op {
		case syntax.OpCapture:
			m.groups[p.edge] = at
		case syntax.OpLiteral:
			if at == len(text) || text[at] != p.literal[0] {
				return false
			}
			m.steps -= len(p.literal)
			if !bytes.HasPrefix(text[at:], p.literal) {
				return false
			}
			at += len(p.literal)
		case syntax.OpRepeat:
			count := p.run(text[at:])
			m.steps -= count
			if count < p.min {
				return false
			} else if count > p.min {
				return m.matchAfterRepeat(pieces[i:], text, at, count)
			}
			at += count
		default:
			if p.op == syntax.OpBeginText && at > 0 || p.op == syntax.OpEndText && at < len(text) {
				return false
			}
		}
	}
	m.groups[1] = at
	return true
}

// matchAfterRepeat tries each length, up to count, for the repeat that pieces begins with.
func (m *matcher) matchAfterRepeat(pieces []piece, text []byte, at, count int) bool {
	repeat := &pieces[0]
	for n := 0; n <= count-repeat.min && m.steps > 0; n++ {
		length := count - n
		if repeat.lazy {
			length = repeat.min + n
		}
		if m.matchFrom(pieces[1:], text, at+length) {
			return true
		}
	}
	return false
}

// run is how often a repeat can match at the start of a text.
func (p *piece) run(text []byte) int {
	text, class := text[:min(len(text), p.max)], p.class
	for i, c := range text {
		if !class[c] {
			return i
		}
	}
	return len(text)
}
