package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The table settings that say how many inserts a table remembers, and how long.
const (
	plainWindow       = "non_replicated_deduplication_window"
	replicatedWindow  = "replicated_deduplication_window"
	replicatedSeconds = "replicated_deduplication_window_seconds"
)

// A table is refused below the least, and created or fixed to the ample.
const (
	leastWindow, ampleWindow   = 100, 10_000
	leastSeconds, ampleSeconds = 3600, 7 * secondsPerDay
)

// audit finds what would let a table, or a view of it, keep a block twice.
type audit struct {
	// defaults are the server's values of table settings.
	defaults map[string]string
	// volatile holds the functions that the server calls non-deterministic.
	volatile map[string]bool
	seen     map[tableName]bool

	flaws    []flaw
	warnings []string
	// window and memory are the least number of inserts that any of the tables
	// remembers, and the least time. A memory of 0 has no limit.
	window int
	memory time.Duration
}

// flaw has either a statement that fixes it, or advice as part of its problem.
type flaw struct{ problem, fix string }

func (c *client) audit(ctx context.Context, t *table, m *mapping) (*audit, error) {
	defaults, err := c.settings(ctx, "merge_tree_settings", []string{plainWindow, replicatedWindow, replicatedSeconds, "async_insert"})
	if err != nil {
		return nil, err
	}
	// Older servers lack the second column.
	functions, err := selectRows[struct {
		Name          string
		Deterministic *uint8
	}](ctx, c, "SELECT COLUMNS('^(name|deterministic)$') FROM system.functions")
	if err != nil {
		return nil, err
	}
	a := &audit{defaults: defaults, volatile: map[string]bool{}, seen: map[tableName]bool{}, window: ampleWindow}
	for _, f := range functions {
		if f.Deterministic != nil && *f.Deterministic == 0 {
			a.volatile[f.Name] = true
		}
	}
	a.checkEngine(t, "table "+t.id.String())
	a.checkPartitionKey(t, m)
	return a, a.checkViews(ctx, c, t)
}

// settings returns the values of those of the named settings that the server has.
func (c *client) settings(ctx context.Context, systemTable string, names []string) (map[string]string, error) {
	rows, err := selectRows[struct{ Name, Value string }](ctx, c,
		"SELECT name, value FROM system."+systemTable+" WHERE name IN ('"+strings.Join(names, "', '")+"')")
	values := map[string]string{}
	for _, row := range rows {
		values[row.Name] = row.Value
	}
	return values, err
}

var settingPattern = regexp.MustCompile(`(?:^|, )(\w+) = '?(\w+)`)

// setting returns a table's number or flag, or else the server's default for it.
func (a *audit) setting(t *table, name string) int {
	value := a.defaults[name]
	_, own, _ := strings.Cut(t.EngineFull, " SETTINGS ")
	for _, match := range settingPattern.FindAllStringSubmatch(own, -1) {
		if match[1] == name {
			value = match[2]
		}
	}
	if strings.EqualFold(value, "true") {
		return 1
	}
	n, _ := strconv.ParseInt(value, 10, 32) // saturates, and gives 0 for "false"
	return int(n)
}

func (a *audit) checkEngine(t *table, subject string) {
	if !strings.HasSuffix(t.Engine, "MergeTree") {
		a.flaws = append(a.flaws, flaw{problem: fmt.Sprintf(
			"%s has the engine %s, which keeps a block that is sent twice; use a table of the MergeTree family", subject, t.Engine)})
		return
	}
	needs := func(setting string, value int, problem string) {
		a.flaws = append(a.flaws, flaw{subject + " " + problem, fmt.Sprintf("ALTER TABLE %s MODIFY SETTING %s = %d", t.id, setting, value)})
	}
	windowSetting := plainWindow
	if strings.HasPrefix(t.Engine, "Replicated") || strings.HasPrefix(t.Engine, "Shared") {
		windowSetting = replicatedWindow
		seconds := a.setting(t, replicatedSeconds)
		if seconds < leastSeconds {
			needs(replicatedSeconds, ampleSeconds, fmt.Sprintf("remembers an insert for only %d seconds", seconds))
		}
		memory := time.Duration(seconds) * time.Second
		a.memory = min(cmp.Or(a.memory, memory), memory)
	}
	window := a.setting(t, windowSetting)
	if window == 0 {
		needs(windowSetting, ampleWindow, "has no deduplication window")
	} else if window < leastWindow {
		needs(windowSetting, ampleWindow, fmt.Sprintf("remembers only %d inserts", window))
	}
	a.window = min(a.window, window)
	if a.setting(t, "async_insert") != 0 {
		needs("async_insert", 0, "sets async_insert")
	}
}

// checkPartitionKey looks for a default that could move a row to another partition
// on a retry. Each partition remembers only its own tokens.
func (a *audit) checkPartitionKey(t *table, m *mapping) {
	for _, c := range t.columns {
		if c.InPartitionKey == 0 {
			continue
		}
		if source := a.volatileSource(t, c, func(target) bool { return true }, m); source != "" {
			a.flaws = append(a.flaws, flaw{problem: fmt.Sprintf(
				"table %s is partitioned by the default of column %q, which may differ on a retry; select a value for that column", t.id, source)})
		} else if source := a.volatileSource(t, c, func(to target) bool { return to.from.NotNull || to.nullable }, m); source != "" {
			a.warnings = append(a.warnings, fmt.Sprintf(
				"table %s is partitioned by column %q, whose default may differ on a retry: a row with NULL there can be stored twice", t.id, source))
		}
	}
}

var (
	// tokenPattern matches a string, or a name and the bracket that makes it a call.
	tokenPattern = regexp.MustCompile(`'(?:\\.|[^'\\])*'|(` + namePattern + `)(\(?)`)
	// usualVolatile serves where the server does not say what is deterministic.
	usualVolatile = regexp.MustCompile(`(?i)^(now|today|yesterday|current_|curdate|utc_?timestamp|rand|generate|dictGet)`)
)

// volatileSource returns the column whose non-deterministic default decides c's
// value, if any. covers says whether a column that is sent escapes its default.
func (a *audit) volatileSource(t *table, c tableColumn, covers func(target) bool, m *mapping) string {
	if slices.ContainsFunc(m.targets, func(to target) bool { return to.name == c.Name && covers(to) }) {
		return ""
	}
	for _, token := range tokenPattern.FindAllStringSubmatch(c.Default, -1) {
		name := bare(token[1])
		if token[2] != "" {
			if a.volatile[name] || usualVolatile.MatchString(name) {
				return c.Name
			}
			continue
		}
		for _, other := range t.columns {
			if other.Name != name || name == c.Name {
				continue
			}
			if source := a.volatileSource(t, other, covers, m); source != "" {
				return source
			}
		}
	}
	return ""
}

// checkViews follows the materialized views of t to their targets, and theirs. A
// block that t drops as a repeat still reaches them.
func (a *audit) checkViews(ctx context.Context, c *client, t *table) error {
	for i, name := range t.ViewNames {
		id := tableName{t.ViewDatabases[i], name}
		if a.seen[id] {
			continue
		}
		a.seen[id] = true
		view, err := c.describe(ctx, id)
		if err != nil {
			return err
		}
		if view.Engine != "MaterializedView" {
			continue
		}
		to, err := c.describe(ctx, view.viewTarget())
		if err != nil {
			return fmt.Errorf("materialized view %s: %w", id, err)
		}
		if to.Engine != "Null" {
			a.checkEngine(to, fmt.Sprintf("table %s, which materialized view %s fills,", to.id, id))
		}
		for _, source := range []*table{view, to} {
			if err := a.checkViews(ctx, c, source); err != nil {
				return err
			}
		}
	}
	return nil
}

const namePattern = "\\w+|`(?:\\\\.|[^`\\\\])*`"

var viewTargetPattern = regexp.MustCompile(strings.ReplaceAll(
	`^CREATE MATERIALIZED VIEW (?:NAME)\.(?:NAME)(?: UUID '[^']*')? TO (NAME)\.(NAME)`, "NAME", namePattern))

// viewTarget returns the table that a materialized view writes to.
func (t *table) viewTarget() tableName {
	if match := viewTargetPattern.FindStringSubmatch(t.Definition); match != nil {
		return tableName{bare(match[1]), bare(match[2])}
	}
	if strings.Trim(t.UUID, "0-") == "" {
		return tableName{t.id.database, ".inner." + t.id.name}
	}
	return tableName{t.id.database, ".inner_id." + t.UUID}
}

// bare takes the quotes, if any, off a name.
func bare(name string) string {
	if strings.HasPrefix(name, "`") {
		name, _ = unquote(name)
	}
	return name
}

// fixable reports whether there are flaws and each has a statement that fixes it.
func (a *audit) fixable() bool {
	return len(a.flaws) > 0 && !slices.ContainsFunc(a.flaws, func(f flaw) bool { return f.fix == "" })
}

// err lists the flaws, if there are any.
func (a *audit) err() error {
	if len(a.flaws) == 0 {
		return nil
	}
	var lines []string
	for _, f := range a.flaws {
		if f.fix != "" {
			f.problem += "; run: " + f.fix
		}
		lines = append(lines, f.problem)
	}
	hint := "at-least-once delivery accepts any table"
	if a.fixable() {
		hint = "--fix-target runs this for you"
	}
	return fmt.Errorf("a retry could store rows twice: %s\nhint: %s", strings.Join(lines, "\n"), hint)
}
