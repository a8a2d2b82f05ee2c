package parser

import (
	"errors"
	"testing"
)

func TestSpans(t *testing.T) {
	for text, want := range map[string]string{
		"5 SECONDS": "5 SECONDS", " 1 minute ": "1 MINUTE", "90s": "90 SECONDS", "500ms": "500 MILLISECONDS",
		"120m": "2 HOURS", "24h": "1 DAY", "7d": "7 DAYS", "0 days": "0 SECONDS", "36525 DAY": "36525 DAYS",
	} {
		span, err := ParseSpan(text)
		if got := FormatSpan(span); err != nil || got != want {
			t.Errorf("%q is %s, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]error{
		"": errSpanForm, "5": errSpanForm, "s": errSpanForm, "-1s": errSpanForm, "1.5h": errSpanForm, "1 month": errSpanForm,
		"1h30m": errSpanForm, "36526d": errSpanSize, "99999999999999999999ms": errSpanSize,
	} {
		if _, err := ParseSpan(text); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", text, err, want)
		}
	}
}
