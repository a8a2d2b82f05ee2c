package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Execute implements Engine. A reply that ends without its last line is an error,
// so that a part of a result never passes for the whole.
func (c *Client) Execute(ctx context.Context, script Script, out Output) error {
	query := url.Values{"name": {script.Name}}
	if script.Preview {
		query.Set("preview", "true")
	}
	if _, wanted := out.(CountsOutput); wanted {
		query.Set("counts", "true")
	}
	body, err := c.send(ctx, http.MethodPost, "/v1/sql?"+query.Encode(), script.SQL, "application/sql", EventsType)
	if err != nil {
		return err
	}
	defer body.Close()

	lines, replay := bufio.NewReaderSize(body, 64<<10), replay{out: out}
	for {
		event, err := readEvent(lines)
		if err != nil {
			if err := replay.flush(); err != nil {
				return err
			}
			if ctx.Err() != nil && replay.results > 0 {
				return out.End()
			}
			return c.brokeOff(ctx, err)
		}
		if err := replay.play(event); err != nil || event.Done {
			return err
		}
		if !hasLine(lines) || len(replay.rows) >= lines.Size() {
			if err := replay.flush(); err != nil {
				return err
			}
		}
	}
}

func readEvent(lines *bufio.Reader) (event Event, err error) {
	line, err := lines.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &event)
	}
	return event, err
}

// hasLine reports whether a line can be read without waiting.
func hasLine(lines *bufio.Reader) bool {
	buffered, _ := lines.Peek(lines.Buffered())
	return bytes.IndexByte(buffered, '\n') >= 0
}

// replay turns events back into calls. Rows that arrive together make one call.
type replay struct {
	out  Output
	rows []byte
	// results counts those that have begun and not ended.
	results int
}

func (r *replay) play(event Event) error {
	if event.Row != nil {
		r.rows = append(append(r.rows, event.Row...), '\n')
		return nil
	}
	if err := r.flush(); err != nil {
		return err
	}
	counted, wantsCounts := r.out.(CountsOutput)
	switch {
	case event.Counts != nil && wantsCounts:
		return counted.Counts(*event.Counts)
	case event.Change != nil:
		return r.out.Change(*event.Change)
	case event.Begin != nil:
		r.results++
		return r.out.Begin(event.Begin)
	case 1 <= event.Switch && event.Switch <= r.results:
		return r.out.Switch(event.Switch)
	case event.End:
		r.results = 0
		return r.out.End()
	case event.Text != nil:
		return r.out.Text(*event.Text)
	case event.Notice != nil:
		return r.out.Notice(*event.Notice)
	case event.Error != nil:
		return event.Error
	case event.Done:
		return nil
	}
	return &Error{Kind: Failure, Message: "the server sent an event that this client does not know", Hint: "use the same version of braid as the server"}
}

func (r *replay) flush() error {
	if len(r.rows) == 0 {
		return nil
	}
	rows := r.rows
	r.rows = r.rows[:0]
	return r.out.Rows(rows)
}
