package parser

import "strings"

func (p *parser) statement() Statement {
	switch {
	case p.at("CREATE"):
		definition := p.create()
		definition.Head().end = p.tokens[p.index-1].end
		return definition
	case p.atInsert():
		return p.insert()
	case p.at("EXPLAIN"):
		return p.explain()
	case p.atQuery():
		query := p.query()
		if p.at("INTO") {
			fail(p.peek().Errorf("only a pipeline has INTO").Hintf("put CREATE PIPELINE name AS before the SELECT"))
		}
		return query
	}
	if command := p.command(); command != nil {
		return command
	}
	p.refuse(refusedStatements)
	panic(p.suggest(p.expected("a statement"), "CREATE SELECT INSERT EXPLAIN SHOW DESCRIBE PRINT VALIDATE PAUSE RESUME RESET RETRY PURGE DROP REJECT RESEND FORGET REPAIR REBUILD CANCEL FIX",
		"most statements start with CREATE, SELECT, EXPLAIN or SHOW"))
}

func (p *parser) endOfStatement() {
	if p.peek().kind == endToken || p.at(";") {
		return
	}
	err := p.expected("the end of the statement")
	if p.at("CREATE") || p.at("SELECT") || p.at("EXPLAIN") || p.at("INSERT") || p.at("INTO") && p.tokens[p.index-1].key == "INSERT" {
		fail(err.Hintf(`put ";" between statements`))
	}
	fail(p.suggest(err, "WHERE LIMIT WITH JOIN", "check the spelling and the order of the clauses"))
}

func (p *parser) explain() Statement {
	explain := &Explain{Pos: p.next().Pos, Analyze: p.accept("ANALYZE")}
	start := p.peek()
	if p.atJob() || p.at("FIX") {
		if explain.Analyze {
			fail(start.Errorf("EXPLAIN ANALYZE would run the %s", start.key).Hintf("remove ANALYZE to see what it would do"))
		}
		command := p.command()
		command.Explain = true
		return command
	}
	if p.atQuery() || p.at("CREATE") || p.at("INSERT") {
		explain.Statement = p.statement()
	}
	switch explain.Statement.(type) {
	case *Query, *CreatePipeline:
		return explain
	}
	panic(start.Errorf("EXPLAIN takes a SELECT, an INSERT, a CREATE PIPELINE, a REPAIR, a REBUILD or a FIX").Hintf("write EXPLAIN SELECT * FROM name"))
}

func (p *parser) create() Definition {
	head := Create{Pos: p.next().Pos}
	if p.accept("OR") {
		p.expect("REPLACE")
		head.OrReplace = true
	}
	if p.at("TEMPORARY") || p.at("SOURCE") { // Flink's and ksqlDB's, which change nothing here
		p.next()
	}
	switch {
	case p.accept("CONNECTION"):
		return p.connection(p.named(head))
	case p.accept("STREAM"):
		return p.source(p.named(head), false)
	case p.accept("TABLE"):
		return p.source(p.named(head), true)
	case p.accept("VIEW"):
		return p.view(p.named(head))
	case p.accept("PIPELINE"):
		return p.pipeline(p.named(head))
	case p.at("MATERIALIZED"):
		fail(p.peek().Errorf("CREATE MATERIALIZED VIEW is not supported").Hintf("to keep a query's rows, write %s", pipelineForm))
	}
	panic(p.suggest(p.expected("CONNECTION, STREAM, TABLE, VIEW or PIPELINE"), kindWords,
		"a topic of events is a STREAM, and a topic of rows to look up is a TABLE"))
}

// named reads [IF NOT EXISTS] name, after the word for its kind.
func (p *parser) named(head Create) Create {
	kind := Kind(strings.ToLower(p.tokens[p.index-1].key))
	if p.at("IF", "NOT") || p.at("IF", "EXISTS") {
		if head.OrReplace {
			fail(p.peek().Errorf("OR REPLACE and IF NOT EXISTS contradict each other").Hintf("keep one of them"))
		}
		p.expect("IF", "NOT", "EXISTS")
		head.IfNotExists = true
	}
	head.Name = p.name("a name")
	p.defining = Object{kind, head.Name.Text}
	p.refuseLongerName()
	return head
}

// refuseLongerName catches a topic's name, such as app-logs or app.logs, written without quotes.
func (p *parser) refuseLongerName() {
	if p.at("-") || p.at(".") {
		fail(p.peek().Errorf("a name with %s in it needs double quotes", p.peek().describe()).Hintf(`write it as in "app%slogs"`, p.peek().key))
	}
}

func (p *parser) connection(head Create) *CreateConnection {
	if !p.accept("TO") {
		fail(p.expected("TO").Hintf("write CREATE CONNECTION name TO KAFKA, TO CLICKHOUSE or TO POSTGRES, then WITH (options)"))
	}
	system := p.name("KAFKA, CLICKHOUSE or POSTGRES")
	head.Options = p.options()
	return &CreateConnection{Create: head, System: system}
}

func (p *parser) view(head Create) *CreateView {
	if !p.accept("AS") {
		fail(p.expected("AS").Hintf("write CREATE VIEW name AS SELECT ..., and name the columns in the SELECT"))
	}
	view := &CreateView{Create: head, Query: p.query()}
	if p.at("INTO") || p.at("WITH") {
		fail(p.peek().Errorf("a view takes no %s", p.peek().key).Hintf("to write its rows somewhere, use %s", pipelineForm))
	}
	return view
}

func (p *parser) pipeline(head Create) *CreatePipeline {
	if p.at("INTO") || p.at("WITH", "(") {
		fail(p.peek().Errorf("%s comes after the query", p.peek().key).Hintf("write %s WITH (options)", pipelineForm))
	}
	p.accept("AS")
	pipeline := &CreatePipeline{Create: head, With: p.with()}
	for more := true; more; more = p.accept(",") {
		if len(pipeline.Outputs) > 0 && !p.atQuery() {
			fail(p.expected("SELECT").Hintf("each target has a query of its own: SELECT ... INTO first, SELECT ... INTO second"))
		}
		output := p.output()
		pipeline.Outputs = append(pipeline.Outputs, output)
		pipeline.Options = append(pipeline.Options, output.Options...)
	}
	switch {
	case p.at("SELECT"):
		fail(p.expected("the end of the statement").Hintf(`put ";" between statements, or "," between the outputs of one pipeline`))
	case p.at("UNION"):
		fail(p.peek().Errorf("UNION ALL comes before INTO").Hintf("write SELECT ... UNION ALL SELECT ... INTO target"))
	}
	return pipeline
}

func (p *parser) output() Output {
	output := Output{Query: p.query()}
	if !p.accept("INTO") {
		fail(p.suggest(p.expected("INTO"), "INTO WHERE JOIN", "a pipeline ends with its target, as in INTO clickhouse.events or INTO stdout"))
	}
	output.Target, output.Query.Selects[0].Names = p.target()
	output.Options = p.options()
	return output
}

func (p *parser) options() (options []Option) {
	if !p.accept("WITH") {
		return nil
	}
	seen := map[string]bool{}
	p.list(func() {
		option := p.option()
		key := strings.ToLower(option.Name.Text)
		if seen[key] {
			fail(option.Name.Errorf("option %s is given twice", QuoteName(option.Name.Text)).Hintf("keep one of them"))
		}
		seen[key] = true
		options = append(options, option)
	})
	return options
}

const optionHint = "an option is written name = 'value', with commas between options"

func (p *parser) option() Option {
	if t := p.peek(); !t.isWordOrQuoted() && t.kind != stringToken {
		fail(p.notAName("an option's name"))
	}
	option := Option{Name: p.next().name()}
	// Kafka's own settings have dots.
	for p.accept(".") {
		option.Name.Text += "." + p.nameAfterDot("an option's name").Text
	}
	// No error from here on says what it found, as that may be part of a secret.
	if !p.accept("=") {
		fail(p.peek().Errorf(`expected "=" after the option's name`).Hintf(optionHint))
	}
	option.ValuePos = p.peek().Pos
	option.Secret = p.accept("SECRET")
	switch value := p.next(); {
	case value.kind == stringToken:
		option.Value = value.text
	case option.Secret:
		fail(value.Errorf("expected the secret's name in single quotes").Hintf("write SECRET 'name'"))
	case value.kind == wordToken:
		option.Value = value.text
	case value.key == "-" && p.peek().kind == numberToken:
		option.Value = "-" + p.next().text
	case value.kind == numberToken:
		option.Value = value.text
		if p.peek().kind == wordToken && p.ahead(1).key != "=" {
			option.Value += " " + p.next().text
		}
	default:
		fail(value.Errorf("expected the option's value, in single quotes").Hintf(optionHint))
	}
	option.end = p.tokens[p.index-1].end
	if !p.at(",") && !p.at(")") {
		fail(p.peek().Errorf(`expected "," or ")" after the option's value`).Hintf(optionHint))
	}
	return option
}
