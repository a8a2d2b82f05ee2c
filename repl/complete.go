package repl

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	prompt "github.com/c-bata/go-prompt"

	"braid/api"
	"braid/connectors"
	_ "braid/connectors/builtin" // registers the connectors
	"braid/parser"
	"braid/planner"
	"braid/planner/plan"
	"braid/planner/typing"
)

type suggestion = prompt.Suggest

const kinds = "CONNECTION STREAM TABLE VIEW PIPELINE"

// nextKeywords has the keywords that can follow a statement's first words.
var nextKeywords = map[string]string{
	"":                   "SELECT CREATE INSERT SHOW DESCRIBE PRINT EXPLAIN DROP PAUSE RESUME RESET REPAIR REBUILD CANCEL RETRY PURGE REJECT RESEND FORGET FIX VALIDATE WITH",
	"CANCEL":             "REPAIR REBUILD",
	"CREATE":             kinds + " OR",
	"CREATE OR":          "REPLACE",
	"CREATE OR REPLACE":  kinds,
	"DROP":               kinds,
	"EXPLAIN":            "SELECT CREATE INSERT ANALYZE WITH REPAIR REBUILD FIX",
	"EXPLAIN FIX":        "TARGET",
	"EXPLAIN REBUILD":    "PIPELINE",
	"EXPLAIN REPAIR":     "PIPELINE",
	"FIX":                "TARGET",
	"FORGET":             "TABLE",
	"INSERT":             "INTO",
	"PAUSE":              "PIPELINE",
	"PURGE":              "DEAD GAPS",
	"PURGE DEAD":         "LETTERS",
	"PURGE DEAD LETTERS": "FOR",
	"PURGE GAPS":         "FOR",
	"REBUILD":            "PIPELINE",
	"REJECT":             "BLOCK",
	"REPAIR":             "PIPELINE",
	"RESEND":             "BLOCK",
	"RESET":              "PIPELINE",
	"RESUME":             "PIPELINE",
	"RETRY":              "DEAD",
	"RETRY DEAD":         "LETTERS",
	"RETRY DEAD LETTERS": "FOR",
	"SHOW":               "PIPELINES SOURCES STREAMS TABLES VIEWS TOPICS CONNECTIONS WORKERS FUNCTIONS CREATE DEAD FIELDS GAPS REPLICATION",
	"SHOW DEAD":          "LETTERS",
	"SHOW DEAD LETTERS":  "FOR",
	"SHOW FIELDS":        "FROM",
	"SHOW GAPS":          "FOR",
	"SHOW REPLICATION":   "SLOTS",
	"SHOW TABLES":        "FROM",
	"SHOW TOPICS":        "FROM",
	"VALIDATE":           "CONNECTION",
	`\ X`:                "on off",
	`\ FORMAT`:           "table vertical json",
}

// nextNames has the kinds of name that can follow a statement's first words.
var nextNames = map[string]string{
	`\ D`:                    "stream table view pipeline",
	"CANCEL REBUILD":         "pipeline",
	"CANCEL REPAIR":          "pipeline",
	"DESC":                   "stream table view pipeline",
	"DESCRIBE":               "stream table view pipeline",
	"PURGE DEAD LETTERS FOR": "pipeline",
	"PURGE GAPS FOR":         "pipeline",
	"RETRY DEAD LETTERS FOR": "pipeline",
	"SHOW CREATE":            "stream table view pipeline connection",
	"SHOW DEAD LETTERS FOR":  "pipeline",
	"SHOW GAPS FOR":          "pipeline",
	"SHOW TABLES FROM":       "connection",
	"SHOW TOPICS FROM":       "connection",
}

// menu gathers the suggestions that start with a word.
type menu struct {
	// kept is the start of the word that stays, such as a qualifier and its dot.
	kept, typed string
	suggestions []suggestion
}

func (m *menu) offer(text, description string) {
	bare := func(name string) string { return strings.ToLower(strings.TrimLeft(name, "\"`")) }
	known := func(s suggestion) bool { return s.Text == m.kept+text }
	if strings.HasPrefix(bare(text), bare(m.typed)) && !slices.ContainsFunc(m.suggestions, known) {
		m.suggestions = append(m.suggestions, suggestion{Text: m.kept + text, Description: description})
	}
}

// complete returns what may replace the word at the cursor, given the text around it.
func (n *names) complete(before, word, after string) []suggestion {
	m := &menu{typed: word}
	words, open := parser.Words(before)
	for i, w := range slices.Backward(words) {
		if w == ";" {
			words = words[i+1:]
			break
		}
	}
	start := strings.ToUpper(strings.Join(words, " "))
	repair := afterRepair(words)
	switch {
	case open == "'" && strings.HasSuffix(start, "TOPIC = '"):
		n.offerTopics(m, optionValue(words, "connection", connectors.Default().Name), "")
	case open == "'" && strings.HasSuffix(start, "TABLE = '"):
		n.offerTables(m, optionValue(words, "connection", ""), "")
	case open == "'" && strings.HasSuffix(start, "CONNECTION = '"):
		n.offerDefined(m, "connection")
	case open == "'" && strings.HasSuffix(start, " = '") && len(words) > 2:
		for _, choice := range planner.Choices(words[len(words)-3]) {
			m.offer(choice, "")
		}
	case open != "" || strings.HasPrefix(word, "--"):
	case strings.HasPrefix(word, `\`):
		for _, c := range commands {
			m.offer(c.name, c.summary)
		}
	case start == `\ I`:
		offerFiles(m)
	case strings.HasPrefix(start, "CREATE ") && len(words) > 3 && strings.EqualFold(words[len(words)-3]+" "+words[len(words)-1], "CONNECTION TO"):
		for _, system := range planner.Systems() {
			m.offer(strings.ToUpper(system), "")
		}
	case start == "PRINT", start == "SHOW FIELDS FROM":
		n.offerTopics(m, connectors.Default().Name, "")
		n.offerConnections(m, hasTopics, n.offerTopics)
	case strings.TrimPrefix(start, "EXPLAIN ") == "FIX TARGET":
		n.offerConnections(m, takesTables, n.offerTables)
	case strings.HasSuffix(start, " INTO"):
		n.offerConnections(m, takesTables, n.offerTables)
		n.offerConnections(m, hasTopics, n.offerTopics)
	case strings.HasSuffix(start, " UNION"):
		m.offer("ALL", "")
	case strings.HasSuffix(start, " UNION ALL"):
		m.offer("SELECT", "")
	case len(words) == 5 && strings.HasPrefix(start, "SHOW DEAD LETTERS FOR "):
		m.offer("GROUP BY reason", "count them by reason")
		m.offer("LIMIT", "")
	case strings.HasSuffix(start, " GROUP"), strings.HasSuffix(start, " ORDER"):
		m.offer("BY", "")
	case strings.HasSuffix(start, " SYSTEM_TIME"):
		m.offer("AS OF", "")
	case start == "DESCRIBE":
		n.offerDefined(m, kindsAfter(start))
		n.offerTopics(m, connectors.Default().Name, "")
	case strings.HasSuffix(start, " EMIT"):
		m.offer("FINAL", "write each window once")
		m.offer("CHANGES", "keep each window's rows current")
	case strings.HasSuffix(start, " CROSS JOIN"):
		m.offer("UNNEST(", "")
		offerCTEs(m, words)
		n.offerDefined(m, kindsAfter(start))
	case strings.HasSuffix(start, " FROM") && len(word) > 1 && strings.HasPrefix(plan.DeadLettersName, strings.ToLower(word)): //nolint:gocritic // The word is what has been typed of the name.
		offerCTEs(m, words)
		n.offerDefined(m, kindsAfter(start))
		m.offer(plan.DeadLettersName, "rejected records")
	case len(repair) == 1:
		m.offer("FROM", "a range of event time")
		m.offer("GAPS", "the ranges that SHOW GAPS lists")
	case len(repair) > 1:
		if len(repair) == 3 {
			m.offer("TO", "")
		}
	case len(words) == 3 && strings.HasPrefix(start, "RESET PIPELINE "):
		m.offer("KEEP ROWS", "write rows again that the target has")
		fallthrough
	case len(words) == 3 && strings.HasPrefix(start, "DROP PIPELINE ") && start != "DROP PIPELINE IF":
		m.offer("FORCE", "give up the rows in the outbox")
	case nextKeywords[start] != "":
		for keyword := range strings.FieldsSeq(nextKeywords[start]) {
			m.offer(keyword, "")
		}
	case kindsAfter(start) != "":
		offerCTEs(m, words)
		n.offerDefined(m, kindsAfter(start))
		if strings.HasSuffix(start, " FROM") && word != "" {
			offerWindows(m)
		}
	default:
		rest, _ := parser.Words(strings.Split(after, ";")[0])
		n.offerInExpression(m, slices.Concat(words, rest))
	}
	if len(m.suggestions) == 1 && strings.EqualFold(m.suggestions[0].Text, word) {
		return nil
	}
	return m.suggestions
}

// afterRepair returns the words that follow [EXPLAIN] REPAIR PIPELINE.
func afterRepair(words []string) []string {
	if len(words) > 0 && strings.EqualFold(words[0], "EXPLAIN") {
		words = words[1:]
	}
	if len(words) < 2 || !strings.EqualFold(words[0]+" "+words[1], "REPAIR PIPELINE") {
		return nil
	}
	return words[2:]
}

// kindsAfter returns the kinds of name that come next, or "" if something else may.
func kindsAfter(start string) string {
	words := strings.Fields(strings.TrimSuffix(start, " IF EXISTS"))
	last := words[len(words)-1]
	switch {
	case nextNames[start] != "":
		return nextNames[start]
	case last == "FROM" || last == "JOIN" || last == "LATEST":
		return "stream table view"
	case len(words) <= 3 && words[0] != "CREATE" && words[0] != "INSERT" && words[0] != "SELECT" && words[0] != "WITH" && slices.Contains(strings.Fields(kinds), last):
		return strings.ToLower(last)
	}
	return ""
}

func offerWindows(m *menu) {
	for _, name := range slices.Sorted(maps.Keys(parser.WindowForms)) {
		m.offer(name+"(", fmt.Sprintf(parser.WindowForms[name], "input", "time"))
	}
}

// offerCTEs offers each name that stands between WITH or a comma and AS (.
func offerCTEs(m *menu, words []string) {
	for i := 1; i+2 < len(words); i++ {
		if (strings.EqualFold(words[i-1], "WITH") || words[i-1] == ",") && strings.EqualFold(words[i+1], "AS") && words[i+2] == "(" {
			m.offer(words[i], "from WITH")
		}
	}
}

func optionValue(words []string, option, fallback string) string {
	for i := 0; i+2 < len(words); i++ {
		if strings.EqualFold(words[i], option) && words[i+1] == "=" {
			return unquote(words[i+2])
		}
	}
	return fallback
}

func unquote(word string) string { return strings.Trim(word, "'\"`") }

func (n *names) offerDefined(m *menu, kinds string) {
	offer := func(name, kind string) {
		if strings.Contains(kinds, kind) {
			m.offer(parser.QuoteName(name), kind)
		}
	}
	catalog := n.defined()
	for _, relation := range catalog.Relations {
		offer(relation.Name, relation.Kind)
	}
	for _, name := range catalog.Pipelines {
		offer(name, "pipeline")
	}
	for _, connection := range catalog.Connections {
		offer(connection.Name, "connection")
	}
}

// offerConnections offers a system's connections, and after one's dot, its contents.
func (n *names) offerConnections(m *menu, qualifies func(*connectors.Connector) bool, contents func(m *menu, connection, prefix string)) {
	for _, connection := range n.defined().Connections {
		prefix := parser.QuoteName(connection.Name) + "."
		switch connector := connectors.Find(connection.System); {
		case connector == nil || !qualifies(connector): // A newer server may have other connectors.
		case strings.HasPrefix(strings.ToLower(m.typed), strings.ToLower(prefix)):
			contents(m, connection.Name, prefix)
		default:
			m.offer(prefix, "connection")
		}
	}
}

func hasTopics(c *connectors.Connector) bool { return c.Connection.Topics != nil }

func takesTables(c *connectors.Connector) bool { return c.Connection.Tables != nil && c.Target != nil }

func (n *names) offerTopics(m *menu, connection, prefix string) {
	for _, topic := range inConnection(n, n.topics, connection, n.engine.Topics) {
		m.offer(prefix+topic.Name, "topic")
	}
}

func (n *names) offerTables(m *menu, connection, prefix string) {
	for _, table := range inConnection(n, n.tables, connection, n.engine.Tables) {
		m.offer(prefix+parser.QuoteName(table.Database)+"."+parser.QuoteName(table.Name), "table")
	}
}

func offerFiles(m *menu) {
	m.kept, m.typed = filepath.Split(m.typed)
	entries, _ := os.ReadDir(filepath.Clean(expandHome(m.kept))) // a folder that cannot be read offers nothing
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, ".") && m.typed == "":
		case entry.IsDir():
			m.offer(name+"/", "")
		case strings.EqualFold(filepath.Ext(name), ".sql"):
			m.offer(name, "")
		}
	}
}

// offerInExpression offers columns, then keywords and functions.
func (n *names) offerInExpression(m *menu, statement []string) {
	m.kept = strings.TrimRightFunc(m.typed, func(r rune) bool { return isInName(r) || r == '"' })
	m.typed = m.typed[len(m.kept):]
	qualifier, qualified := strings.CutSuffix(m.kept, ".")
	if qualified {
		words, _ := parser.Words(qualifier)
		qualifier = strings.Join(words[max(0, len(words)-1):], "")
	} else if m.kept != "" && m.typed == "" {
		return
	}

	relations := n.defined().Relations
	inputs := slices.DeleteFunc(slices.Clone(relations), func(relation api.Relation) bool {
		if qualified {
			return !isCalled(statement, relation.Name, unquote(qualifier))
		}
		return !slices.ContainsFunc(statement, func(word string) bool { return strings.EqualFold(unquote(word), relation.Name) })
	})
	if len(inputs) == 0 && !qualified {
		inputs = relations // FROM is still to come
	}
	for _, input := range inputs {
		for _, column := range input.Columns {
			m.offer(parser.QuoteName(column.Name), column.Type+" in "+input.Name)
		}
	}
	if qualified {
		return
	}
	if slices.ContainsFunc(statement, func(word string) bool { return parser.WindowForms[strings.ToUpper(word)] != "" }) {
		m.offer("window_start", "TIMESTAMP")
		m.offer("window_end", "TIMESTAMP")
	}
	for _, keyword := range parser.Keywords {
		m.offer(keyword, "")
	}
	for _, input := range inputs {
		m.offer(parser.QuoteName(input.Name), input.Kind)
	}
	if strings.HasPrefix(m.typed, `"`) {
		return // a function's name takes no quotes
	}
	for _, function := range slices.Concat(typing.Functions, typing.Aggregates) {
		for _, name := range slices.Concat([]string{function.Name}, function.Aliases) {
			m.offer(name+"(", function.Signature)
		}
	}
}

// isCalled reports whether a qualifier is a relation's name, or its alias in a statement.
func isCalled(statement []string, relation, qualifier string) bool {
	is := func(i int, name string) bool {
		return i < len(statement) && strings.EqualFold(unquote(statement[i]), name)
	}
	for i := range statement {
		if is(i, relation) && (is(i+1, qualifier) || is(i+1, "AS") && is(i+2, qualifier)) {
			return true
		}
	}
	return strings.EqualFold(relation, qualifier)
}
