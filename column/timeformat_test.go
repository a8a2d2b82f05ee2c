package column

import (
	"strings"
	"testing"
)

func TestTimeFormats(t *testing.T) {
	micros, date := TimestampOf(6), Of(Date)
	for _, c := range []struct {
		typ                 Type
		format, text, value string
	}{
		{micros, "epoch_s", "100000000000.5", "5138-11-16T09:46:40.5Z"},
		{micros, "epoch_ms", "1500", "1970-01-01T00:00:01.5Z"},
		{micros, "EPOCH_US", "-1", "1969-12-31T23:59:59.999999Z"},
		{micros, "epoch_ns", "1999", "1970-01-01T00:00:00.000001Z"},
		{micros, "epoch_days", "1", "1970-01-02T00:00:00Z"},
		{micros, "iso8601", "2024-03-01T00:30:00+08:00", "2024-02-29T16:30:00Z"},
		{micros, "%d/%m/%Y %H:%M", "03/04/2026 10:30", "2026-04-03T10:30:00Z"},
		{micros, "%d/%b/%Y:%T %z", "15/Mar/2024:10:30:45 +0100", "2024-03-15T09:30:45Z"},
		{date, "epoch_days", "19783", "2024-03-01"},
		{date, "epoch_ms", "-86400000", "1969-12-31"},
		{date, "%Y%m%d", "20240301", "2024-03-01"},
	} {
		f, err := ParseTimeFormat(c.format, c.typ)
		if err != nil {
			t.Fatal(err)
		}
		v, text := NewVector(c.typ), []byte(c.text)
		if n := testing.AllocsPerRun(5, func() { v.Reset(); err = f.Append(v, text) }); n != 0 || err != nil {
			t.Fatalf("%s with %s: %v, %v allocations", text, c.format, err, n)
		}
		if got := v.Format(nil, 0); string(got) != c.value {
			t.Errorf("%s with %s is %s, want %s", text, c.format, got, c.value)
		}
	}
}

func TestTimeFormatsRefuse(t *testing.T) {
	micros, date := TimestampOf(6), Of(Date)
	for _, c := range []struct {
		typ                  Type
		format, text, reason string
	}{
		{Of(Int64), "epoch_s", "", "is for TIMESTAMP and DATE"},
		{micros, "yyyy-MM-dd", "", "a pattern such as"},
		{micros, "%H:%M", "", "no year"},
		{micros, "%Y %Q", "", "not a directive"},
		{micros, "epoch_s", "1700000000000", "outside the range 0001"},
		{micros, "epoch_ms", "2024-03-01", "not a number"},
		{micros, "epoch_days", "1.5", "whole number of days"},
		{micros, "iso8601", "1700000000", "expected ISO 8601"},
		{micros, "%d/%m/%Y", "30/02/2024", "no such day"},
		{micros, "%d/%m/%Y", "2024-02-01", `with FORMAT "%d/%m/%Y": the text does not fit`},
		{date, "epoch_ms", "86400001", "time would be lost"},
		{date, "%F %R", "2024-03-01 10:30", "time would be lost"},
	} {
		v := NewVector(c.typ)
		f, err := ParseTimeFormat(c.format, c.typ)
		if err == nil {
			err = f.Append(v, []byte(c.text))
		}
		if err == nil || !strings.Contains(err.Error(), c.reason) || v.Len() > 0 {
			t.Errorf("%q with %s: %v, want %s", c.text, c.format, err, c.reason)
		}
	}
}
