// Command stack is behind make demo. It starts a real ClickHouse, has the braid
// binary that it is given run its demo into it, and queries the rows back.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"

	"braid/internal/demo"
	"braid/internal/localch"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: stack BRAID")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, braid string) error {
	log.Print("Starting ClickHouse, which is fetched the first time.\n\n")
	server, err := localch.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	cmd := exec.CommandContext(ctx, braid, "demo", "--clickhouse", server.URL)
	cmd.Stderr = os.Stderr // the rows are shown as ClickHouse has them
	if err := cmd.Run(); err != nil {
		return err
	}
	query := "SELECT * FROM " + demo.Database + "." + demo.Table + " ORDER BY ts"
	rows, err := server.Query(ctx, query+" FORMAT PrettyCompactNoEscapes")
	if err != nil {
		return err
	}
	fmt.Printf("\nclickhouse> %s\n%s", query, rows)
	return nil
}
