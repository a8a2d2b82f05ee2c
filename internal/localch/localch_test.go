package localch

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"golang.org/x/sync/errgroup"
)

type reply struct {
	status     int
	code, body string
}

func send(method, base string, args url.Values, encoding string, body []byte) (reply, error) {
	request, err := http.NewRequest(method, base+"/?"+args.Encode(), bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if encoding != "" {
		request.Header.Set("Content-Encoding", encoding)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header.Get("X-ClickHouse-Exception-Code"), string(text)}, err
}

// newTable returns a table of one integer, and a function that inserts through base.
func newTable(t *testing.T, s *Server) (string, func(base, rows string) (reply, error)) {
	table := s.Database(t) + ".t"
	s.MustQuery(t, "CREATE TABLE "+table+" (n Int64) ENGINE = MergeTree ORDER BY n")
	return table, func(base, rows string) (reply, error) {
		return send(http.MethodPost, base, url.Values{"query": {"INSERT INTO " + table + " FORMAT TSV"}}, "", []byte(rows))
	}
}

func TestAnswersLikeAServer(t *testing.T) {
	s := Shared(t)
	for _, c := range []struct {
		args url.Values
		want reply
	}{
		{url.Values{"query": {"SELECT 1, 'a'"}}, reply{200, "", "1\ta\n"}},
		{url.Values{"query": {"SELECT 1 AS n FORMAT JSONEachRow"}}, reply{200, "", `{"n":1}`}},
		{url.Values{"query": {"SELECT {p:String}"}, "param_p": {"x"}}, reply{200, "", "x\n"}},
		{url.Values{"query": {"SELECT getSetting('max_block_size')"}, "max_block_size": {"7"}}, reply{200, "", "7\n"}},
		{url.Values{"query": {"SELECT getSetting('max_block_size') = 7"}}, reply{200, "", "0\n"}},
		{url.Values{"query": {"SELEC"}}, reply{400, "62", "SYNTAX_ERROR"}},
		{url.Values{"query": {"SELECT * FROM absent"}}, reply{404, "60", "UNKNOWN_TABLE"}},
		{url.Values{"query": {"SELECT 1"}, "database": {"absent"}}, reply{404, "81", "UNKNOWN_DATABASE"}},
		{url.Values{"query": {"SELECT 1"}, "user": {"absent"}}, reply{403, "516", "AUTHENTICATION_FAILED"}},
		{url.Values{"query": {"CREATE DATABASE by_get"}}, reply{500, "164", "READONLY"}},
	} {
		got, err := send(http.MethodGet, s.URL, c.args, "", nil)
		if err != nil || got.status != c.want.status || got.code != c.want.code || !strings.Contains(got.body, c.want.body) {
			t.Errorf("%v: got %v, %v; want %v", c.args, got, err, c.want)
		}
	}
}

func TestCompressedBodies(t *testing.T) {
	s := Shared(t)
	table, _ := newTable(t, s)
	args := url.Values{"query": {"INSERT INTO " + table + " FORMAT TSV"}}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprintln(zipper, 1)
	zipper.Close()
	if got, err := send(http.MethodPost, s.URL, args, "gzip", zipped.Bytes()); err != nil || got.status != 200 {
		t.Fatal(got, err)
	}
	frame := compress.NewWriter(0, compress.LZ4)
	if err := frame.Compress([]byte("2\n")); err != nil {
		t.Fatal(err)
	}
	args.Set("decompress", "1")
	if got, err := send(http.MethodPost, s.URL, args, "", frame.Data); err != nil || got.status != 200 {
		t.Fatal(got, err)
	}
	if got, _ := send(http.MethodPost, s.URL, args, "", frame.Data[:len(frame.Data)-1]); got.status == 200 {
		t.Error("a cut frame was accepted")
	}
	if got := s.MustQuery(t, "SELECT n FROM "+table+" ORDER BY n"); got != "1\n2" {
		t.Errorf("rows: %q", got)
	}
}

func TestQueriesRunBesideInserts(t *testing.T) {
	s := Shared(t)
	table, insert := newTable(t, s)
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			for range 10 {
				if got, err := insert(s.URL, "1\n"); err != nil || got.status != 200 {
					return fmt.Errorf("insert: %v, %w", got, err)
				}
				if _, err := s.Query(t.Context(), "SELECT count() FROM "+table); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if got := s.MustQuery(t, "SELECT count() FROM "+table); got != "40" {
		t.Errorf("count: %s", got)
	}
}

func TestProxyFaults(t *testing.T) {
	s := Shared(t)
	table, insert := newTable(t, s)
	p := NewProxy(t, s)
	p.Refuse(1)
	p.LoseReplies(1)
	if got, err := insert(p.URL, "1\n"); err != nil || got.code != "252" {
		t.Errorf("refusal: %v, %v", got, err)
	}
	if _, err := insert(p.URL, "2\n"); err == nil {
		t.Error("the reply was not lost")
	}
	p.Down(true)
	if _, err := insert(p.URL, "3\n"); err == nil {
		t.Error("answered while down")
	}
	p.Down(false)
	if got, err := insert(p.URL, "4\n"); err != nil || got.status != 200 {
		t.Errorf("after the faults: %v, %v", got, err)
	}
	if got := s.MustQuery(t, "SELECT n FROM "+table+" ORDER BY n"); got != "2\n4" {
		t.Errorf("rows: %q", got)
	}
	if got, want := p.Counts(), (Counts{Inserts: 2, Lost: 1, Refused: 1, Dropped: 1}); got != want {
		t.Errorf("counts: %+v, want %+v", got, want)
	}
}

func TestEngineEndsWithItsParent(t *testing.T) {
	if os.Getenv("BE_THE_PARENT") != "" {
		fmt.Println(Shared(t).URL)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	temp := t.TempDir()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "BE_THE_PARENT=1", "BRAID_TEST_CLICKHOUSE=", "TMPDIR="+temp)
	stdin, _ := parent.StdinPipe()
	defer stdin.Close()
	stdout, _ := parent.StdoutPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	address, _ := bufio.NewReader(stdout).ReadString('\n')
	conn, err := net.Dial("tcp", strings.TrimPrefix(strings.TrimSpace(address), "http://"))
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.Copy(io.Discard, conn) // returns when the engine's process is gone
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestUnpackChecksTheSum(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "other.tgz")
	if err := os.WriteFile(archive, []byte("other"), 0o644); err != nil {
		t.Fatal(err)
	}
	err := unpack(archive, packages["linux/amd64"].sha256, archive+".so")
	if err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("got %v", err)
	}
}
