package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"braid/internal/cache"
)

// flinkBackends gives the state backend of each engine name.
var flinkBackends = map[string]string{"flink": "hashmap", "flink-rocksdb": "rocksdb"}

// flink runs flink/Peer.java, which discards the result after counting it.
type flink struct {
	label     string
	heap      string
	classPath string
}

// buildPeer compiles the peer into dir and gives its class path.
func buildPeer(ctx context.Context, dir string) (string, error) {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("the Flink peer needs %s: install Maven and a Java 17 JDK, or pass -engines braid", program)
		}
	}
	source, err := fs.Sub(files, "flink")
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "peer")
	if err := os.CopyFS(dir, source); err != nil {
		return "", err
	}
	pom, err := fs.ReadFile(source, "pom.xml")
	if err != nil {
		return "", err
	}
	jars, err := cache.Jars(ctx, "flink", pom)
	if err != nil {
		return "", err
	}
	classPath := dir + string(os.PathListSeparator) + filepath.Join(jars, "*")
	return classPath, runTool(exec.CommandContext(ctx, "javac", "-proc:none", "-cp", classPath, "-d", dir, filepath.Join(dir, "Peer.java")))
}

func (f flink) name() string { return f.label }

func (f flink) command(j job) ([]string, error) {
	sql, err := j.writeSQL("flink/settings", "flink/"+j.name)
	command := []string{"java", "-XX:+UseParallelGC", "-Xms" + f.heap, "-Xmx" + f.heap}
	if runtime.GOOS == "linux" {
		command = append(command, "-XX:+UseTransparentHugePages")
	}
	return append(command, "-Djava.io.tmpdir="+j.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", f.classPath, "Peer", sql, flinkBackends[f.label]), err
}

func (f flink) run(ctx context.Context, j job) (cost, error) {
	p, err := j.start(ctx, f)
	if err != nil {
		return cost{}, err
	}
	defer p.kill()
	if j.feedLive != nil {
		err := p.until("its sources had started", func() (bool, error) {
			samples, err := readProgress(p.log)
			return len(samples) > 0, err
		})
		if err != nil {
			return cost{}, err
		}
		if err := j.feedLive(ctx); err != nil {
			return cost{}, err
		}
	}
	c, err := p.wait()
	if err != nil {
		return cost{}, err
	}
	samples, err := readProgress(p.log)
	if err != nil {
		return cost{}, err
	}
	if len(samples) == 0 {
		return cost{}, errors.New("the peer reported no progress")
	}
	if last := samples[len(samples)-1]; last.read != uint64(j.inputRows()) || last.written != j.want().rows {
		return cost{}, fmt.Errorf("read %d rows and wrote %d, want %d and %d", last.read, last.written, j.inputRows(), j.want().rows)
	}
	c.warmCPU = warmCPU(samples)
	return c, nil
}

// progress is a reading taken inside the JVM.
type progress struct {
	cpu           time.Duration
	read, written uint64
}

func readProgress(path string) (samples []progress, err error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var s progress
		if n, _ := fmt.Sscanf(line, "progress %d %d %d", &s.cpu, &s.read, &s.written); n == 3 {
			samples = append(samples, s)
		}
	}
	return samples, err
}

// warmCPU scales the CPU time of the later half of a job up to the whole of it,
// or gives 0 if no reading fell in that half. Progress counts the rows read and
// the rows written, since a join may do its work at either moment.
func warmCPU(samples []progress) time.Duration {
	last := samples[len(samples)-1]
	total := last.read + last.written
	for _, s := range samples {
		if done := s.read + s.written; 2*done >= total && done < total {
			return time.Duration(float64(last.cpu-s.cpu) * float64(total) / float64(total-done))
		}
	}
	return 0
}
