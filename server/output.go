package server

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"braid/api"
)

// output writes a script's results as lines of JSON, each as soon as it is known.
type output interface {
	api.Output
	// finish ends the reply. It returns the script's error where nothing was written,
	// so that the error can have a status.
	finish(err error) error
}

// eventOutput tells a program everything.
type eventOutput struct{ *stream }

func (o eventOutput) Begin(columns []api.Column) error {
	return o.send(api.Event{Begin: list(columns)})
}
func (o eventOutput) Switch(result int) error        { return o.send(api.Event{Switch: result}) }
func (o eventOutput) End() error                     { return o.send(api.Event{End: true}) }
func (o eventOutput) Notice(notice api.Notice) error { return o.send(api.Event{Notice: &notice}) }

func (o eventOutput) Change(change api.Change) error {
	o.server.logChange(change)
	return o.send(api.Event{Change: &change})
}

func (o eventOutput) Rows(lines []byte) error {
	o.buffer.Reset()
	for line := range bytes.Lines(lines) {
		o.buffer.WriteString(`{"row":`)
		o.buffer.Write(bytes.TrimSuffix(line, []byte("\n")))
		o.buffer.WriteString("}\n")
	}
	return o.write(o.buffer.Bytes())
}

func (o eventOutput) finish(err error) error {
	if err == nil {
		_ = o.send(api.Event{Done: true}) // A client that misses this line knows that it did.
	}
	return o.end(err)
}

// countsOutput is for a program that has asked for counts too. Others may not know that event.
type countsOutput struct{ eventOutput }

func (o countsOutput) Counts(counts api.QueryCounts) error { return o.send(api.Event{Counts: &counts}) }

// lineOutput is for curl and jq: the rows alone or, where there is no result, the changes.
type lineOutput struct {
	*stream
	changes []api.Change
}

func (o *lineOutput) Begin([]api.Column) error { return o.write(nil) }
func (o *lineOutput) Switch(int) error         { return nil }
func (o *lineOutput) Rows(lines []byte) error  { return o.write(lines) }
func (o *lineOutput) End() error               { return nil }

func (o *lineOutput) Change(change api.Change) error {
	o.server.logChange(change)
	o.changes = append(o.changes, change)
	return nil
}

// Notice goes to the log, since among the rows it would be taken for one.
func (o *lineOutput) Notice(notice api.Notice) error {
	LogNotices(o.server.log.With("client", o.client))(notice)
	return nil
}

func (o *lineOutput) finish(err error) error {
	// Changes that were applied are told even before an error, as a status would say that none was.
	if !o.started {
		for _, change := range o.changes {
			_ = o.send(change) // The changes stand, whether or not the client hears of them.
		}
	}
	return o.end(err)
}

// stream is a reply that may last for ever, to a client that must keep reading.
type stream struct {
	server    *Server
	w         http.ResponseWriter
	control   *http.ResponseController
	mediaType string
	client    string

	buffer  bytes.Buffer
	started bool
	broken  error
}

func (s *stream) Text(text string) error { return s.send(api.Event{Text: &text}) }

func (s *stream) send(line any) error {
	s.buffer.Reset()
	if err := newEncoder(&s.buffer).Encode(line); err != nil {
		return err
	}
	return s.write(s.buffer.Bytes())
}

func (s *stream) write(lines []byte) error {
	if s.broken != nil {
		return s.broken
	}
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", s.mediaType)
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	s.broken = s.flush(lines)
	if errors.Is(s.broken, os.ErrDeadlineExceeded) {
		s.server.log.Warn("cut off a client that stopped reading", "client", s.client)
	}
	return s.broken
}

// flush gives each piece its own deadline, so that a slow link is not taken for a
// stalled one. It leaves none behind: HTTP/2 would end a quiet query at it.
func (s *stream) flush(lines []byte) error {
	if err := s.renewDeadline(); err != nil {
		return err
	}
	for piece := range slices.Chunk(lines, 64<<10) {
		if _, err := s.w.Write(piece); err != nil {
			return err
		}
		if err := s.renewDeadline(); err != nil {
			return err
		}
	}
	if err := s.control.Flush(); err != nil {
		return err
	}
	return s.setDeadline(time.Time{})
}

func (s *stream) renewDeadline() error {
	return s.setDeadline(time.Now().Add(s.server.config.WriteTimeout))
}

func (s *stream) setDeadline(deadline time.Time) error {
	if err := s.control.SetWriteDeadline(deadline); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (s *stream) end(err error) error {
	// net/http still has the end of the reply to write. This fails only on a closed connection.
	defer func() { _ = s.renewDeadline() }()
	switch {
	case s.broken != nil:
	case err == nil:
		_ = s.write(nil) // A script with nothing to say still has a media type.
	case !s.started:
		return err
	default:
		status, failure := describe(err)
		s.server.logFailure(status, failure)
		_ = s.send(api.Event{Error: failure}) // There is no other way to tell the client.
	}
	return nil
}
