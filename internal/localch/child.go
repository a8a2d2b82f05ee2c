package localch

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
)

// These variables tell a process that it is the child of Start.
const (
	libraryVariable = "BRAID_LOCALCH_LIBRARY"
	folderVariable  = "BRAID_LOCALCH_FOLDER"
	// keeperVariable, if set, is the port of a ZooKeeper on loopback.
	keeperVariable = "BRAID_LOCALCH_KEEPER"
)

// The child takes over before main, so that any program or test binary that
// imports this package can be the engine's host with no help from its caller.
func init() {
	library, dir := os.Getenv(libraryVariable), os.Getenv(folderVariable)
	if library == "" || dir == "" {
		return
	}
	if err := serveUntilOrphaned(library, dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Not os.Exit: the library's exit handlers would race with its own threads.
	syscall.Exit(0)
}

// serveUntilOrphaned prints the addresses it serves on, and returns when standard
// input closes, which the kernel sees to however the parent ends.
func serveUntilOrphaned(library, dir string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	native, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	args := []string{"--path=" + filepath.Join(dir, "data")}
	if keeper := os.Getenv(keeperVariable); keeper != "" {
		config := filepath.Join(dir, "config.xml")
		if err := os.WriteFile(config, replicaConfig(keeper, portOf(native)), 0o600); err != nil {
			return err
		}
		args = append(args, "--config-file="+config)
	}
	engine, err := loadEngine(library, args)
	if err != nil {
		return err
	}
	ended := make(chan error, 3)
	front := &front{engine: engine}
	go func() { ended <- http.Serve(listener, front) }()
	go func() { ended <- front.serveNative(native) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	fmt.Println(listener.Addr(), native.Addr())
	if err := <-ended; err != nil {
		return err
	}
	// A merge may add a file to a folder that is being emptied.
	for range 10 {
		if err = os.RemoveAll(dir); err == nil {
			break
		}
	}
	return err
}
