package engine

import (
	"errors"
	"strings"
	"testing"

	"braid/api"
)

func TestRecordsOfATopicThatIsLostAreStillWritten(t *testing.T) {
	l := newLive(t)
	l.want(strings.Replace(livePipeline, "20ms", "1 hour", 1), "created")
	await(t, l.Engine, "the records are read", func(p api.Pipeline) bool { return len(p.Sources) > 0 && p.Sources[0].Read == 3 })
	if err := errors.Join(l.broker.DeleteTopic(t.Context(), l.topic), l.broker.CreateTopic(t.Context(), l.topic, 1)); err != nil {
		t.Fatal(err)
	}
	await(t, l.Engine, "it stops", func(p api.Pipeline) bool { return strings.Contains(p.Reason, "deleted and created again") })
	if got := l.query("SELECT count() FROM $db.t"); got != "2" {
		t.Errorf("%s rows were written", got)
	}
}
