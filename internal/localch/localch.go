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
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

	// library and the rest are what a child is started with.
	library, dir, keeperPort, addresses string
	// child is nil while the engine is stopped. It lives until its lifeline is closed.
	child    *exec.Cmd
	lifeline io.Closer
}

// Start runs an engine on a free loopback port with an empty, temporary data
// folder. The engine ends, and its folder goes, when Close is called or the
// calling process ends in any way. ctx bounds only the start.
//
// If BRAID_TEST_CLICKHOUSE holds a URL, Start returns that server instead, with the
// NativeURL in BRAID_TEST_CLICKHOUSE_NATIVE.
func Start(ctx context.Context) (*Server, error) {
	if url := os.Getenv("BRAID_TEST_CLICKHOUSE"); url != "" {
		s := &Server{URL: strings.TrimSuffix(url, "/"), NativeURL: os.Getenv("BRAID_TEST_CLICKHOUSE_NATIVE")}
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
	s := &Server{library: library, dir: dir, keeperPort: keeperPort, addresses: "127.0.0.1:0 127.0.0.1:0"}
	if err := s.Start(ctx); err != nil {
		os.RemoveAll(dir)
		return nil, fmt.Errorf("start the ClickHouse engine: %w", err)
	}
	return s, nil
}

// Stop sends the engine a signal, SIGTERM to shut it down or SIGKILL to crash it, and
// waits until it has ended. Its data stays until Close.
func (s *Server) Stop(signal os.Signal) error {
	if s.child == nil {
		return errors.New("the engine is stopped already, or was not started here")
	}
	if err := s.child.Process.Signal(signal); err != nil {
		return err
	}
	if err := s.wait(); signal != os.Kill {
		return err
	}
	return nil
}

// Start runs the engine again after Stop, on the same data and ports.
func (s *Server) Start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "stderr"))
	if err != nil {
		return err
	}
	defer log.Close()

	child := exec.Command(self)
	child.Env = append(os.Environ(), libraryVariable+"="+s.library, folderVariable+"="+s.dir, keeperVariable+"="+s.keeperPort,
		addressesVariable+"="+s.addresses, "TZ=UTC")
	child.Dir = s.dir
	child.Stderr = log
	// Ctrl-C must not take the engine from a parent that is still flushing.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := child.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}

	cancel := context.AfterFunc(ctx, func() { _ = child.Process.Kill() })
	addresses, err := bufio.NewReader(stdout).ReadString('\n')
	if !cancel() {
		_ = child.Wait()
		return ctx.Err()
	}
	if err != nil {
		err = child.Wait()
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	s.addresses, s.child, s.lifeline, s.PID = strings.TrimSpace(addresses), child, lifeline, child.Process.Pid
	address, native, _ := strings.Cut(s.addresses, " ")
	s.URL, s.NativeURL = "http://"+address, "clickhouse://"+native
	return nil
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
func (s *Server) Close() error {
	defer os.RemoveAll(s.dir)
	if s.child == nil {
		return nil
	}
	s.lifeline.Close()
	return s.wait()
}

func (s *Server) wait() error {
	defer func() { s.child = nil }()
	return s.child.Wait()
}
