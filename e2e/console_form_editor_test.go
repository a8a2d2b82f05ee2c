package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/parser"
)

// holds waits until the editor has a text.
func (b formTab) holds(sql string) {
	b.t.Helper()
	b.await(editor + script("?.value === %s", sql))
}

func editorRunsScripts(r *formRig) {
	const stream = "CREATE STREAM notes (id BIGINT, msg STRING) WITH (topic = 'desk.notes');\n"
	r.topic("desk.notes", `{"id":9007199254740993,"msg":"`+hostile+`"}`)
	b := r.open("SQL")

	b.fill(editor, stream+"SELECT '😀' AS face, mgs FROM notes;")
	b.keys(kb.Enter, kb.ModifierCtrl)
	b.sees("[role=alert]", `Line 2, column 21: unknown column "mgs"`, "Hint: did you mean msg?")
	b.sees(".sql-fault", "mgs")
	equal(r.t, b.value(editor+".value.slice("+editor+".selectionStart)"), "mgs FROM notes;")

	b.fill(editor, stream+"CREATE PIPELINE copy AS SELECT * FROM notes INTO clickhouse.copy;")
	b.previews("Running · 1 row")
	b.sees(titled("Preview"), "9007199254740993 "+hostile)
	r.produce(r.broker, "desk.notes", 0, `{"id":2}`, `{"id":"two"}`)
	b.sees(titled("Preview"), "Running · 2 rows · 3 read · 1 rejected", "2 NULL")
	b.showsOnlyText()
	equal(r.t, b.value(focusedLabel), "Preview")
	b.keys(kb.Escape)
	b.sees(titled("Preview"), "Stopped · 2 rows")

	var many []string
	for id := range 600 {
		many = append(many, fmt.Sprintf(`{"id":%d}`, id))
	}
	r.produce(r.broker, "desk.notes", 0, many...)
	b.previews("Stopped at the first 500 rows", " read")
	equal(r.t, b.value(`document.querySelectorAll(".results tbody tr").length`), "500")
	equal(r.t, r.query("SHOW TABLES FROM $db"), "")

	b.push("Run")
	b.sees(titled("Result"), "stream notes created", "pipeline copy created")
	b.sees(titled("Catalog"), "notes")
	b.press("copy")
	b.sees("h1", "copy")
	r.awaitRows("SELECT count() FROM $db.copy", "602")

	// The console has its own list of the words that need quotes, which must keep up with the parser's.
	source, err := os.ReadFile("../parser/names.go")
	r.must(err)
	words := slices.DeleteFunc(regexp.MustCompile(`\b[A-Z_]{2,}\b`).FindAllString(string(source), -1),
		func(word string) bool { return parser.QuoteName(word) == word })
	slices.Sort(words)
	equal(r.t, b.value(`import("./assets/sql/quote.js").then((m) => [...m.reserved].sort().join(" "))`), strings.Join(slices.Compact(words), " "))
}

func editorKeepsText(r *formRig) {
	b := r.open("SQL")
	b.fill(editor, "SHOW TOPICS FROM ")
	b.value(editor + ".select()")
	b.activate(`document.querySelector(".catalog [title='Insert kafka']")`)
	b.holds("SHOW TOPICS FROM kafka")
	b.keys("z", kb.ModifierCtrl)
	b.holds("SHOW TOPICS FROM ")

	// Each @@ stands for a password, which is typed as hunter2 and comes back as <removed>.
	const text = `-- Count password resets: see https://wiki.example:8443/passwords
SELECT password_age FROM logins WHERE event = 'password' AND password_kind = 'otp';
SELECT connection, settings FROM logins WHERE password_age = 5 AND event = 'reset';
CREATE TABLE pasted (id Int8) ENGINE = Kafka SETTINGS kafka_sasl_password = '@@', kafka_format = 'CSV';
CREATE CONNECTION a TO KAFKA WITH (brokers = 'k:9092', user = 'me', password = SECRET 'a', oauth_token_url = 'https://login.example/t');
CREATE CONNECTION b TO KAFKA WITH ('sasl.password' = '@@', tls_key='@@', user = 'me');
CREATE CONNECTION c TO CLICKHOUSE WITH (url = 'http://me:@@@host:8123/db?password=@@');
CREATE CONNECTION e TO POSTGRES WITH (url = 'postgres://me@corp:@@@host/db');
CREATE CONNECTION f TO POSTGRES WITH (url = 'postgres://me@host:5432/db');
CREATE CONNECTION g TO POSTGRES WITH (url = 'host=db password=@@ dbname=shop');
CREATE CONNECTION h TO POSTGRES WITH (url = 'password=@@ host=db');
-- password = @@
CREATE CONNECTION d TO POSTGRES WITH (url = 'postgres://me:@@`
	b.fill(editor, strings.ReplaceAll(text, "@@", "hunter2"))
	equal(r.t, b.value(`JSON.stringify(sessionStorage).includes("hunter2")`), "false")
	b.do(chromedp.Reload())
	b.sees("main", "A password is not kept through a reload")
	equal(r.t, b.value(editor+".value"), strings.ReplaceAll(text, "@@", "<removed>"))
}

func editorShowsChanges(r *formRig) {
	r.topic("label.artists", `{"id":1,"name":"Tide"}`)
	r.topic("label.hits", `{"k":"b","n":9}`, `{"n":2}`, `{"k":"a","n":1}`)
	b := r.open("SQL")
	b.fill(editor, `CREATE TABLE artists (id INT, name STRING, PRIMARY KEY (id)) WITH (topic = 'label.artists');
		CREATE PIPELINE mirror AS SELECT * FROM artists INTO clickhouse.artists;`)
	b.previews("Running · 1 row")
	r.produce(r.broker, "label.artists", 0, `{"id":1,"name":"Moss"}`)
	b.sees("[aria-label=Changes]", "+ 1 Moss − 1 Tide + 1 Tide")
	equal(r.t, b.value(`document.querySelector("[aria-label=Rows] tbody").textContent`), "1Moss")
	b.push("Stop")
	b.sees(titled("Preview"), "Stopped · 1 row")
	b.push("Run")
	r.awaitRows("SELECT name FROM $db.artists_current", "Moss")

	const rows = `[...document.querySelectorAll("[aria-label=Rows] tbody td")].map((cell) => cell.textContent).join(" ")`
	shows := func(sql, want string) {
		b.fill(editor, sql)
		b.push("Run")
		b.await(rows + " === " + strconv.Quote(want))
	}
	shows("SELECT count(*) FROM label.hits", "3")
	shows("SELECT sum(n) AS n, k FROM label.hits GROUP BY k", "1 a 9 b 2 NULL")
	r.produce(r.broker, "label.hits", 0, `{"k":"a","n":9}`)
	b.await(rows + ` === "10 a 9 b 2 NULL"`)
	b.sees(titled("Result"), "Running · 3 rows")
}
