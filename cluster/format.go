package cluster

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"braid/connectors"
)

// unreadable refuses a record that may be state in a form that this braid does not know.
func unreadable(topic string, partition int32, record *connectors.Record) error {
	return fmt.Errorf("topic %q partition %d has a record at offset %d that this braid cannot read: if a newer braid wrote it, run that one", topic, partition, record.Offset)
}

// ExplainJoin words an error of Member.Next that another version's workers cause, and passes
// any other through.
func (p *Pipeline) ExplainJoin(err error) error {
	if errors.Is(err, kerr.InconsistentGroupProtocol) {
		return fmt.Errorf("the group %q has members that this braid cannot work with: if they are a newer braid, run that one here too, and otherwise stop them", p.group)
	}
	return err
}
