package expr

import (
	"errors"

	"braid/column"
)

var errNoGroup = errors.New("the pattern has no such group")

// withRegexp compiles the second argument, again only when it differs from the row before.
//
//go:noinline
func withRegexp(apply func(n *node, re *matcher, row int) error) func(*node) rowFunc {
	return func(n *node) rowFunc {
		var source string
		re, err := compileMatcher(source)
		return func(row int) error {
			if next := n.args[1].bytes(row); string(next) != source {
				source = string(next)
				re, err = compileMatcher(source)
			}
			if err != nil {
				return err
			}
			return apply(n, re, row)
		}
	}
}

func regexpLike(n *node, re *matcher, row int) error {
	n.vec.AppendBool(re.matches(n.args[0].bytes(row)))
	return nil
}

// regexpExtract gives empty text where the group has no match, and regexpSubstr gives NULL.
func regexpExtract(n *node, re *matcher, row int) error {
	text, _, err := findGroup(n, re, row)
	n.vec.AppendBytes(text)
	return err
}

func regexpSubstr(n *node, re *matcher, row int) error {
	text, found, err := findGroup(n, re, row)
	if found {
		n.vec.AppendBytes(text)
	} else {
		n.vec.AppendNull()
	}
	return err
}

func findGroup(n *node, re *matcher, row int) (_ []byte, found bool, _ error) {
	group, err := chosenGroup(n, re, row)
	if err != nil {
		return nil, false, err
	}
	text := n.args[0].bytes(row)
	match := re.find(text)
	return submatch(text, match, group), match != nil && match[2*group] >= 0, nil
}

func chosenGroup(n *node, re *matcher, row int) (int, error) {
	given := n.optional(2)
	if given == nil {
		return min(1, re.NumSubexp()), nil
	}
	if group := given.word(row); 0 <= group && group <= int64(re.NumSubexp()) {
		return int(group), nil
	}
	return 0, errNoGroup
}

func regexpExtractAll(n *node, re *matcher, row int) error {
	group, err := chosenGroup(n, re, row)
	if err != nil {
		return err
	}
	text, out := n.args[0].bytes(row), n.vec
	out.Data = append(out.Data, '[')
	for _, match := range re.FindAllSubmatchIndex(text, -1) {
		out.Data = append(column.AppendJSONString(out.Data, submatch(text, match, group)), ',')
	}
	endArray(out)
	return nil
}

// regexpGroups leaves out a group that took no part in the match, so alternatives can share a name.
func regexpGroups(n *node) rowFunc {
	var entries column.MapBuilder
	return withRegexp(func(n *node, re *matcher, row int) error {
		text := n.args[0].bytes(row)
		match := re.find(text)
		if match == nil {
			n.vec.AppendNull()
			return nil
		}
		entries.Reset()
		for group, name := range re.SubexpNames() {
			if name != "" && match[2*group] >= 0 {
				entries.AddText([]byte(name), submatch(text, match, group))
			}
			if entries.Size() > max(maxBuiltBytes, 2*len(text)) {
				return errTooLong
			}
		}
		entries.AppendTo(n.vec)
		return nil
	})(n)
}

func submatch(text []byte, match []int, group int) []byte {
	if match == nil || match[2*group] < 0 {
		return nil
	}
	return text[match[2*group]:match[2*group+1]]
}

// regexpReplace replaces up to most matches, or all for -1.
func regexpReplace(most int) func(*node, *matcher, int) error {
	return func(n *node, re *matcher, row int) error { return replaceMatches(n, re, row, most) }
}

func replaceMatches(n *node, re *matcher, row, most int) error {
	text, template, out := n.args[0].bytes(row), n.args[2].bytes(row), n.vec
	start, copied := len(out.Data), 0
	for _, match := range re.FindAllSubmatchIndex(text, most) {
		out.Data, copied = append(out.Data, text[copied:match[0]]...), match[1]
		for i := 0; i < len(template); i++ {
			switch escapes := template[i] == '\\' && i+1 < len(template); {
			case escapes && isDigit(template[i+1]):
				i++
				group := int(template[i] - '0')
				if group > re.NumSubexp() {
					return errNoGroup
				}
				out.Data = append(out.Data, submatch(text, match, group)...)
			case escapes && template[i+1] == '\\':
				i++
				fallthrough
			default:
				out.Data = append(out.Data, template[i])
			}
			if len(out.Data)-start > maxBuiltBytes {
				return errTooLong
			}
		}
	}
	return endBuilt(out, start, text[copied:])
}

func isDigit(c byte) bool { return c-'0' <= 9 }
