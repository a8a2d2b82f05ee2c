package repl

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/pkg/term/termios"

	"braid/api"
)

func TestPanicRestoresTheTerminal(t *testing.T) {
	if os.Getenv("BRAID_TEST_PANIC") != "" {
		// Every method of this engine panics.
		t.Fatal(New(Options{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stdout}).Run(t.Context(), struct{ api.Engine }{}))
	}
	for name, typed := range map[string]string{"in a statement": "SHOW VIEWS;\r", "in completion": "PRINT a"} {
		t.Run(name, func(t *testing.T) {
			master, terminal, err := pty.Open()
			must(t, err)
			defer master.Close()
			defer terminal.Close()
			before, err := termios.Tcgetattr(terminal.Fd())
			must(t, err)

			var crash bytes.Buffer
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestPanicRestoresTheTerminal$", "-test.timeout=1m")
			child.Env = append(os.Environ(), "BRAID_TEST_PANIC=1", "TERM=xterm")
			child.Stdin, child.Stdout, child.Stderr = terminal, terminal, &crash
			child.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
			must(t, child.Start())
			_, err = bufio.NewReader(master).ReadString('>')
			must(t, err)
			during, err := termios.Tcgetattr(terminal.Fd())
			must(t, err)
			same(t, *during != *before, true)

			go func() { _, _ = io.Copy(io.Discard, master) }()
			_, err = master.WriteString(typed)
			must(t, err)
			if err := child.Wait(); !strings.Contains(crash.String(), "nil pointer") {
				t.Fatalf("no panic: %v\n%s", err, &crash)
			}
			after, err := termios.Tcgetattr(terminal.Fd())
			must(t, err)
			same(t, after, before)
		})
	}
}
