package main

import (
	"strings"
	"testing"
)

// FuzzAllowedSecrets checks that any flag allows its own secret at its own server, and no more.
func FuzzAllowedSecrets(f *testing.F) {
	f.Add("dw=https://Example.com:8443/")
	f.Add("dw=kafkas://[::1]")
	f.Add("dw=http://user@example.com?a#b")
	f.Fuzz(func(t *testing.T, flag string) {
		allowed, err := parseAllowedSecrets([]string{flag})
		if err != nil {
			return
		}
		name, address, _ := strings.Cut(flag, "=")
		if err := allowed.allow(name, address); err != nil {
			t.Error(err)
		}
		if allowed.allow(name+"x", address) == nil || allowed.allow(name, strings.Replace(address, "://", "://x", 1)) == nil {
			t.Error("another secret or host is allowed too")
		}
	})
}
