package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const pollInterval = 100 * time.Millisecond

// cost is what a process took of the machine.
type cost struct {
	CPU        time.Duration `json:"cpu_ns,omitzero"`
	Wall       time.Duration `json:"wall_ns,omitzero"`
	PeakMemory int64         `json:"peak_memory_bytes,omitzero"` // resident
	Written    int64         `json:"written_bytes,omitzero"`     // to disk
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
	return startReading(ctx, nil, log, command)
}

// startReading gives the process a standard input.
func startReading(ctx context.Context, input io.Reader, log string, command []string) (*process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &process{cmd: exec.CommandContext(ctx, command[0], command[1:]...), log: log, exited: make(chan struct{})}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = input, out, out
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
			p.cost.PeakMemory = max(p.cost.PeakMemory, peakResident(p.cmd.Process.Pid))
		}
	}
	p.cost.Wall = time.Since(began)
	if p.err != nil {
		p.err = fmt.Errorf("%w; its output ends:\n%s", p.err, p.tail())
	}
	state := p.cmd.ProcessState
	if state == nil {
		return
	}
	usage := state.SysUsage().(*syscall.Rusage)
	p.cost.CPU = state.UserTime() + state.SystemTime()
	p.cost.Written = usage.Oublock * 512
	if runtime.GOOS == "darwin" {
		p.cost.PeakMemory = usage.Maxrss
	}
}

// peakResident reads the high-water mark from /proc, or gives 0. Linux's rusage
// will not do: it starts from the size of the parent at the time of exec.
func peakResident(pid int) int64 { return statusBytes(pid, "VmHWM") }

// statusBytes reads one of a process's sizes from /proc, or gives 0.
func statusBytes(pid int, name string) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0
	}
	var kib int64
	_, rest, _ := strings.Cut(string(status), name+":")
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0
	}
	return kib << 10
}

// cpuSoFar reads the user and system time of a running process from /proc.
func cpuSoFar(pid int) (time.Duration, error) {
	const tick = 10 * time.Millisecond // USER_HZ
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("a running process's CPU time needs Linux: %w", err)
	}
	afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(afterName[11]+" "+afterName[12], &user, &system)
	return (user + system) * tick, err
}

func (p *process) wait() (cost, error) {
	<-p.exited
	return p.cost, p.err
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// kill ends the process if it still runs, and gives its cost.
func (p *process) kill() cost {
	if p.hasExited() {
		return p.cost
	}
	peak := peakResident(p.cmd.Process.Pid)
	_ = p.cmd.Process.Kill() // fails only when it has ended
	c, _ := p.wait()         // the error is the kill
	c.PeakMemory = max(c.PeakMemory, peak)
	return c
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
