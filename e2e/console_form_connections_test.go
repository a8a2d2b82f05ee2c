package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"braid/internal/localch"
	"braid/internal/localpostgres"
)

func formAddsConnections(r *formRig) {
	const password = "correct-horse-battery"
	postgres, err := localpostgres.Start(r.t.Context())
	r.must(err)
	r.t.Cleanup(postgres.Close)
	r.must(postgres.WriteFile("pg_hba.conf", "host all postgres all trust\nhost all clerk all scram-sha-256\n"))
	db := postgres.Database(r.t)
	db.MustQuery(r.t, `CREATE ROLE clerk LOGIN SUPERUSER PASSWORD '`+password+`'; SELECT pg_reload_conf();
		CREATE TABLE guests (id bigint PRIMARY KEY, name text); INSERT INTO guests VALUES (1, 'ann');`)
	r.query("CREATE USER $db IDENTIFIED BY '" + password + "'")
	r.t.Cleanup(func() { r.query("DROP USER $db") })
	r.query("GRANT SELECT, INSERT, CREATE TABLE ON $db.* TO $db")
	const rooms = "2nd-wing.`rooms'"
	r.query(`CREATE TABLE $db."` + rooms + `" (floor UInt8, room_id Int64) ENGINE = MergeTree ORDER BY floor`)
	r.query(`INSERT INTO $db."` + rooms + `" VALUES (3, 7)`)
	r.query("CREATE TABLE $db.sketches (id Int64, seen AggregateFunction(uniq, Int64)) ENGINE = MergeTree ORDER BY id")
	r.topic("hotel.stays", `{"guest_id":1,"room_id":7}`)
	r.topic("hotel.tips", `{"guest_id":1}`)

	database, warehouse, pgAddress := r.query("SELECT '$db'"), localch.Shared(r.t).URL, fmt.Sprintf("127.0.0.1:%d", postgres.Port)
	r.env = append(r.env, "BRAID_SECRET_DESK="+password, "BRAID_SECRET_DW="+password)
	b := r.open("New pipeline", "--state", "state", "--allow-secret", "desk=postgres://"+pgAddress, "--allow-secret", "dw="+warehouse)
	var seen strings.Builder
	look := func() {
		seen.WriteString(b.value(`document.documentElement.outerHTML + JSON.stringify([sessionStorage, localStorage]) +
			[...document.querySelectorAll("input")].map((e) => e.value)`))
	}
	b.set(readStep, "Topic", "hotel.stays")

	// A password in a pasted URL goes nowhere, and a secret that is not allowed gets the flag to add.
	b.activate(`document.getElementById("add-connection-right")`)
	b.set(secondStep, "System", "postgres")
	for pasted, left := range map[string]string{
		"postgres://me@corp:pw@db:5432/shop":              "postgres://db:5432/shop me@corp",
		"postgres://me%40corp@db/shop?password=p@w":       "postgres://db/shop me@corp",
		"host=db password = 'p w' dbname=shop":            "host=db  dbname=shop ",
		"postgres://me:p/w@x@db/shop?sslmode=verify-full": "postgres://db/shop?sslmode=verify-full me",
	} {
		url := control(secondStep, "URL")
		b.set(secondStep, "User", "")
		b.fill(url, pasted)
		b.value(url + `.dispatchEvent(new Event("change", {bubbles: true}))`)
		equal(r.t, b.value(url+`.value + " " + `+control(secondStep, "User")+".value"), left)
	}
	b.set(secondStep, "Connection's name", "other")
	b.set(secondStep, "URL", "postgres://clerk:"+password+"@"+pgAddress+"/"+db.Name)
	b.push("Test and add")
	b.sees(titled(secondStep), "The password has been taken out of the address", "BRAID_SECRET_OTHER", "--allow-secret other=postgres://"+pgAddress)
	look()
	b.set(secondStep, "Connection's name", "desk")
	b.push("Test and add")
	b.set(secondStep, "Table", "public.guests")
	b.writes("PRIMARY KEY (id) ) WITH (connection = 'desk', table = 'public.guests')", "ON hotel_stays.guest_id = guests.id")
	b.tick(secondStep, "Read it again and again")
	b.writes("refresh = '5 minutes'")
	b.previews("100% of hotel_stays matched")
	b.tick(secondStep, "Follow its log")

	b.activate(`document.getElementById("add-connection-target")`)
	b.set(targetStep, "Connection's name", "dw")
	b.set(targetStep, "URL", warehouse+"/"+database)
	b.set(targetStep, "User", database)
	b.push("Test and add")
	b.sees(titled(targetStep)+" [role=alert]", "password")
	b.tick(targetStep, "It needs a password")
	b.push("Test and add")
	b.writes("INTO dw.enriched_hotel_stays")
	look()
	b.create("enriched_hotel_stays")
	r.awaitRows("SELECT name FROM $db.enriched_hotel_stays", "ann")
	db.MustQuery(r.t, "UPDATE guests SET name = 'anna'")
	r.produce(r.broker, "hotel.stays", 0, `{"guest_id":1,"room_id":8}`)
	r.awaitRows("SELECT name FROM $db.enriched_hotel_stays WHERE room_id = 8", "anna")
	look()

	b.press("New pipeline")
	b.set(readStep, "Topic", "hotel.tips")
	b.set(secondStep, "Connection", "desk")
	b.set(secondStep, "Table", "public.guests")
	b.sees(titled(secondStep), "The table guests already reads this table")
	b.set(readStep, "Topic", "hotel.stays")
	b.set(secondStep, "Connection", "dw")
	b.set(secondStep, "Table", database+".sketches")
	b.writes("Pick another table, or first define")
	b.set(secondStep, "Table", database+"."+rooms)
	b.set(secondStep, "Name in SQL", "rooms")
	b.set(targetStep, "Table", "floors")
	b.writes("floor TINYINT UNSIGNED", "PRIMARY KEY (room_id)", "ON hotel_stays.room_id = rooms.room_id")
	b.create("enriched_hotel_stays_2")
	r.awaitRows("SELECT room_id, floor FROM $db.floors WHERE floor > 0", "7\t3")
	b.press("New pipeline")
	b.set(readStep, "Topic", "hotel.tips")
	b.set(secondStep, "Connection", "dw")
	b.set(secondStep, "Table", database+"."+rooms)
	b.sees(titled(secondStep), "The table rooms already reads this table")

	seen.WriteString(r.server.post("SHOW CONNECTIONS; SHOW CREATE dw; SHOW CREATE desk", http.StatusOK, "password = SECRET 'desk'"))
	_, detail := r.server.get("/v1/pipelines/enriched_hotel_stays")
	r.server.stop(os.Interrupt)
	seen.WriteString(detail + r.server.stderr.String())
	r.must(filepath.WalkDir(filepath.Join(r.dir, "state"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		seen.Write(content)
		return err
	}))
	if strings.Contains(seen.String(), password) {
		r.t.Error("the password has reached the page, the browser's storage, a reply, the log or the state")
	}
}

func formAddsAKafka(r *formRig) {
	secure := r.broker.Secure
	r.topic("edge.beacons", `{"id":1}`)
	r.write("ca.pem", secure.CA)
	r.env = append(r.env, "SSL_CERT_FILE="+filepath.Join(r.dir, "ca.pem"), "BRAID_SECRET_EDGE="+secure.Password)
	b := r.open("New pipeline", "--allow-secret", "edge=kafkas://"+secure.SASLAddr)
	b.push("New connection")
	b.set(readStep, "Connection's name", "Kafka")
	b.push("Test and add")
	b.sees(titled(readStep), "There is a connection named Kafka already.")
	b.set(readStep, "Connection's name", "edge")
	b.set(readStep, "Brokers", secure.SASLAddr)
	b.tick(readStep, "Use TLS")
	b.tick(readStep, "It needs a password")
	b.set(readStep, "User", secure.User)
	b.push("Test and add")
	b.await(control(readStep, "Connection") + `.value === "edge"`)
	b.set(readStep, "Topic", "edge.beacons")
	b.writes("WITH (connection = 'edge', topic = 'edge.beacons')")
	b.previews("1 row")
}
