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

// A table is refused below the least values, and is created or fixed with the ample ones.
const (
	leastWindow, ampleWindow   = 100, 10_000
	leastSeconds, ampleSeconds = 3600, 7 * secondsPerDay
	// windowForEach is the least for each worker of a cluster. A dead one's blocks are sent
	// again only after the others have gone on inserting for a session's timeout.
	windowForEach = 500
)

// audit finds what would let a table, or a view of it, keep a block twice.
type audit struct {
	// defaults are the servers' values of table settings, or nil if the user may not see them.
	defaults map[string]string
	// volatile holds the functions that the server calls non-deterministic.
	volatile map[string]bool
	seen     map[tableName]bool
	// shared, if set, says why a retry may reach another server.
	shared string
	// writers is as in Config.
	writers int

	flaws []flaw
	// unshared says that some flaw matters only because a retry may reach another server.
	unshared bool
	stores   stores
	// localViews says that some view fills a table that is not replicated.
	localViews bool
	warnings   []string
	// window and memory are the least number of inserts that any of the tables
	// remembers, and the least time. A memory of 0 has no limit.
	window int
	memory time.Duration
	ledger ledger
}

// ledger says where each table's tokens are kept, for those that have a choice: a
// Keeper path, or the shards of a cluster.
type ledger map[tableName]string

// moved returns a table that both have, in different places.
func (l ledger) moved(other ledger) (tableName, bool) {
	for id, place := range l {
		if otherPlace, ok := other[id]; ok && otherPlace != place {
			return id, true
		}
	}
	return tableName{}, false
}

// flaw has either a statement that fixes it, or advice as part of its problem.
type flaw struct{ problem, fix string }

// add notes a flaw once, however many servers have it.
func (a *audit) add(f flaw) {
	if !slices.Contains(a.flaws, f) {
		a.flaws = append(a.flaws, f)
	}
}

func (a *audit) refuse(format string, args ...any) {
	a.add(flaw{problem: fmt.Sprintf(format, args...)})
}

func (c *client) audit(ctx context.Context, t *table, m *mapping, shared string, writers int) (*audit, error) {
	// Older servers lack the second column.
	functions, err := selectRows[struct {
		Name          string
		Deterministic *uint8
	}](ctx, c, "SELECT COLUMNS('^(name|deterministic)$') FROM system.functions")
	if err != nil {
		return nil, err
	}
	a := &audit{volatile: map[string]bool{}, seen: map[tableName]bool{}, ledger: ledger{}, window: ampleWindow, shared: shared, writers: writers}
	for _, f := range functions {
		if f.Deterministic != nil && *f.Deterministic == 0 {
			a.volatile[f.Name] = true
		}
	}
	here := catalog{client: c}
	a.defaults, err = here.tableDefaults(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.checkViews(ctx, here, t); err != nil {
		return nil, err
	}
	switch t.Engine {
	case "Distributed":
		return a, a.checkDistributed(ctx, c, t, m)
	case "Null": // the targets of its views keep the rows, and drop a repeat
		a.stores.local = a.localViews
		if !a.stores.feedsViews {
			a.warnings = append(a.warnings, fmt.Sprintf("table %s has the engine Null and no materialized view, so it keeps no rows", t.id))
		}
		return a, nil
	}
	a.checkPartitionKey(t, m)
	a.noteStore([]*table{t}, t.id.String(), "")
	return a, a.checkTable(ctx, here, t, "table "+t.id.String())
}

var tableSettings = []string{plainWindow, replicatedWindow, replicatedSeconds, "async_insert", "fsync_after_insert", "fsync_part_directory"}

// tableDefaults returns the settings that bear on deduplication, each as the server
// with the least safe value has it.
func (c catalog) tableDefaults(ctx context.Context) (map[string]string, error) {
	defaults, err := c.namedValues(ctx, c.query(
		"name, toString(if(name = 'async_insert', max(toUInt64OrZero(value)), min(toUInt64OrZero(value)))) AS setting", "merge_tree_settings",
		"WHERE name IN "+listOf(tableSettings...)+" GROUP BY name"))
	if !isDenied(err) {
		return defaults, err
	} else if c.cluster != "" || c.version.before(tableDefaultsVersion) {
		return nil, nil
	}
	// The function needs no grant.
	var rows []string
	for _, name := range tableSettings {
		rows = append(rows, fmt.Sprintf("SELECT '%s' AS name, toString(getMergeTreeSetting('%[1]s')) AS setting", name))
	}
	defaults, err = c.namedValues(ctx, strings.Join(rows, " UNION ALL "))
	if isDenied(err) {
		return nil, nil
	}
	return defaults, err
}

// namedValues runs a query whose columns are name and setting.
func (c *client) namedValues(ctx context.Context, sql string) (map[string]string, error) {
	rows, err := selectRows[struct{ Name, Setting string }](ctx, c, sql)
	values := map[string]string{}
	for _, row := range rows {
		values[row.Name] = row.Setting
	}
	return values, err
}

func listOf(names ...string) string { return "('" + strings.Join(names, "', '") + "')" }

func (t *table) replicated() bool { return strings.HasPrefix(t.Engine, "Replicated") || t.shared() }

// shared reports whether all servers read one copy of the table, as in ClickHouse Cloud.
func (t *table) shared() bool { return strings.HasPrefix(t.Engine, "Shared") }

// checkTable checks a table that stores rows, and notes where it keeps their tokens.
func (a *audit) checkTable(ctx context.Context, c catalog, t *table, subject string) error {
	a.checkEngine(t, subject)
	if c.cluster != "" || !t.replicated() {
		return nil
	}
	path, err := c.keeperPath(ctx, t)
	if isDenied(err) && a.shared == "" {
		return nil
	}
	a.ledger[t.id] = path
	return err
}

// setting returns a table's number or flag, or else the server's default for it.
func (a *audit) setting(t *table, name string) int {
	value := a.defaults[name]
	tokens, inSettings := tokensOf(t.EngineFull), false
	for i, token := range tokens {
		inSettings = inSettings || token.text == "SETTINGS" && token.depth == 0
		if inSettings && token.text == name && i+2 < len(tokens) {
			value = strings.Trim(tokens[i+2].text, "'")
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
		a.refuse("%s has the engine %s, which keeps a block that is sent twice; use a table of the MergeTree family", subject, t.Engine)
		return
	}
	a.stores.failsOver = a.stores.failsOver || a.shared != "" && t.replicated() && !t.shared()
	if a.shared != "" && !t.replicated() {
		a.unshared = true
		a.refuse("%s, and %s has the engine %s, whose servers each remember only their own inserts; use Replicated%[3]s", a.shared, subject, t.Engine)
		return
	}
	needs := func(setting string, value int, problem string) {
		if a.defaults == nil && !strings.Contains(t.EngineFull, " "+setting+" = ") {
			problem = "leaves " + setting + " to the server, whose value the user may not see (GRANT SELECT ON system.merge_tree_settings shows it)"
		}
		a.add(flaw{subject + " " + problem, t.alter(fmt.Sprintf("MODIFY SETTING %s = %d", setting, value))})
	}
	windowSetting := plainWindow
	if t.replicated() {
		windowSetting = replicatedWindow
		seconds := a.setting(t, replicatedSeconds)
		if seconds < leastSeconds {
			needs(replicatedSeconds, ampleSeconds, fmt.Sprintf("remembers an insert for only %d seconds", seconds))
		}
		memory := time.Duration(seconds) * time.Second
		a.memory = min(cmp.Or(a.memory, memory), memory)
	}
	window, ample := a.setting(t, windowSetting), max(ampleWindow, windowForEach*a.writers)
	switch {
	case window == 0:
		needs(windowSetting, ample, "has no deduplication window")
	case window < leastWindow:
		needs(windowSetting, ample, fmt.Sprintf("remembers only %d inserts", window))
	case window < windowForEach*a.writers:
		needs(windowSetting, ample, fmt.Sprintf("remembers only %d inserts, and a cluster needs %d for each worker, of which it has %d", window, windowForEach, a.writers))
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
		if c.InPartitionKey != 0 {
			a.checkPlacement(t, c, m, "partitioned")
		}
	}
}

// checkPlacement checks a column that decides where a row goes.
func (a *audit) checkPlacement(t *table, c tableColumn, m *mapping, how string) {
	if len(m.targets) == 0 {
		return // FIX TARGET has no result, which might supply the column.
	}
	if source := a.volatileSource(t, c, func(target) bool { return true }, m); source != "" {
		a.refuse("table %s is %s by the default of column %q, which may differ on a retry; select a value for that column", t.id, how, source)
	} else if source := a.volatileSource(t, c, func(to target) bool { return to.from.NotNull || to.nullable }, m); source != "" {
		a.warnings = append(a.warnings, fmt.Sprintf(
			"table %s is %s by column %q, whose default may differ on a retry: a row with NULL there can be stored twice", t.id, how, source))
	}
}

// usualVolatile serves where the server does not say what is deterministic.
var usualVolatile = regexp.MustCompile(`(?i)^(now|today|yesterday|current_|curdate|utc_?timestamp|rand|generate|dictGet)`)

// inputs returns the columns of t that an expression reads, and a non-deterministic
// function that it calls, if any.
func (a *audit) inputs(t *table, expression string) (columns []tableColumn, volatile string) {
	tokens := tokensOf(expression)
	for i, token := range tokens {
		name := token.name()
		if i+1 < len(tokens) && tokens[i+1].text == "(" {
			if a.volatile[name] || usualVolatile.MatchString(name) {
				volatile = name
			}
			continue
		}
		for _, c := range t.columns {
			if c.Name == name {
				columns = append(columns, c)
			}
		}
	}
	return columns, volatile
}

// volatileSource returns the column whose non-deterministic default decides c's
// value, if any. covers says whether a column that is sent escapes its default.
func (a *audit) volatileSource(t *table, c tableColumn, covers func(target) bool, m *mapping) string {
	if slices.ContainsFunc(m.targets, func(to target) bool { return to.name == c.Name && covers(to) }) {
		return ""
	}
	columns, volatile := a.inputs(t, c.Default)
	if volatile != "" {
		return c.Name
	}
	// The columns of several servers together may be defined in a circle.
	rest := &table{columns: slices.DeleteFunc(slices.Clone(t.columns), func(other tableColumn) bool { return other.Name == c.Name })}
	for _, other := range columns {
		if source := a.volatileSource(rest, other, covers, m); source != "" {
			return source
		}
	}
	return ""
}

// checkViews follows the materialized views of t to their targets, and theirs. A
// block that t drops as a repeat still reaches them.
func (a *audit) checkViews(ctx context.Context, c catalog, t *table) error {
	for i, name := range t.ViewNames {
		id := tableName{t.ViewDatabases[i], name}
		if a.seen[id] {
			continue
		}
		a.seen[id] = true
		views, err := c.tables(ctx, id)
		if err != nil {
			return err
		}
		for _, view := range views {
			if view.Engine != "MaterializedView" {
				continue
			}
			if err := a.checkView(ctx, c, view); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *audit) checkView(ctx context.Context, c catalog, view *table) error {
	targets, err := c.tables(ctx, view.viewTarget())
	if err != nil {
		return fmt.Errorf("materialized view %s: %w", view.id, err)
	}
	a.stores.feedsViews = true
	for _, to := range targets {
		if to.Engine != "Null" {
			a.localViews = a.localViews || !to.replicated()
			if err := a.checkTable(ctx, c, to, fmt.Sprintf("table %s, which materialized view %s fills,", to.id, view.id)); err != nil {
				return err
			}
		}
		if err := a.checkViews(ctx, c, to); err != nil {
			return err
		}
	}
	return a.checkViews(ctx, c, view)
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
	if strings.HasPrefix(name, "`") || strings.HasPrefix(name, `"`) {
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
		hint = "--fix-target runs this for you, as does FIX TARGET with the name that follows INTO"
	}
	return fmt.Errorf("a retry could store rows twice: %s\nhint: %s", strings.Join(lines, "\n"), hint)
}
