package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"braid/internal/cache"
)

const (
	// progressInterval is how often a peer prints its progress.
	progressInterval = 200 * time.Millisecond
	// settleTime is how long a peer that has written every row is watched for more.
	settleTime = 3 * time.Second
)

// peer is a Java program that counts its rows, discards them, and prints its progress.
type peer struct{ classPath, heap string }

// buildPeer compiles the folder name into dir and gives its class path.
func buildPeer(ctx context.Context, name, dir string) (string, error) {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("the peer %s needs %s: install Maven and a Java 17 JDK, or pass -engines braid", name, program)
		}
	}
	source, err := fs.Sub(files, name)
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, source); err != nil {
		return "", err
	}
	pom, err := fs.ReadFile(source, "pom.xml")
	if err != nil {
		return "", err
	}
	jars, err := cache.Jars(ctx, name, pom)
	if err != nil {
		return "", err
	}
	classPath := dir + string(os.PathListSeparator) + filepath.Join(jars, "*")
	return classPath, runTool(exec.CommandContext(ctx, "javac", "-proc:none", "-cp", classPath,
		"-sourcepath", dir, "-d", dir, filepath.Join(dir, "Peer.java")))
}

func (p peer) java(dir string, args ...string) []string {
	command := []string{"java", "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-Xms" + p.heap, "-Xmx" + p.heap}
	if runtime.GOOS == "linux" {
		command = append(command, "-XX:+UseTransparentHugePages")
	}
	command = append(command, "-Djava.io.tmpdir="+dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", p.classPath, "Peer")
	return append(command, args...)
}

// follow runs e until it ends or has nothing more to write.
func (p peer) follow(ctx context.Context, e program, j job) (f figures, err error) {
	running, err := j.start(ctx, e)
	if err != nil {
		return f, err
	}
	defer running.kill()
	var seen readings
	if j.rate > 0 {
		err := running.until("its sources had started", func() (_ bool, err error) {
			seen, err = readProgress(running.log)
			return len(seen) > 0, err
		})
		if err != nil {
			return f, err
		}
		if err := j.feedLive(ctx); err != nil {
			return f, err
		}
	}
	goal := counts{int64(j.inputRows()), int64(j.want().rows)}
	for {
		exited := running.hasExited()
		seen, err = readProgress(running.log)
		if err != nil {
			return f, err
		}
		last, still := seen.last(), seen.stillFor()
		switch {
		case exited:
			f.cost, err = running.wait()
			if err != nil {
				return f, err
			}
			f.WarmCPU = seen.warmCPU(goal)
			return f, last.mustEqual(goal)
		case last.counts == goal && still >= settleTime:
			f.cost, f.WarmCPU = running.kill(), seen.warmCPU(goal)
			f.CPU, f.Wall = seen.untilStill().last().cpu, f.Wall-still
			return f, nil
		case last.read >= goal.read && still >= stallLimit:
			return f, last.mustEqual(goal)
		}
		time.Sleep(progressInterval)
	}
}

type counts struct{ read, written int64 }

// work counts the rows read and the rows written, since a join may do its work at either moment.
func (c counts) work() int64 { return c.read + c.written }

func (c counts) mustEqual(goal counts) error {
	if c != goal {
		return fmt.Errorf("read %d rows and wrote %d, want %d and %d", c.read, c.written, goal.read, goal.written)
	}
	return nil
}

// progress is a reading taken inside the JVM.
type progress struct {
	cpu time.Duration
	counts
}

type readings []progress

func readProgress(path string) (readings, error) {
	text, err := os.ReadFile(path)
	return parseProgress(string(text)), err
}

func parseProgress(text string) (seen readings) {
	for line := range strings.Lines(text) {
		var p progress
		if n, _ := fmt.Sscanf(line, "progress %d %d %d", &p.cpu, &p.read, &p.written); n == 3 && strings.HasSuffix(line, "\n") {
			seen = append(seen, p)
		}
	}
	return seen
}

func (r readings) last() progress {
	if len(r) == 0 {
		return progress{}
	}
	return r[len(r)-1]
}

// untilStill leaves out the readings that follow the last change in the counts.
func (r readings) untilStill() readings {
	for len(r) > 1 && r[len(r)-2].counts == r.last().counts {
		r = r[:len(r)-1]
	}
	return r
}

func (r readings) stillFor() time.Duration {
	return time.Duration(len(r)-len(r.untilStill())) * progressInterval
}

// warmCPU is the CPU time of the whole job at the pace of its later half, or 0 unless two readings
// fell in that half. The reading at the goal is not used, since some of the shutdown is in it.
func (r readings) warmCPU(goal counts) time.Duration {
	half := slices.DeleteFunc(slices.Clone(r), func(p progress) bool { return 2*p.work() < goal.work() || p.counts == goal }).untilStill()
	if len(half) < 2 {
		return 0
	}
	first, last := half[0], half.last()
	return time.Duration(float64(last.cpu-first.cpu) * float64(goal.work()) / float64(last.work()-first.work()))
}
