//go:build !invariants

package exec

// invariants turns on the checks that are too costly for every run.
const invariants = false
