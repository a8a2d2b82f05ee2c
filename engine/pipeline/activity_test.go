package pipeline

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestActivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, done := &NewMemory(0).Activity, make(chan struct{})
		defer close(done)
		changes := make(chan string, 100)
		go a.Watch(done, func() { changes <- "busy" }, func() bool { changes <- "rest"; return true })
		// feed reads so many bytes in each of some seconds, on the test's own clock.
		feed := func(bytes, seconds int, want string) {
			t.Helper()
			for range seconds {
				a.note(bytes)
				time.Sleep(time.Second)
			}
			synctest.Wait()
			got := ""
			for len(changes) > 0 {
				got += <-changes
			}
			if got != want {
				t.Errorf("%d bytes a second for %d s: got %q, want %q", bytes, seconds, got, want)
			}
		}
		feed(100, 60, "")
		feed(1<<20, 5, "busy")
		feed(100<<10, 600, "")
		feed(100, 15, "rest")
		// The next burst comes soon, so its rest comes later.
		feed(1<<20, 1, "busy")
		feed(0, 15, "")
		feed(0, 120, "rest")
		feed(1<<20, 1, "busy")
		feed(0, 15, "rest")
	})
}
