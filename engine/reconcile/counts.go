package reconcile

import (
	"time"

	"braid/api"
)

// countsPatience is how long after its start an instance's status waits for the stored counts.
const countsPatience = time.Second

// Status is the instance's, with the counts that its state has. Most states load in a moment, and
// are waited for. The status of a larger one says that it is loading.
func (i *Instance) Status() api.Pipeline {
	report := i.Monitor.Status()
	if left := countsPatience - time.Since(i.began); len(report.Sources) == 0 && left > 0 {
		select {
		case <-i.Run.Loaded:
		case <-i.done:
		case <-time.After(left):
		}
		report = i.Monitor.Status()
	}
	report.Loading = len(report.Sources) == 0 && !i.hasEnded()
	return report
}
