package project

import (
	"bytes"
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"braid/column"
	"braid/internal/lists"
	"braid/parser"
)

//go:embed page.html
var pageText string

// pageMark tells a page that may be replaced from one that a person wrote.
const pageMark = `<meta name="generator" content="braid docs">`

type section struct {
	Kind                    parser.Kind
	Name, Anchor, File, SQL string
	Comment                 string
	Reads, Feeds            []link
	// Writers are the pipelines that write a source's topic, and Readers the sources that read a pipeline's.
	Writers, Readers []link
	Tables           []columnTable
	Tests            []string
}

// link has no Anchor for what is not on the page.
type link struct{ Name, Anchor string }

// columnTable has a Caption where a pipeline has several outputs.
type columnTable struct {
	Caption string
	Rows    []columnRow
	// IsResult is set for a view's or a pipeline's columns, which have origins.
	IsResult bool
}

type columnRow struct {
	Name, Type, Comment string
	columnOrigin
}

// WritePage writes one HTML file that needs nothing else. It has no connection, and shows
// SQL with no variable filled in.
func (p *Project) WritePage(path string, tests []*Test) error {
	if old, err := os.ReadFile(path); err == nil && !bytes.Contains(old, []byte(pageMark)) {
		return fmt.Errorf("%s was not written by braid docs; remove it, or name another folder with --out", path)
	}
	objects := slices.DeleteFunc(p.Selected(), func(o *Object) bool { return o.Kind() == parser.ConnectionKind })
	var sections []section
	for _, o := range objects {
		sections = append(sections, p.sectionOf(o, objects, tests))
	}
	page, err := template.New("page").Parse(pageText)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := page.Execute(&text, map[string]any{"Project": p, "Lineage": p.lineageOf(objects), "Sections": sections}); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

func (p *Project) sectionOf(o *Object, onPage []*Object, tests []*Test) section {
	head := o.Head()
	s := section{Kind: o.Kind(), Name: o.Name, Anchor: anchorOf(o), SQL: head.Written()}
	s.File, _ = filepath.Rel(p.Dir, head.File.Name) // it was found under p.Dir
	s.Comment, _ = head.Comments()
	linkTo := func(other *Object) link {
		if !slices.Contains(onPage, other) {
			return link{Name: other.Name}
		}
		return link{other.Name, anchorOf(other)}
	}
	for _, other := range p.Objects {
		if slices.Contains(o.Needs, other) && other.Kind() != parser.ConnectionKind {
			s.Reads = append(s.Reads, linkTo(other))
		} else if slices.Contains(other.Needs, o) {
			s.Feeds = append(s.Feeds, linkTo(other))
		}
		if p.writesFor(other, o) {
			s.Writers = append(s.Writers, linkTo(other))
		} else if p.writesFor(o, other) {
			s.Readers = append(s.Readers, linkTo(other))
		}
	}
	if _, isSource := o.Definition.(*parser.CreateSource); isSource {
		_, name := p.originOf(o)
		s.Reads = append(s.Reads, link{Name: name})
	}
	for _, target := range targetsOf(o) {
		_, name := describeTarget(target)
		s.Feeds = append(s.Feeds, link{Name: name})
	}
	s.Tables = p.columnTables(o, linkTo)
	for _, t := range tests {
		if t.Subject == o {
			s.Tests = append(s.Tests, t.Name)
		}
	}
	return s
}

func (p *Project) columnTables(o *Object, linkTo func(*Object) link) (tables []columnTable) {
	add := func(caption string, fields []column.Field, origins []columnOrigin, comment func(name string) string) {
		table := columnTable{Caption: caption, IsResult: origins != nil}
		for i, f := range fields {
			table.Rows = append(table.Rows, columnRow{Name: f.Name, Type: f.Type.String(), Comment: comment(f.Name)})
			if origins != nil {
				table.Rows[i].columnOrigin = origins[i]
			}
		}
		tables = append(tables, table)
	}
	pipeline, isPipeline := o.Definition.(*parser.CreatePipeline)
	if !isPipeline {
		add("", o.Columns, p.viewOrigins(o, linkTo), o.columnComment)
		return tables
	}
	for i, output := range pipeline.Outputs {
		caption := ""
		if len(pipeline.Outputs) > 1 {
			caption = "INTO " + targetName(output)
		}
		shown := o.Plan.Shown()
		add(caption, shown.Outputs[i].Columns(), p.originsOf(shown, i, linkTo), func(name string) string { return o.resultComment(output.Query, name) })
	}
	return tables
}

// targetName spells a target as INTO has it, but with no quotes.
func targetName(output parser.Output) string {
	return strings.Join(lists.Map(output.Target, func(part parser.Name) string { return part.Text }), ".")
}

// columnComment finds what is said of a source's or a view's column that has a line to itself.
func (o *Object) columnComment(name string) string {
	if view, ok := o.Definition.(*parser.CreateView); ok {
		return o.resultComment(view.Query, name)
	}
	places := map[string]parser.Pos{}
	for _, c := range o.Definition.(*parser.CreateSource).Columns {
		places[fold(c.Name.Text)] = c.Name.Pos
	}
	return commentAt(places, fold(name), o.Head().Pos)
}

// resultComment does the same for one of o's queries, or in a union for its first branch. A
// column that the query only passes on has what is said of it upstream.
func (o *Object) resultComment(query *parser.Query, name string) string {
	first := query.Selects[0]
	// places has where each column is given, by folded name.
	places, passedOn := map[string]parser.Pos{}, name
	for _, item := range first.Items {
		own, from := item.Text, ""
		if ref, ok := item.Expr.(*parser.ColumnRef); ok {
			own, from = ref.Column.Text, ref.Column.Text
		}
		if item.Alias != nil {
			own = item.Alias.Text
		}
		places[fold(own)] = item.Pos
		if fold(own) == fold(name) {
			passedOn = from
		}
	}
	if comment := commentAt(places, fold(name), o.Head().Pos); comment != "" {
		return comment
	}
	var givers []*Object
	for _, in := range first.Inputs() {
		if in.Query != nil || in.CTE() != nil {
			return ""
		}
		for _, needed := range o.Needs {
			if fold(needed.Name) == fold(in.Name.Text) && needed.has(passedOn) && !slices.Contains(givers, needed) {
				givers = append(givers, needed)
			}
		}
	}
	// With several inputs that have the column, which one gives it is not known here.
	if len(givers) != 1 {
		return ""
	}
	return givers[0].columnComment(passedOn)
}

func (o *Object) has(column string) bool {
	for _, f := range o.Columns {
		if fold(f.Name) == fold(column) {
			return true
		}
	}
	return false
}

func commentAt(places map[string]parser.Pos, name string, statement parser.Pos) string {
	at, found := places[name]
	lineOf := func(at parser.Pos) int {
		line, _ := at.LineColumn()
		return line
	}
	if !found || lineOf(at) == lineOf(statement) {
		return ""
	}
	for other, place := range places {
		if other != name && lineOf(place) == lineOf(at) {
			return ""
		}
	}
	above, beside := at.Comments()
	if above != "" && beside != "" {
		above += "\n"
	}
	return above + beside
}
