package api

import "regexp"

// Project is one environment of a project, as a server takes it.
type Project struct {
	Name        string `json:"name"`
	Environment string `json:"environment"`
	// SQL has only CREATE statements, each after those that it needs.
	SQL   string `json:"sql"`
	Files []File `json:"files,omitempty"`
	// Partial says that SQL is a selection, so that what it lacks is not to be removed.
	Partial bool `json:"partial,omitempty"`
}

// File is one that a source reads.
type File struct {
	Source string `json:"source"`
	// Path is relative, with slashes.
	Path string `json:"path"`
	Data []byte `json:"data"`
}

// MaxFileBytes bounds the Files of a project together.
const MaxFileBytes = 64 << 20

// With no dash in either name, no two projects can have the same Kafka group.
var projectName = regexp.MustCompile(`^[a-z0-9_]{1,64}$`)

// IsProjectName reports whether a project or an environment may have a name.
func IsProjectName(name string) bool { return projectName.MatchString(name) }
