package parser

import "strings"

// Kind is a sort of object that CREATE makes.
type Kind string

// The kinds.
const (
	ConnectionKind Kind = "connection"
	StreamKind     Kind = "stream"
	TableKind      Kind = "table"
	ViewKind       Kind = "view"
	PipelineKind   Kind = "pipeline"
)

const kindWords = "CONNECTION STREAM TABLE VIEW PIPELINE"

// Verb says what a Command does.
type Verb string

// The verbs. Those that start with SHOW and have no name list something.
const (
	ShowConnections Verb = "SHOW CONNECTIONS"
	ShowStreams     Verb = "SHOW STREAMS"
	ShowTables      Verb = "SHOW TABLES"
	ShowViews       Verb = "SHOW VIEWS"
	ShowSources     Verb = "SHOW SOURCES"
	ShowPipelines   Verb = "SHOW PIPELINES"
	ShowWorkers     Verb = "SHOW WORKERS"
	ShowFunctions   Verb = "SHOW FUNCTIONS"
	ShowTopics      Verb = "SHOW TOPICS"
	ShowCreate      Verb = "SHOW CREATE"
	ShowDeadLetters Verb = "SHOW DEAD LETTERS"
	ShowSlots       Verb = "SHOW REPLICATION SLOTS"
	ShowGaps        Verb = "SHOW GAPS"
	ShowFields      Verb = "SHOW FIELDS"
	Describe        Verb = "DESCRIBE"
	Print           Verb = "PRINT"
	Validate        Verb = "VALIDATE"
	Pause           Verb = "PAUSE"
	Resume          Verb = "RESUME"
	Reset           Verb = "RESET"
	Drop            Verb = "DROP"
	Retry           Verb = "RETRY"
	Purge           Verb = "PURGE"
	PurgeGaps       Verb = "PURGE GAPS"
	RejectBlock     Verb = "REJECT BLOCK"
	ResendBlock     Verb = "RESEND BLOCK"
	ForgetTable     Verb = "FORGET TABLE"
	Repair          Verb = "REPAIR"
	Rebuild         Verb = "REBUILD"
	CancelRepair    Verb = "CANCEL REPAIR"
	CancelRebuild   Verb = "CANCEL REBUILD"
	FixTarget       Verb = "FIX TARGET"
)

// Command is a statement that looks at, or acts on, what an engine has stored.
type Command struct {
	Pos
	Verb Verb
	// Kind is empty where the statement leaves it open.
	Kind Kind
	// Name is the object, the connection of SHOW TOPICS, or the dotted name after PRINT or SHOW FIELDS FROM.
	Name     Name
	IfExists bool
	// KeepRows lets a RESET write rows again, and Force lets it or a DROP give up the outbox. For a
	// REPAIR, they say whether rows that may be another writer's stay or are replaced.
	KeepRows, Force bool
	// ID is that of the block or table, as a pipeline that stopped has given it.
	ID    string
	Limit *Limit
	// ByReason has SHOW DEAD LETTERS count them by reason.
	ByReason bool
	// Range is that of a REPAIR. It is nil for one of the pipeline's gaps.
	Range *TimeRange
	// Target has the parts of the name after FIX TARGET.
	Target []Name
	// Explain has a REPAIR, a REBUILD or a FIX only say what it would do.
	Explain bool
}

// command returns nil where the next statement is none.
func (p *parser) command() *Command {
	c := &Command{Pos: p.peek().Pos}
	switch {
	case p.accept("SHOW"):
		p.show(c)
	case p.accept("DESCRIBE"), p.accept("DESC"):
		c.Verb = Describe
		p.object(c)
	case p.accept("PRINT"):
		c.Verb, c.Name = Print, p.topic("PRINT logs LIMIT 10")
		if p.at("LIMIT") {
			c.Limit = p.limit()
		}
	case p.accept("VALIDATE"):
		p.expect("CONNECTION")
		c.Verb, c.Kind, c.Name = Validate, ConnectionKind, p.name("a connection's name")
	case p.at("PAUSE"), p.at("RESUME"), p.at("RESET"):
		c.Verb = Verb(p.next().key)
		if !p.accept("PIPELINE") {
			fail(p.expected("PIPELINE").Hintf("write %s PIPELINE name", c.Verb))
		}
		c.Kind, c.Name = PipelineKind, p.name("a pipeline's name")
	case p.atJob():
		p.job(c)
	case p.accept("FIX"):
		p.expect("TARGET")
		c.Verb, c.Target = FixTarget, p.dottedName(p.name("a target such as clickhouse.events"), "a table's name")
	case p.accept("CANCEL"):
		p.cancel(c)
	case p.accept("PURGE", "GAPS"):
		p.expect("FOR")
		c.Verb, c.Kind, c.Name = PurgeGaps, PipelineKind, p.name("a pipeline's name")
	case p.at("RETRY"), p.at("PURGE"):
		c.Verb = Verb(p.next().key)
		if !p.accept("DEAD", "LETTERS", "FOR") {
			fail(p.expected("DEAD LETTERS FOR").Hintf("write %s DEAD LETTERS FOR name", c.Verb))
		}
		c.Kind, c.Name = PipelineKind, p.name("a pipeline's name")
	case p.accept("REJECT"):
		p.wayOn(c, RejectBlock)
	case p.accept("RESEND"):
		p.wayOn(c, ResendBlock)
	case p.accept("FORGET"):
		p.wayOn(c, ForgetTable)
	case p.accept("DROP"):
		if !p.atKind() {
			fail(p.suggest(p.expected("CONNECTION, STREAM, TABLE, VIEW or PIPELINE"), kindWords, "write DROP PIPELINE name"))
		}
		c.Verb, c.Kind = Drop, Kind(strings.ToLower(p.next().key))
		c.IfExists = p.accept("IF", "EXISTS")
		c.Name = p.name("a name")
	default:
		return nil
	}
	p.refuseLongerName()
	if c.Verb == Reset || c.Verb == Repair || c.Verb == Drop && c.Kind == PipelineKind {
		p.insistence(c)
	}
	return c
}

// insistence reads KEEP ROWS and FORCE, in either order.
func (p *parser) insistence(c *Command) {
	c.Force = p.accept("FORCE")
	if c.Verb == Drop && p.at("KEEP") {
		fail(p.peek().Errorf("KEEP ROWS is for RESET").Hintf("remove it: DROP leaves the target's rows as they are"))
	}
	c.KeepRows = p.accept("KEEP")
	if c.KeepRows {
		p.expect("ROWS")
	}
	c.Force = c.Force || p.accept("FORCE")
}

// wayOn reads what follows the first word of verb 'id' FOR pipeline.
func (p *parser) wayOn(c *Command, verb Verb) {
	need := func(found bool, what string) {
		if !found {
			fail(p.expected(what).Hintf("write %s 'id' FOR name, as the pipeline said when it stopped", verb))
		}
	}
	_, noun, _ := strings.Cut(string(verb), " ")
	need(p.accept(noun), noun)
	need(p.peek().kind == stringToken && p.peek().text != "", "an id in single quotes")
	c.Verb, c.ID = verb, p.next().text
	need(p.accept("FOR"), "FOR")
	c.Kind, c.Name = PipelineKind, p.name("a pipeline's name")
}

func (p *parser) show(c *Command) {
	const lists = "CONNECTIONS STREAMS TABLES VIEWS SOURCES PIPELINES WORKERS FUNCTIONS TOPICS"
	switch {
	case p.accept("CREATE"):
		c.Verb = ShowCreate
		p.object(c)
	case p.accept("DEAD"):
		p.expect("LETTERS", "FOR")
		c.Verb, c.Kind, c.Name = ShowDeadLetters, PipelineKind, p.name("a pipeline's name")
		if p.accept("GROUP") {
			p.expect("BY", "REASON")
			c.ByReason = true
		}
		if p.at("LIMIT") {
			c.Limit = p.limit()
		}
	case p.accept("GAPS"):
		p.expect("FOR")
		c.Verb, c.Kind, c.Name = ShowGaps, PipelineKind, p.name("a pipeline's name")
	case p.accept("FIELDS"):
		p.expect("FROM")
		c.Verb, c.Name = ShowFields, p.topic("SHOW FIELDS FROM logs")
	case p.accept("REPLICATION"):
		p.expect("SLOTS")
		c.Verb = ShowSlots
	case wordSet(lists)[p.peek().key]:
		c.Verb = Verb("SHOW " + p.next().key)
		if (c.Verb == ShowTopics || c.Verb == ShowTables) && p.accept("FROM") {
			c.Name = p.name("a connection's name")
		}
	default:
		fail(p.suggest(p.expected("something to show"), lists+" CREATE GAPS FIELDS",
			"SHOW takes "+strings.ReplaceAll(lists, " ", ", ")+", REPLICATION SLOTS, CREATE name, FIELDS FROM topic, GAPS FOR name or DEAD LETTERS FOR name"))
	}
}

func (p *parser) atKind() bool { return wordSet(kindWords)[p.peek().key] }

// object reads [kind] name. A kind's word with nothing after it is the name.
func (p *parser) object(c *Command) {
	if p.atKind() && p.ahead(1).isWordOrQuoted() {
		c.Kind = Kind(strings.ToLower(p.next().key))
	}
	if c.Verb == Describe && c.Kind == "" && p.peek().isName() {
		c.Name = p.inputName() // which may be a topic's
		return
	}
	c.Name = p.name("a name")
}

// topic reads a name in any quotes, or a bare one, which may have dots and dashes.
func (p *parser) topic(example string) Name {
	first := p.peek()
	if first.kind == endToken || p.at(";") || p.at("LIMIT") && p.ahead(1).kind == numberToken {
		fail(p.expected("a topic").Hintf("write %s", example))
	}
	name := Name{Pos: first.Pos}
	for end := first.Offset; p.peek().Offset == end && p.peek().kind != endToken && !p.at(";"); {
		t := p.next()
		end = t.end
		if t.kind == quotedToken || t.kind == stringToken {
			name.Text += t.text
		} else {
			name.Text += p.file.Text[t.Offset:t.end]
		}
	}
	return name
}
