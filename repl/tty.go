package repl

import (
	"io"
	"os"
	"sync"

	"github.com/pkg/term/termios"
	"golang.org/x/sys/unix"
)

// tty is a terminal that hands over each key as it is pressed. It stays so while
// statements run too, or the kernel would echo the rest of a paste into their
// results and cut its long lines.
type tty struct {
	// restore puts the terminal back as it was found. Only the first call acts.
	restore func()
}

func openTTY(in *os.File, out io.Writer) (*tty, error) {
	const markPastes, stopMarkingPastes = "\x1b[?2004h", "\x1b[?2004l"
	fd := in.Fd()
	found, err := termios.Tcgetattr(fd)
	if err != nil {
		return nil, err
	}
	raw := *found
	raw.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR | unix.ISTRIP | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.IEXTEN | unix.ISIG
	raw.Oflag |= unix.OPOST | unix.ONLCR
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if err := termios.Tcsetattr(fd, termios.TCSANOW, &raw); err != nil {
		return nil, err
	}
	_, _ = io.WriteString(out, markPastes)
	return &tty{restore: sync.OnceFunc(func() {
		// These fail only on a terminal that has gone.
		_ = termios.Tcsetattr(fd, termios.TCSANOW, found)
		_, _ = io.WriteString(out, stopMarkingPastes)
	})}, nil
}

// guarded does work on a goroutine of its own, where a panic would end the process
// without running the calls that the session has deferred.
func (t *tty) guarded(work func()) {
	finished := false
	defer func() {
		if !finished {
			t.restore()
		}
	}()
	work()
	finished = true
}
