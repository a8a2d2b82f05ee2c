package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Client is a franz-go client that signs in, and words its failures, as sources and sinks do.
type Client struct {
	*kgo.Client
	route *route
}

// Connect makes one bounded attempt to be let in.
func Connect(ctx context.Context, brokers []string, security Security, opts ...kgo.Opt) (*Client, error) {
	c, err := connect(ctx, brokers, security, opts...)
	if err != nil {
		return nil, err
	}
	return &Client{c.client, c.route}, nil
}

// Another returns a client with the same credentials, which connects when it has to.
func (c *Client) Another(opts ...kgo.Opt) (*Client, error) {
	other, err := c.route.dial(opts...)
	if err != nil {
		return nil, err
	}
	return &Client{other.client, c.route}, nil
}

// Classify words a failure to do something, and marks it retryable unless Kafka refused for
// good or the caller gave up. It passes nil through.
func (c *Client) Classify(err error, doing string, args ...any) error {
	if err == nil {
		return nil
	}
	return c.route.classify(err, doing, args...)
}

// IsFenced reports whether an error is mended by a new producer, in a new generation of its group.
func IsFenced(err error) bool {
	return slices.ContainsFunc(slices.Concat(staleProducer, []error{kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.RebalanceInProgress}),
		func(stale error) bool { return errors.Is(err, stale) })
}

// Persist repeats a request for as long as a coordinator says that it is not ready.
func Persist(ctx context.Context, request func() error) error { return persist(ctx, request) }
