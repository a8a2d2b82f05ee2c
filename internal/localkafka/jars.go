package localkafka

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed pom.xml
var pom []byte

// fetchJars returns the folder of Kafka's jars, and fills it on first use.
//
// The folder is named after the pom and appears whole, by a rename. Processes
// that start together each fetch into a place of their own, Maven's repository
// included since it has no locks, and the first to finish wins.
func fetchJars(ctx context.Context) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, fmt.Sprintf("kafka-%.6x", sha256.Sum256(pom)))
	if exists(jars) {
		return jars, nil
	}

	work, err := os.MkdirTemp(cache, "kafka-partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		"-DincludeScope=runtime", "-DoutputDirectory=jars",
		"-Dmaven.repo.local="+filepath.Join(work, "repository"))
	mvn.Dir = work
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Apache Kafka, which needs Maven and Java 17 or later: %w\n%s", err, out)
	}
	if err := os.Rename(filepath.Join(work, "jars"), jars); err != nil && !exists(jars) {
		return "", err
	}
	return jars, nil
}

func cacheDir() (string, error) {
	dir := os.Getenv("BRAID_CACHE")
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set BRAID_CACHE to a folder for downloads", err)
		}
		dir = filepath.Join(user, "braid")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
