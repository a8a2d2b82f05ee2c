package exec

import (
	"encoding/json"

	"braid/storage"
)

// StoredPositions is Dataflow.Positions for a state that has not been loaded.
func StoredPositions(state *storage.Pipeline, source int) (map[int32]json.RawMessage, error) {
	partitions, err := state.Tasks(uint16(source))
	positions := map[int32]json.RawMessage{}
	for i := 0; i < len(partitions) && err == nil; i++ {
		var summary partitionSummary
		err = state.Task(storage.TaskID{Group: uint16(source), Index: partitions[i]}).LoadSummary(&summary)
		positions[int32(partitions[i])] = summary.Position
	}
	return positions, err
}
