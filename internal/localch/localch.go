// Package localch runs the real ClickHouse engine for tests, the demo and the
// benchmark, with no Docker and no installation.
//
// The engine comes as a library, libchdb, which cannot listen on a port. Start
// therefore runs the calling program a second time, as a child that loads the
// library and serves ClickHouse's HTTP interface, and part of its native protocol,
// over it.
package localch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Server is a running ClickHouse.
type Server struct {
	// URL is the address of the HTTP interface, as in http://127.0.0.1:40123.
	URL string
	// NativeURL is that of the native protocol, as in clickhouse://127.0.0.1:40124.
	NativeURL string
	// PID is the engine's process, or 0 for a server that Start did not start.
	PID int

	stop func() error
}

// Start runs an engine on a free loopback port with an empty, temporary data
// folder. The engine ends, and its folder goes, when Close is called or the
// calling process ends in any way. ctx bounds only the start.
//
// If BRAID_TEST_CLICKHOUSE holds a URL, Start returns that server instead, with the
// NativeURL in BRAID_TEST_CLICKHOUSE_NATIVE.
func Start(ctx context.Context) (*Server, error) {
	if url := os.Getenv("BRAID_TEST_CLICKHOUSE"); url != "" {
		s := &Server{URL: strings.TrimSuffix(url, "/"), NativeURL: os.Getenv("BRAID_TEST_CLICKHOUSE_NATIVE"), stop: func() error { return nil }}
		if _, err := s.Query(ctx, "SELECT 1"); err != nil {
			return nil, fmt.Errorf("BRAID_TEST_CLICKHOUSE: %w", err)
		}
		return s, nil
	}
	return start(ctx, "")
}

func start(ctx context.Context, keeperPort string) (*Server, error) {
	library, err := fetchLibrary(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch the ClickHouse engine: %w", err)
	}
	dir, err := os.MkdirTemp("", "braid-clickhouse-")
	if err != nil {
		return nil, err
	}
	s, err := startChild(ctx, library, dir, keeperPort)
	if err != nil {
		os.RemoveAll(dir)
		return nil, fmt.Errorf("start the ClickHouse engine: %w", err)
	}
	return s, nil
}

func startChild(ctx context.Context, library, dir, keeperPort string) (*Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "stderr"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	child := exec.Command(self)
	child.Env = append(os.Environ(), libraryVariable+"="+library, folderVariable+"="+dir, keeperVariable+"="+keeperPort, "TZ=UTC")
	child.Dir = dir
	child.Stderr = log
	// Ctrl-C must not take the engine from a parent that is still flushing.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := child.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := child.Start(); err != nil {
		return nil, err
	}

	cancel := context.AfterFunc(ctx, func() { _ = child.Process.Kill() })
	addresses, err := bufio.NewReader(stdout).ReadString('\n')
	if !cancel() {
		_ = child.Wait()
		return nil, ctx.Err()
	}
	if err != nil {
		err = child.Wait()
		said, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	address, native, _ := strings.Cut(strings.TrimSpace(addresses), " ")
	return &Server{
		URL:       "http://" + address,
		NativeURL: "clickhouse://" + native,
		PID:       child.Process.Pid,
		stop: sync.OnceValue(func() error {
			lifeline.Close()
			defer os.RemoveAll(dir)
			return child.Wait()
		}),
	}, nil
}

// Query runs one statement and returns its output as it came, which is
// tab-separated lines unless the statement names a FORMAT.
func (s *Server) Query(ctx context.Context, sql string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("clickhouse: %s", strings.TrimSpace(string(body)))
	}
	return string(body), nil
}

// Close ends the engine and deletes its data. It may be called more than once.
func (s *Server) Close() error { return s.stop() }
