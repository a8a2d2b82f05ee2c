package planner

import (
	"fmt"
	"strings"
	"time"

	"braid/parser"
)

func (e explainer) source(index int) branch {
	s := e.plan.Sources[index]
	title := "stream " + parser.QuoteName(s.Name)
	if s.Table != nil {
		title = "table " + parser.QuoteName(s.Name)
	}
	if e.shown[index] {
		return branch{title: title + ": as above, read once"}
	}
	e.shown[index] = true

	var b branch
	switch {
	case s.Kafka != nil:
		b.title = title + ": " + describeTopic(s.Kafka)
	case s.File != nil:
		b.title = title + ": file " + s.File.Path
	default:
		b.title = "the dead letters of every pipeline"
	}
	if format := describeFormat(s.Format); format != jsonFormat {
		b.addIfSet("format", format)
	}
	if s.File != nil && s.File.Refresh > 0 {
		b.addf("refresh: every %s", parser.FormatSpan(s.File.Refresh))
	}
	b.describeColumns(s)
	if s.Table != nil {
		b.addf("primary key: %s", nameList(mapSlice(s.Table.Key, func(i int) string { return s.Fields[i].Name })))
		if s.Table.DeleteWhen != nil {
			b.addf("delete when: %s", s.Table.DeleteWhen)
		}
	}
	if s.Time.Kind != Untimed {
		b.addf("time: %s", describeTime(s))
	}
	if s.FailOnError {
		b.addf("on error: fail")
	}
	b.lines = append(b.lines, e.notes(Part{Kind: SourcePart, Index: index})...)
	return b
}

func describeTopic(k *KafkaSource) string {
	start := string(k.Start)
	if k.Start == AtTime {
		start = k.StartTime.Format(time.RFC3339Nano)
	}
	text := fmt.Sprintf("topic %s on %s, from %s", k.Topic, parser.QuoteName(k.Connection), start)
	if !k.EndTime.IsZero() {
		text += " until " + k.EndTime.Format(time.RFC3339Nano)
	}
	return text
}

func describeFormat(f Format) string {
	parts := []string{f.Name}
	if f.Debezium {
		parts = append(parts, "Debezium envelope")
	}
	if f.SkipTruncates {
		parts = append(parts, "truncates skipped")
	}
	if f.Proto != nil {
		parts = append(parts, "proto "+quoteString(f.Proto.Path))
	}
	for _, option := range [][2]string{
		{"message", f.Message}, {"delimiter", f.Delimiter}, {"decimal_mark", f.DecimalMark}, {"header", f.Header}, {"encoding", f.Encoding},
	} {
		if name, value := option[0], option[1]; value != "" {
			parts = append(parts, name+" "+quoteString(value))
		}
	}
	return strings.Join(parts, ", ")
}

func (b *branch) describeColumns(s Source) {
	b.addf("reads: %s", describeFields(s.decoded()))
	var metadata []string
	for _, d := range s.Derived {
		if d.Metadata != "" {
			metadata = append(metadata, string(d.Metadata))
		}
	}
	b.addIfSet("metadata", strings.Join(metadata, ", "))
	for _, d := range s.Derived {
		if d.Value != nil {
			b.addf("compute: %s AS %s", d.Value, parser.QuoteName(s.Fields[d.Field].Name))
		}
	}
}

func describeTime(s Source) string {
	t := s.Time
	if t.Kind == ProcessingTime {
		return "when read"
	}
	parts := []string{"the record's timestamp", "in order", "never idle"}
	if t.Kind == ColumnTime {
		parts[0] = parser.QuoteName(s.Fields[t.Column].Name)
	}
	if t.Disorder > 0 {
		parts[1] = parser.FormatSpan(t.Disorder) + " of disorder"
	}
	if t.IdleTimeout > 0 {
		parts[2] = "idle after " + parser.FormatSpan(t.IdleTimeout)
	}
	if t.SetLateAside {
		parts = append(parts, "late rows set aside")
	}
	return strings.Join(parts, ", ")
}
