package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const pollInterval = 100 * time.Millisecond

// cost is what one run took of the machine.
type cost struct {
	cpu, wall  time.Duration
	peakMemory int64 // resident bytes
	written    int64 // bytes sent to disk
	// warmCPU is the CPU time of the whole input at the pace of its later half.
	// It is 0 where start-up is not told apart.
	warmCPU time.Duration
}

// process is a running engine, with all its output going to one file.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	cost   cost  // set before exited is closed
	err    error // likewise
}

func startProcess(ctx context.Context, log string, command []string) (*process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &process{cmd: exec.CommandContext(ctx, command[0], command[1:]...), log: log, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	began := time.Now()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go p.watch(began)
	return p, nil
}

func (p *process) watch(began time.Time) {
	defer close(p.exited)
	done := make(chan error)
	go func() { done <- p.cmd.Wait() }()
	for running := true; running; {
		select {
		case p.err = <-done:
			running = false
		case <-time.After(pollInterval):
			p.cost.peakMemory = max(p.cost.peakMemory, peakResident(p.cmd.Process.Pid))
		}
	}
	p.cost.wall = time.Since(began)
	if p.err != nil {
		p.err = fmt.Errorf("%w; its output ends:\n%s", p.err, p.tail())
		return
	}
	state := p.cmd.ProcessState
	usage := state.SysUsage().(*syscall.Rusage)
	p.cost.cpu = state.UserTime() + state.SystemTime()
	p.cost.written = usage.Oublock * 512
	if runtime.GOOS == "darwin" {
		p.cost.peakMemory = usage.Maxrss
	}
}

// peakResident reads the high-water mark from /proc, or gives 0. Linux's rusage
// will not do: it starts from the size of the parent at the time of exec.
func peakResident(pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0
	}
	var kib int64
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0
	}
	return kib << 10
}

func (p *process) wait() (cost, error) {
	<-p.exited
	return p.cost, p.err
}

// kill ends the process if it still runs.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only when it has ended
	<-p.exited
}

// until polls reached while the process runs.
func (p *process) until(what string, reached func() (bool, error)) error {
	for {
		if ok, err := reached(); ok || err != nil {
			return err
		}
		select {
		case <-p.exited:
			return errors.Join(fmt.Errorf("the engine ended before %s", what), p.err)
		case <-time.After(pollInterval):
		}
	}
}

func (p *process) tail() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// runTool runs a build tool, and shows its output if it fails.
func runTool(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
	}
	return nil
}
