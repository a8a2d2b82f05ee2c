package planner

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"braid/parser"
)

const (
	jsonFormat     = "json"
	csvFormat      = "csv"
	avroFormat     = "avro"
	protobufFormat = "protobuf"
)

var sourceOptions = optionNames{
	owner: "a stream or table",
	known: []string{
		"connector", "path", "refresh", "connection", "topic", "start", "end",
		"format", "envelope", "on_truncate", "proto", "message", "delimiter", "decimal_mark", "header", "encoding",
		"late", "idle_timeout", "time", "on_error", "ttl",
	},
	synonyms: map[string]string{"separator": "delimiter"},
}

var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func isTopicName(name string) bool {
	return topicPattern.MatchString(name) && name != "." && name != ".."
}

// readOrigin reads the options that say where the records are, and how to read them.
func (d *sourceDef) readOrigin(s *parser.CreateSource, options *optionList) {
	if options.choice("connector", "kafka", "file") == "file" {
		d.readFile(s, options)
	} else {
		d.readTopic(s, options)
	}
	d.readFormat(s, options)
	d.FailOnError = options.choice("on_error", "dead_letter", "fail") == "fail"
	if !s.Table {
		options.refuse("a stream", "a stream's rows are held for as long as WITHIN says", "ttl")
	}
	d.ttl = options.span("ttl", 0)
}

func fileBeside(s *parser.CreateSource, path string) *FileSource {
	file := &FileSource{Path: path}
	if s.File != nil {
		file.Dir = s.File.Dir
	}
	return file
}

func (d *sourceDef) readFile(s *parser.CreateSource, options *optionList) {
	options.refuse("a file", "remove it, or remove connector = 'file' to read Kafka", "connection", "topic", "start", "end")
	if !options.has("path") {
		options.fail(options.given["connector"].ValuePos.Errorf("a file source needs a path").
			Hintf("add path = 'records.jsonl'"))
	}
	if !s.Table {
		options.refuse("a stream", "write CREATE TABLE for a file of rows to look up", "refresh")
	} else if s.Watermark != nil {
		options.refuse("a table with a WATERMARK", "a new file replaces every row, so it cannot keep versions; remove one of the two", "refresh")
	}
	d.File = fileBeside(s, options.text("path", ""))
	d.File.Refresh = options.span("refresh", 0)
}

func (d *sourceDef) readTopic(s *parser.CreateSource, options *optionList) {
	options.refuse("a Kafka topic", "add connector = 'file' to read a file", "path", "refresh")
	// An option that is not given is blamed on the source's name.
	placeOf := func(name string) parser.Pos {
		if o, ok := options.given[name]; ok {
			return o.ValuePos
		}
		return s.Name.Pos
	}
	d.connection = parser.Name{Pos: placeOf("connection"), Text: options.text("connection", string(KafkaSystem))}
	k := &KafkaSource{Connection: d.connection.Text, Topic: options.text("topic", d.Name), EndTime: options.instant("end")}
	if strings.ContainsFunc(options.given["start"].Value, unicode.IsDigit) {
		k.Start, k.StartTime = AtTime, options.instant("start")
	} else {
		k.Start = Start(options.choice("start", string(Earliest), string(Latest), string(Committed)))
	}
	if options.has("end") && !k.EndTime.After(k.StartTime) {
		options.fail(placeOf("end").Errorf("end is not after start, so nothing would be read").Hintf("change one of them"))
	}
	if !isTopicName(k.Topic) {
		options.fail(placeOf("topic").Errorf("%q cannot be the name of a Kafka topic", k.Topic).
			Hintf("set topic to a name of up to 249 letters, digits, dots, dashes and underscores"))
	}
	d.Kafka = k
}

// extension gives the ending of a file's name, less that of its compression.
func (f *FileSource) extension() string {
	if f == nil {
		return ""
	}
	return path.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(f.Path), ".gz"), ".zst"))
}

// formatName is empty for a topic whose format is to be inferred with its columns.
func (d *sourceDef) formatName(s *parser.CreateSource, options *optionList) string {
	switch extension := d.File.extension(); {
	case options.has("format"):
		return options.choice("format", jsonFormat, csvFormat, avroFormat, protobufFormat)
	case options.has("proto"):
		return protobufFormat
	case extension == ".csv", extension == ".tsv":
		return csvFormat
	case d.Kafka != nil && len(s.Columns) == 0:
		return ""
	}
	return jsonFormat
}

func (d *sourceDef) readFormat(s *parser.CreateSource, options *optionList) {
	f := &d.Format
	f.Name = d.formatName(s, options)
	owner := "format = '" + cmp.Or(f.Name, jsonFormat) + "'"
	if d.File != nil && (f.Name == avroFormat || f.Name == protobufFormat) {
		options.fail(options.given["connector"].ValuePos.Errorf("%s is read from Kafka, not from files", owner).
			Hintf("convert the file to JSON lines or CSV"))
	}

	if f.Name == csvFormat || f.Name == protobufFormat {
		options.refuse(owner, "Debezium's records are read in JSON and Avro", "envelope")
	}
	f.Debezium = options.has("envelope") && options.choice("envelope", "debezium") == "debezium"
	if !f.Debezium {
		options.refuse("a source with no envelope", "add envelope = 'debezium', or remove it", "on_truncate")
	}
	f.SkipTruncates = options.choice("on_truncate", "fail", "skip") == "skip"

	if f.Name != protobufFormat {
		options.refuse(owner, "add format = 'protobuf', or remove it", "proto", "message")
	}
	options.require("message", "proto")
	if options.has("proto") {
		f.Proto, f.Message = fileBeside(s, options.text("proto", "")), options.text("message", "")
	}

	if f.Name == csvFormat {
		d.readCSV(options)
	} else {
		options.refuse(owner, "add format = 'csv', or remove it", "delimiter", "decimal_mark", "header", "encoding")
	}
}

func (d *sourceDef) readCSV(options *optionList) {
	optional := func(name string, words ...string) string {
		if !options.has(name) {
			return ""
		}
		return options.choice(name, words...)
	}
	f := &d.Format
	f.DecimalMark = optional("decimal_mark", ".", ",")
	f.Header = optional("header", "true", "false")
	f.Encoding = strings.Replace(nameKey(options.text("encoding", "")), "latin-", "latin", 1)
	if _, err := htmlindex.Get(f.Encoding); f.Encoding != "" && err != nil {
		options.fail(options.given["encoding"].ValuePos.Errorf("unknown encoding %q", f.Encoding).
			Hintf("write a name such as 'utf-8', 'utf-16', 'windows-1252' or 'shift_jis'"))
	}
	switch o, given := options.given["delimiter"]; {
	case !given && d.File.extension() == ".tsv", slices.Contains([]string{"tab", `\t`}, nameKey(o.Value)):
		f.Delimiter = "\t"
	case given && (len(o.Value) != 1 || o.Value[0] >= utf8.RuneSelf || strings.ContainsAny(o.Value, "\"\r\n")):
		options.fail(o.ValuePos.Errorf("delimiter cannot be %q", o.Value).Hintf("write one ASCII character, such as ';' or '|', or 'tab'"))
	default:
		f.Delimiter = o.Value
	}
}

func (d *sourceDef) readTime(options *optionList) {
	if d.Table != nil && d.Time.Kind == Untimed {
		options.refuse("a table with no WATERMARK", "its rows have no time; remove the option, or add a WATERMARK",
			"time", "late", "idle_timeout")
	}
	if options.choice("time", "event", "processing") == "processing" {
		if d.Time.Kind == ColumnTime {
			options.fail(options.given["time"].ValuePos.Errorf("%q has both a WATERMARK and time = 'processing'", d.Name).
				Hintf("remove one: its rows are timed either by a column or as they are read"))
		}
		options.refuse("processing time", "remove it: a row that is timed as it is read is never late", "late")
		d.Time.Kind = ProcessingTime
	}
	if !options.is("idle_timeout", "never") {
		d.Time.IdleTimeout = options.span("idle_timeout", defaultIdleTimeout)
	}
	d.Time.SetLateAside = options.choice("late", "join", "dead_letter") == "dead_letter"
	if d.Time.SetLateAside {
		options.fail(d.requireTime(options.given["late"].Name.Pos, "late = 'dead_letter'"))
	}
}
