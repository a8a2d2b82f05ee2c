package main

import "testing"

func TestMemoryFlag(t *testing.T) {
	const refused = 0
	for text, want := range map[string]memoryFlag{
		"512MiB": 512 << 20, "1.5 GiB": 3 << 29, "1g": 1e9,
		"": refused, "512": refused, "0MB": refused, "-1GB": refused, "lots": refused, "9EiB": refused,
		"1,5GB": refused, "1,024": refused,
	} {
		var got memoryFlag
		if err := got.Set(text); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q gives %d and the error %v, want %d", text, got, err, want)
		}
	}
}
