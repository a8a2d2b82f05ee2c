package localch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

// These variables tell a process that it is the child of Start.
const (
	libraryVariable = "BRAID_LOCALCH_LIBRARY"
	folderVariable  = "BRAID_LOCALCH_FOLDER"
	// keeperVariable, if set, is the port of a ZooKeeper on loopback.
	keeperVariable = "BRAID_LOCALCH_KEEPER"
	// addressesVariable has those to serve on, for HTTP and then for the native protocol.
	addressesVariable = "BRAID_LOCALCH_ADDRESSES"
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
// input closes, which the kernel sees to however the parent ends. At SIGTERM it shuts
// the engine down instead, and keeps the folder.
func serveUntilOrphaned(library, dir string) error {
	address, nativeAddress, _ := strings.Cut(os.Getenv(addressesVariable), " ")
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	native, err := net.Listen("tcp", nativeAddress)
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
	server := &http.Server{Handler: front}
	go func() { ended <- server.Serve(listener) }()
	go func() { ended <- front.serveNative(native) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	fmt.Println(listener.Addr(), native.Addr())
	select {
	case <-terminated:
		defer engine.first.close()
		return errors.Join(native.Close(), server.Shutdown(context.Background()))
	case err := <-ended:
		if err != nil {
			return err
		}
	}
	// A merge may add a file to a folder that is being emptied.
	for range 10 {
		if err = os.RemoveAll(dir); err == nil {
			break
		}
	}
	return err
}
