package engine

import (
	"encoding/json"
	"testing"
)

// TestCatalogOfAClusterKeepsItsFields has every field that format 1 stores beside the plans.
// One that is renamed or dropped would be lost in silence.
func TestCatalogOfAClusterKeepsItsFields(t *testing.T) {
	const stored = `{"Format":1,"StateFormat":1,"Stamp":"s","Catalog":[],"Pipelines":{"p":{"ID":"a","Mark":"b","Plan":null,` +
		`"History":{"Rereads":[1]},"Previous":{"Plan":null},"Revision":2,"Changes":3,"Starts":[{"0":{"Offset":4}}],` +
		`"WasReset":true,"AwaitsState":true,"Version":5,"Written":6,"Orders":{"Purges":7,"Retries":8,"Blocks":9},` +
		`"Reject":"c","Resend":"d","Forget":"e","Resumes":10}},"Dropped":[null],"Discarded":{"b":"p"}}`
	s, err := new(peers).decode([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(s); err != nil || string(again) != stored {
		t.Errorf("got %s, %v", again, err)
	}
	if _, err := new(peers).decode([]byte(`{"Format":2,"Pipelines":[]}`)); err == nil {
		t.Error("a newer format is read")
	}
}
