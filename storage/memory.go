package storage

import "github.com/cockroachdb/pebble/v2/vfs"

// OpenInMemory opens a store that touches no disk, and lasts until it is closed.
func OpenInMemory() (*Store, error) { return OpenOn(vfs.NewMem(), "state") }
