package exec

import (
	"slices"
	"sync"
	"testing"
	"time"
)

func TestPoolWorksAloneUntilItsPatienceEnds(t *testing.T) {
	var order []int
	err := Pool{Workers: 4, Patience: time.Hour}.ForEach(5, func(worker, i int) error {
		order = append(order, worker, i)
		return nil
	})
	if want := []int{0, 0, 0, 1, 0, 2, 0, 3, 0, 4}; err != nil || !slices.Equal(order, want) {
		t.Fatalf("workers and jobs %v, %v; want %v", order, err, want)
	}

	// The first job uses up the patience, and the other two end only if they run at once.
	var together sync.WaitGroup
	together.Add(2)
	err = Pool{Workers: 2, Patience: time.Millisecond}.ForEach(3, func(_, i int) error {
		if i == 0 {
			time.Sleep(time.Millisecond)
		} else {
			together.Done()
			together.Wait()
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
