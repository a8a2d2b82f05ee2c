package api

// CountsOutput is an Output that wants to hear how a query is getting on.
type CountsOutput interface {
	// Counts is called once a query's results have begun, twice a second from then on, and before End.
	Counts(QueryCounts) error
}

// QueryCounts is what a running query has done so far.
type QueryCounts struct {
	Read int64 `json:"read"`
	// Rejected counts the records and rows that a pipeline would set aside.
	Rejected int64 `json:"rejected"`
	// Sides has each side of a join whose rows look for a match.
	Sides []Side `json:"sides,omitempty"`
}

// QueryCounts sums a query's status up.
func (p *Pipeline) QueryCounts() QueryCounts {
	counts := QueryCounts{Rejected: p.DeadLetters}
	for _, source := range p.Sources {
		counts.Read += source.Read
	}
	for _, stage := range p.Stages {
		for _, side := range stage.Sides {
			if !side.OnlySearched() {
				counts.Sides = append(counts.Sides, side)
			}
		}
	}
	return counts
}
