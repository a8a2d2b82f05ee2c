package api

import "time"

// LetterQuery picks a page of a pipeline's dead letters, the newest first.
type LetterQuery struct {
	Limit int
	// Reason, if set, is that of a LetterGroup, and leaves out all other letters.
	Reason string
	// Before, if set, is the Next of the page before.
	Before string
}

// DeadLetterList is a page of dead letters.
type DeadLetterList struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
	// Next is set if there are older ones, and asks for them. Letters that come meanwhile do not shift it.
	Next string `json:"next,omitempty"`
}

// LetterGroups sorts a pipeline's dead letters by reason.
type LetterGroups struct {
	// Groups has the largest first.
	Groups []LetterGroup `json:"groups"`
	// Ungrouped counts the letters past the limits on how many are looked at, and on the number of groups.
	Ungrouped int64 `json:"ungrouped"`
}

// LetterGroup counts the letters whose reasons differ only in the values that they cite.
type LetterGroup struct {
	// Reason has "…" in place of each value.
	Reason string    `json:"reason"`
	Count  int64     `json:"count"`
	Newest time.Time `json:"newest"`
}
