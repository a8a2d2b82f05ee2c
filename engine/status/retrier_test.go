package status

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"braid/api"
	"braid/connectors"
)

func TestRetrierTellsOfAnOutageNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notices []string
		r, start := NewRetrier("p", func(n api.Notice) { notices = append(notices, n.Text) }), time.Now()
		err := r.Retry(t.Context(), "db", func() error {
			if time.Since(start) < 45*time.Second {
				return connectors.Retryable(errors.New("down"))
			} else if waits := r.waits(); !slices.Equal(waits, []wait{{"db", "down", start}}) {
				t.Errorf("it waits for %v", waits)
			}
			return nil
		})
		if want := []string{"db: down; retrying", "db: down; retrying", "db: working again"}; err != nil || !slices.Equal(notices, want) || r.waits() != nil {
			t.Errorf("got %v and %q, and it waits for %v", err, notices, r.waits())
		}
	})
}

func TestRetrierCountsASilenceAsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRetrier("p", func(api.Notice) {})
		ctx, cancel := context.WithCancel(t.Context())
		err := r.Retry(ctx, "db", func() error {
			time.Sleep(7 * time.Second)
			if waits := r.waits(); !slices.Equal(waits, []wait{{"db", "no answer for 7s", time.Now().Add(-7 * time.Second)}}) {
				t.Errorf("it waits for %v", waits)
			}
			cancel()
			return connectors.Retryable(errors.New("cut off"))
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}
