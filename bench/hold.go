package main

import (
	"context"
	"fmt"
	"strings"
)

// holdOpen prints how to run each job on a backlog by hand, and keeps the servers up until ctx ends.
func (r *rig) holdOpen(ctx context.Context) error {
	fmt.Println("Kafka:", r.broker.Addr)
	fmt.Println("Schema registry:", r.registry.URL)
	fmt.Println("ClickHouse:", r.clickhouse.URL)
	for _, suite := range r.suites {
		for _, t := range r.trials(suite) {
			e, ok := r.contenders[t.engine].engine.(program)
			if !ok || t.rate > 0 || t.measure != nil {
				fmt.Printf("\n# %s, %s: only the benchmark can drive this\n", t.name, t.engine)
				continue
			}
			j, err := r.newJob(ctx, t.workload)
			if err != nil {
				return err
			}
			command, err := e.command(j)
			if err != nil {
				return err
			}
			fmt.Printf("\n# %s, %s: %d rows in, %d out\n%s\n", t.name, t.engine, j.inputRows(), j.want().rows, shellLine(command))
			if t.engine == braidName && !t.discards {
				fmt.Printf("# %s\n# gives %d and %d. To run again, delete the state folder and drop the table.\n",
					j.resultQuery(), j.want().rows, j.want().checksum)
			}
		}
	}
	fmt.Println("\nReady. Ctrl-C stops the servers and removes these files.")
	<-ctx.Done()
	return nil
}

func shellLine(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		if strings.ContainsAny(word, " \t*?&;|<>()$`\\\"'") {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words[i] = word
	}
	return strings.Join(words, " ")
}
