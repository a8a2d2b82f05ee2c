package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"braid/column"
	"braid/connectors"
	"braid/connectors/kafka"
	"braid/exec"
	"braid/parser"
	"braid/planner"
)

const (
	// ratePeriod takes in a day's peaks and troughs.
	ratePeriod      = 24 * time.Hour
	estimateTimeout = 4 * time.Second
)

// inflow is what a topic is likely to bring to a plan.
type inflow struct {
	// perSecond is a stream's rate of rows, and records all that a table's topic has.
	perSecond, records float64
	// sample has some rows of the decoded fields.
	sample *column.Batch
	err    error
}

// explainWithEstimates draws a plan with the state that each input of a stage is likely to
// have. It takes every row to pass the filters and to find one pair.
func explainWithEstimates(ctx context.Context, plan *planner.Plan, c *connections) string {
	if len(plan.Stages) == 0 || plan.Target.Sides != nil || !slices.ContainsFunc(plan.Sources, func(s planner.Source) bool { return s.Kafka != nil }) {
		return plan.String()
	}
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	inflows := make([]inflow, len(plan.Sources))
	_ = exec.ForEach(len(inflows), len(inflows), func(_, i int) error {
		inflows[i] = c.inflowOf(ctx, &plan.Sources[i])
		return nil // each has its own error
	})
	lines, total, whole := map[planner.Part][]string{}, 0.0, true
	for i := range plan.Stages {
		for side := range plan.Stages[i].Inputs {
			size, line, err := estimate(plan, i, side, inflows)
			if err != nil {
				line, whole = "state: not estimated: "+err.Error(), false
			}
			if total += size; line != "" {
				lines[planner.Part{Kind: planner.InputPart, Index: i, Side: side}] = []string{line}
			}
		}
	}
	if whole {
		lines[planner.Part{Kind: planner.OutputPart}] = []string{fmt.Sprintf("state: about %s in all, before compression", humanize.IBytes(uint64(total)))}
	}
	return plan.Explain(func(part planner.Part) []string { return lines[part] })
}

func estimate(plan *planner.Plan, stage, side int, inflows []inflow) (size float64, line string, err error) {
	st := &plan.Stages[stage]
	input := &st.Inputs[side]
	sources := sourcesUnder(plan, input.Flow)
	first := &plan.Sources[sources[0]]
	held := st.Holding(side)
	if first.Table == nil && held == 0 {
		return 0, "", nil
	}
	fields := input.Flow.Columns
	if st.Deduplicate != nil {
		fields = nil
		for _, c := range input.Key {
			fields = append(fields, input.Flow.Columns[c])
		}
	}
	var samples []exec.Sample
	for _, source := range sources {
		if err := inflows[source].err; err != nil {
			return 0, "", fmt.Errorf("%s: %w", plan.Sources[source].Name, err)
		}
		samples = append(samples, exec.Sample{Fields: decodedFields(&plan.Sources[source]), Rows: inflows[source].sample})
	}
	row, in := exec.EstimateRowBytes(fields, samples), inflows[sources[0]]
	if first.Table != nil {
		size = in.records * row
		return size, fmt.Sprintf("state: about %s, if each of %s records has its own key, at %.0f bytes each",
			humanize.IBytes(uint64(size)), humanize.Comma(int64(in.records)), row), nil
	}
	size = in.perSecond * (held + first.Time.Disorder).Seconds() * row
	return size, fmt.Sprintf("state: about %s, for %s rows a second held %s, at %.0f bytes each",
		humanize.IBytes(uint64(size)), humanize.CommafWithDigits(in.perSecond, 1), parser.FormatSpan(held), row), nil
}

// sourcesUnder lists those that a flow's rows come from, the one that sets their rate first.
func sourcesUnder(plan *planner.Plan, flow planner.Flow) (sources []int) {
	if !flow.FromStage {
		return []int{flow.From}
	}
	for _, input := range plan.Stages[flow.From].Inputs {
		sources = append(sources, sourcesUnder(plan, input.Flow)...)
	}
	return sources
}

func (c *connections) inflowOf(ctx context.Context, source *planner.Source) (in inflow) {
	if source.Kafka == nil {
		return inflow{err: errors.New("it is not a topic")}
	}
	newDecoder, err := c.openFormat(ctx, source)
	if err != nil {
		return inflow{err: err}
	}
	in.sample = column.NewBatch(column.Types(decodedFields(source)))
	decoder, decoded, newest := newDecoder(), 0, int64(0)
	in.err = c.sample(ctx, source, sampleRecords, func(_ int32, record connectors.Record) {
		if newest = max(newest, record.Time); in.sample.Size() < 8<<20 && record.Value != nil && decoder.Decode(record.Value, in.sample) == nil {
			decoded++
		}
	})
	if in.err == nil && in.sample.Rows == 0 {
		in.err = errors.New("its topic has no row to go by")
	}
	if in.err != nil {
		return in
	}
	from := time.UnixMilli(0)
	if source.Table == nil {
		from = time.UnixMilli(min(newest, time.Now().UnixMilli())).Add(-ratePeriod)
	}
	records, oldest, err := c.recordsSince(ctx, source.Kafka, from)
	if in.records, in.err = float64(records), err; err == nil && source.Table == nil {
		if span := time.Duration(newest-oldest) * time.Millisecond; span < time.Second {
			in.err = errors.New("its records span too little time to show a rate")
		} else {
			in.perSecond = in.records * float64(in.sample.Rows) / float64(decoded) / span.Seconds()
		}
	}
	return in
}

// recordsSince counts a topic's offsets from a time on, and gives the first one's timestamp.
func (c *connections) recordsSince(ctx context.Context, topic *planner.KafkaSource, from time.Time) (records, oldest int64, err error) {
	config, err := c.readTopic(topic.Connection, topic.Topic)
	if err != nil {
		return 0, 0, err
	}
	wake := newSignal()
	config.Start, config.StartTime, config.UntilEnd, config.Wake = kafka.AtTime, from, true, wake.raise
	source, err := kafka.Open(ctx, config)
	if err != nil {
		return 0, 0, err
	}
	defer source.Close()
	for announced := false; oldest == 0; announced = true {
		chunks, err := poll(ctx, source, wake, func(error) {})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		for _, chunk := range chunks {
			if !announced {
				records += chunk.Lag
			} else if len(chunk.Records) > 0 {
				oldest = min(cmp.Or(oldest, chunk.Records[0].Time), chunk.Records[0].Time)
			}
		}
	}
	return records, oldest, nil
}
