// Package cache keeps the downloads that tests, the demo and the benchmark need, in
// BRAID_CACHE or else the user's cache folder.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Folder returns a folder of the cache, and has fill make it on first use. fill
// writes into one empty folder, and may use another as it likes.
//
// The folder appears by a rename, so it is whole or absent, and a lock keeps
// processes that start together from each downloading it.
func Folder(name string, fill func(into, scratch string) error) (string, error) {
	root := os.Getenv("BRAID_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set BRAID_CACHE to a folder for downloads", err)
		}
		root = filepath.Join(user, "braid")
	}
	folder, err := filepath.Abs(filepath.Join(root, name))
	if err := errors.Join(err, os.MkdirAll(root, 0o755)); err != nil {
		return "", err
	}
	lock, err := os.Create(folder + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}

	work := folder + ".partial"
	into, scratch := filepath.Join(work, "into"), filepath.Join(work, "scratch")
	defer os.RemoveAll(work)
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(into, 0o755), os.Mkdir(scratch, 0o755)); err != nil {
		return "", err
	}
	if err := fill(into, scratch); err != nil {
		return "", err
	}
	return folder, os.Rename(into, folder)
}

// Jars returns a folder with the dependencies of a Maven pom.
func Jars(ctx context.Context, name string, pom []byte) (string, error) {
	return Folder(fmt.Sprintf("%s-%.6x", name, sha256.Sum256(pom)), func(into, scratch string) error {
		fmt.Fprintf(os.Stderr, "fetching %s with Maven, once\n", name)
		if err := os.WriteFile(filepath.Join(scratch, "pom.xml"), pom, 0o644); err != nil {
			return err
		}
		// Maven's own repository has no locks, so each download has one to itself.
		mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--strict-checksums",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory="+into, "-Dmaven.repo.local="+filepath.Join(scratch, "repository"))
		mvn.Dir = scratch
		if out, err := mvn.CombinedOutput(); err != nil {
			return fmt.Errorf("fetch %s, which needs Maven and Java 17 or later: %w\n%s", name, err, out)
		}
		return nil
	})
}
