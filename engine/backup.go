package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"braid/api"
	"braid/storage"
)

// Backup implements api.Engine. Where another braid has the folder, it asks that one.
func (e *Engine) Backup(ctx context.Context, to io.Writer) error {
	store, err := e.usedStore()
	if errors.Is(err, storage.ErrInUse) {
		return askForBackup(ctx, e.config.StateDir, to)
	} else if err != nil {
		return err
	} else if err := e.refuseWorker(store); err != nil {
		return err
	}
	if !e.backingUp.TryLock() {
		return api.Errorf(api.Unavailable, "another backup is being taken; try again when it has ended")
	}
	defer e.backingUp.Unlock()
	taken := e.config.Now()
	snapshot, running, err := e.snapshot(ctx, store)
	if err != nil {
		return err
	}
	return errors.Join(snapshot.Archive(untilEnd{ctx, e.closed, to}, taken, running), snapshot.Close())
}

// usedStore opens a state folder that exists.
func (e *Engine) usedStore() (*storage.Store, error) {
	if !storage.IsFolder(e.config.StateDir) {
		return nil, &api.Error{
			Kind: api.NotFound, Message: fmt.Sprintf("there is no state in %s", e.config.StateDir),
			Hint: "name the folder with --state; braid run keeps a project's in .braid/ENVIRONMENT",
		}
	}
	return e.openStore()
}

// refuseWorker keeps a worker's copies of some slots from passing for a pipeline's state. A
// stopped folder that still has a state from outside the cluster is let through.
func (e *Engine) refuseWorker(store *storage.Store) error {
	hasCopies := false
	own, err := store.Pipelines()
	if err = errors.Join(err, store.Replicas(func(string, int, []byte) { hasCopies = true })); err != nil {
		return err
	} else if e.config.Cluster == nil && (!hasCopies || len(own) > 0) {
		return nil
	}
	return &api.Error{
		Kind: api.Invalid, Message: "this is a worker of a cluster, whose state is in Kafka: its folder holds only a copy of some slots",
		Hint: "a worker with an empty folder rebuilds from the topics braid.CLUSTER.*, so it is their replication that keeps the state",
	}
}

// snapshot takes a turn, so that it sees all of a script or none.
func (e *Engine) snapshot(ctx context.Context, store *storage.Store) (_ *storage.Snapshot, running []string, _ error) {
	release, err := e.takeTurn(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	for _, status := range append(e.statuses(), e.Started()...) {
		if slices.Contains([]api.State{api.Starting, api.Running, api.Waiting}, status.State) {
			running = append(running, stateName(status.Name))
		}
	}
	snapshot, err := store.Snapshot(e.sentFolders())
	return snapshot, running, err
}

// untilEnd stops a backup that is no longer wanted.
type untilEnd struct {
	ctx    context.Context
	closed <-chan struct{}
	to     io.Writer
}

func (w untilEnd) Write(p []byte) (int, error) {
	select {
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	case <-w.closed:
		return 0, errClosed
	default:
		return w.to.Write(p)
	}
}

// The braid that has a state folder listens on a socket in it, for its own user alone.
// Whoever connects is sent an empty line and a backup, or else a line with the reason.
const (
	doorFile = "backup.sock"
	// doorPatience is how long a backup may go unread, and keep others from being taken.
	doorPatience = 5 * time.Minute
)

// backupDoor is that socket.
type backupDoor struct {
	close   context.CancelFunc
	serving sync.WaitGroup
}

// openBackupDoor only warns of a folder that takes no socket, as all else works there.
func (e *Engine) openBackupDoor() *backupDoor {
	ctx, cancel := context.WithCancel(context.Background())
	door, path := &backupDoor{close: cancel}, filepath.Join(e.config.StateDir, doorFile)
	_ = os.Remove(path) // one that a killed braid has left
	listener, err := atSocket(path, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err == nil {
		listener.SetUnlinkOnClose(false)
		if err = os.Chmod(path, 0o600); err != nil {
			listener.Close()
		}
	}
	if err != nil {
		door.serving.Go(func() {
			e.config.Notify(api.Notice{Warning: true, Text: fmt.Sprintf("braid state backup --state cannot reach this braid while it runs: %v", err)})
		})
		return door
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	door.serving.Go(func() {
		defer os.Remove(path)
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				door.serving.Go(func() { e.answerDoor(ctx, conn) })
			} else if !errors.Is(err, net.ErrClosed) {
				time.Sleep(firstBackoff)
			}
		}
	})
	return door
}

func (e *Engine) answerDoor(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply := &doorReply{conn: conn}
	switch err := e.Backup(ctx, reply); {
	case err == nil:
		e.config.Notify(api.Notice{Text: "a backup was taken"})
	case reply.begun:
		e.config.Notify(api.Notice{Warning: true, Text: fmt.Sprintf("a backup was cut short: %v", err)})
	default:
		fmt.Fprintln(conn, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

type doorReply struct {
	conn  net.Conn
	begun bool
}

func (r *doorReply) Write(p []byte) (int, error) {
	err := r.conn.SetWriteDeadline(time.Now().Add(doorPatience))
	if err == nil && !r.begun {
		r.begun = true
		_, err = fmt.Fprintln(r.conn)
	}
	if err != nil {
		return 0, err
	}
	return r.conn.Write(p)
}

// endBackups follows the end of all turns, and waits until no snapshot is in use.
func (e *Engine) endBackups() {
	e.mu.Lock()
	door := e.door
	e.mu.Unlock()
	if door != nil {
		door.close()
		door.serving.Wait()
	}
	e.backingUp.Lock()
	defer e.backingUp.Unlock()
}

func askForBackup(ctx context.Context, stateDir string, to io.Writer) error {
	conn, err := atSocket(filepath.Join(stateDir, doorFile), func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	if err != nil {
		return &api.Error{
			Kind: api.Unavailable, Message: fmt.Sprintf("the braid that has %s does not answer: %v", stateDir, err),
			Hint: "if it is just starting, try again; otherwise run this as its user and on its machine, or use --server",
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply := bufio.NewReader(conn)
	refusal, err := reply.ReadString('\n')
	if err != nil {
		return fmt.Errorf("the braid that has %s gave no backup: %w", stateDir, err)
	} else if refusal != "\n" {
		return errors.New(strings.TrimSpace(refusal))
	}
	_, err = reply.WriteTo(to)
	return err
}

// atSocket goes through a link where a path is longer than a socket's address may be.
func atSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	const longestAddress = 100
	path, err := filepath.Abs(path)
	if err != nil {
		return none, err
	}
	if len(path) > longestAddress {
		short, err := os.MkdirTemp("/tmp", "braid-") // TMPDIR may be too long itself
		if err != nil {
			return none, err
		}
		defer os.RemoveAll(short)
		if err := os.Symlink(filepath.Dir(path), filepath.Join(short, "state")); err != nil {
			return none, err
		}
		path = filepath.Join(short, "state", filepath.Base(path))
	}
	return use(&net.UnixAddr{Name: path, Net: "unix"})
}
