package expr

import (
	"errors"
	"time"

	"braid/column"
	"braid/planner"
)

var errUnknownZone = errors.New("unknown time zone; write a name such as Europe/Paris, or an offset such as +05:30")

// zones gives each row the zone that an argument names, or UTC where there is no such argument.
type zones struct {
	names *node
	// known holds nil for a name that is no zone's.
	known map[string]*time.Location
}

// Bounds on zones.known, which bad input could otherwise grow without end.
const (
	maxKnownZones = 2048
	maxZoneName   = 64
)

func newZones(names *node) *zones {
	return &zones{names: names, known: make(map[string]*time.Location)}
}

func (z *zones) at(row int) (*time.Location, error) {
	if z.names == nil {
		return time.UTC, nil
	}
	name := z.names.bytes(row)
	zone, ok := z.known[string(name)]
	if !ok && len(name) <= maxZoneName {
		if len(z.known) == maxKnownZones {
			clear(z.known)
		}
		zone, _ = planner.LoadZone(string(name))
		z.known[string(name)] = zone
	}
	if zone == nil {
		return nil, errUnknownZone
	}
	return zone, nil
}

// local returns a value in its row's zone. A DATE is the same day in every zone.
func (z *zones) local(value *node, row int) (time.Time, error) {
	zone, err := z.at(row)
	if err != nil || value.typ.Kind == column.Date {
		return value.time(row), err
	}
	return value.time(row).In(zone), nil
}

func offsetOf(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// wallClock returns the time in UTC that reads as t does in its own zone.
func wallClock(t time.Time) time.Time { return t.Add(offsetOf(t)).UTC() }

// fromWallClock undoes wallClock. A reading that occurs twice is the first, and one
// that the clocks skipped moves forward by the gap. time.Date promises neither.
func fromWallClock(wall time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	earlier := offsetOf(wall.Add(-day).In(zone))
	first := wall.Add(-earlier).In(zone)
	if later := offsetOf(first); later != earlier {
		if second := wall.Add(-later).In(zone); offsetOf(second) == later {
			return second
		}
	}
	return first
}

func toLocal(n *node) rowFunc {
	zones := newZones(n.args[1])
	return func(row int) error {
		t, err := zones.local(n.args[0], row)
		if err != nil {
			return err
		}
		return appendTime(n.vec, wallClock(t))
	}
}

func fromLocal(n *node) rowFunc {
	zones := newZones(n.args[1])
	return func(row int) error {
		zone, err := zones.at(row)
		if err != nil {
			return err
		}
		return appendTime(n.vec, fromWallClock(n.args[0].time(row), zone))
	}
}
