package project

import (
	"encoding/json"
	"maps"
	"slices"
)

// The bookkeeping columns of a changing result that a test has a use for.
const (
	rowColumn     = "_row"
	deletedColumn = "_deleted"
)

// resultRow has a row's values as JSON, by the names of its columns.
type resultRow = map[string]json.RawMessage

// currentRows sums up changes.
func currentRows(changes []resultRow) []resultRow {
	current := map[string]resultRow{}
	for _, change := range changes {
		if id := string(change[rowColumn]); string(change[deletedColumn]) == "true" {
			delete(current, id)
		} else {
			current[id] = change
		}
	}
	return slices.Collect(maps.Values(current))
}
