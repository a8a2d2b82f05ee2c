package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/internal/localch"
	"braid/internal/localkafka"
)

// binary is braid as users install it.
var binary string

func TestMain(m *testing.M) {
	if path := os.Getenv(offsetVariable); path != "" {
		runWithOffsetClock(path)
	}
	dir, err := os.MkdirTemp("", "braid-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	install := exec.Command("go", "install", ".")
	install.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+dir)
	if output, err := install.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	binary = filepath.Join(dir, "braid")
	m.Run()
}

// workspace is a user's folder and environment.
type workspace struct {
	t   *testing.T
	dir string
	env []string
	// binary and lifetime, if set, are another build to run, and how long a command may take.
	binary   string
	lifetime time.Duration
}

func newWorkspace(t *testing.T) *workspace { return &workspace{t: t, dir: t.TempDir()} }

func (w *workspace) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *workspace) write(name, text string) {
	w.t.Helper()
	w.must(os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
}

func (w *workspace) append(name, text string) {
	w.t.Helper()
	old, err := os.ReadFile(filepath.Join(w.dir, name))
	w.must(err)
	w.write(name, string(old)+text)
}

// useClickHouse points the connection clickhouse at a fresh database, through a proxy.
func (w *workspace) useClickHouse() (query func(sql string) string, proxy *localch.Proxy) {
	server := localch.Shared(w.t)
	database, proxy := server.Database(w.t), localch.NewProxy(w.t, server)
	w.env = append(w.env, "BRAID_CLICKHOUSE="+proxy.URL+"/"+database)
	return func(sql string) string {
		w.t.Helper()
		return server.MustQuery(w.t, strings.ReplaceAll(sql, "$db", database))
	}, proxy
}

func (w *workspace) useKafka(broker *localkafka.Broker) {
	w.env = append(w.env, "BRAID_KAFKA="+broker.Addr)
}

func (w *workspace) produce(broker *localkafka.Broker, topic string, partition int, values ...string) {
	w.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)})
	}
	w.must(broker.Produce(w.t.Context(), records...))
}

const patience = 90 * time.Second

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr lockedBuffer
}

func (w *workspace) command(args ...string) *process {
	ctx, cancel := context.WithTimeout(w.t.Context(), cmp.Or(w.lifetime, 2*patience))
	w.t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, cmp.Or(w.binary, binary), args...), t: w.t}
	p.Dir, p.Env = w.dir, append(os.Environ(), w.env...)
	// A killed braid leaves its scratch space, and this one goes with the test.
	p.Env = append(p.Env, "TMPDIR="+w.dir)
	return p
}

func (w *workspace) start(args ...string) *process {
	w.t.Helper()
	p := w.command(args...)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	w.must(p.Start())
	w.t.Cleanup(p.kill)
	return p
}

func (w *workspace) run(status int, args ...string) *process {
	w.t.Helper()
	return w.start(args...).wait(status)
}

func (p *process) wait(status int) *process {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v: got %v, want exit status %d\n%s", p.Args[1:], err, status, &p.stderr)
	}
	return p
}

func (p *process) stop(signal os.Signal) *process {
	p.t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		p.t.Fatal(err, &p.stderr)
	}
	return p.wait(exitDone)
}

func (p *process) kill() {
	if p.ProcessState == nil {
		_, _ = p.Process.Kill(), p.Wait()
	}
}

func (p *process) says(parts ...string) *process {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(p.stderr.String(), part) {
			p.t.Fatalf("standard error lacks %q:\n%s", part, &p.stderr)
		}
	}
	return p
}

// await polls until a condition holds: ever less often, since a query takes CPU from the work
// that it waits for.
func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	for began := time.Now(); !holds(); {
		pause := min(10*time.Millisecond+time.Since(began)/10, 200*time.Millisecond)
		if now := <-time.After(pause); now.Sub(began) > patience {
			p.t.Fatalf("gave up waiting for %s\n%s", what, &p.stderr)
		}
	}
}

func (p *process) awaitSaying(text string) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Contains(p.stderr.String(), text) })
}

func (p *process) awaitResult(query func(string) string, sql, want string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%q from %s", want, sql), func() bool { return query(sql) == want })
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
