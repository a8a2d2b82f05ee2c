package localkafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
)

// watchdogScript ends process $1 and removes folder $2 once its input closes,
// which the system sees to however the holder of the other end dies. A line of
// input relieves it of the folder.
const watchdogScript = `trap '' HUP INT TERM; read -r relief; kill -KILL "$1"; [ "$relief" ] || rm -rf "$2" || { sleep 1; rm -rf "$2"; }`

// process is a server under a watchdog. Only end reaps the server, so its id cannot
// pass to another process while the watchdog holds it.
type process struct {
	server, watchdog *exec.Cmd
	lifeline         io.WriteCloser
	// exited is closed when the server has ended, and log then has the start of its output.
	exited chan struct{}
	log    bytes.Buffer
}

func supervise(server *exec.Cmd, dir string) (*process, error) {
	output, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	server.Stderr = server.Stdout
	if err := server.Start(); err != nil {
		return nil, err
	}
	p := &process{server: server, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_, _ = io.CopyN(&p.log, output, 8<<10)
		_, _ = io.Copy(io.Discard, output)
	}()

	p.watchdog = exec.Command("sh", "-c", watchdogScript, "sh", fmt.Sprint(server.Process.Pid), dir)
	if p.lifeline, err = p.watchdog.StdinPipe(); err == nil {
		err = p.watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, server.Process.Kill(), server.Wait())
	}
	return p, nil
}

// end kills the server and removes its folder.
func (p *process) end() {
	p.lifeline.Close()
	_ = p.watchdog.Wait()
	_ = p.server.Wait() // it reports the kill
}

// handOver is end for a server whose folder another has taken over.
func (p *process) handOver() {
	_, _ = fmt.Fprintln(p.lifeline, "relieved")
	p.end()
}
