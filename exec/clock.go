package exec

import "time"

// clock keeps apart the time that has passed and what the wall clock says, which can jump
// either way. Its readings are in Unix nanoseconds, and equal until it does.
type clock struct {
	opened time.Time
	// now is the wall clock at Open plus the time since. Idleness and silence go by it.
	now  int64
	wall int64
	// lead is how far processing time is ahead of now.
	lead int64
}

// SetTime gives the time for what follows, as time.Now does. It returns how far the wall
// clock has jumped since the last call.
func (c *clock) SetTime(t time.Time) (jump time.Duration) {
	if c.opened.IsZero() {
		c.opened = t
	}
	before := c.wall - c.now
	c.now, c.wall = c.opened.UnixNano()+int64(t.Sub(c.opened)), t.UnixNano()
	c.lead = max(c.lead, c.wall-c.now)
	return time.Duration(c.wall - c.now - before)
}

// earliest and latest bound the true time, since a jump may be a mistake or its mending.
// Whatever cannot be undone goes by the bound that spares the row.
func (c *clock) earliest() int64 { return min(c.now, c.wall) }
func (c *clock) latest() int64   { return max(c.now, c.wall) }

// processingTime follows the wall clock forwards. Where that has gone back, even behind a
// stored watermark, it runs on ahead: standing still, it would put all rows in one window.
func (c *clock) processingTime() int64 { return c.now + c.lead }

func (c *clock) keepProcessingTimeFrom(watermark int64) {
	if watermark > c.processingTime() {
		c.lead = watermark - c.now
	}
}
