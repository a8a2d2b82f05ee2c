package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"braid/connectors/clickhouse"
	"braid/engine"
	"braid/internal/demo"
	"braid/internal/localkafka"
	"braid/parser"
)

func newDemoCommand() *cobra.Command {
	var clickHouse string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Join logs to users on a Kafka broker inside this process",
		Args:  cobra.NoArgs,
		RunE:  action(func(cmd *cobra.Command, _ []string) error { return runDemo(cmd, clickHouse) }),
	}
	cmd.Flags().StringVar(&clickHouse, "clickhouse", "", "write to the database "+demo.Database+" at this `URL`, and not to standard output")
	return cmd
}

func runDemo(cmd *cobra.Command, clickHouse string) error {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	target := "stdout"
	if clickHouse != "" {
		target = "clickhouse." + demo.Database + "." + demo.Table
		if err := clickhouse.Exec(ctx, clickhouse.Config{URL: clickHouse}, "CREATE DATABASE IF NOT EXISTS "+demo.Database); err != nil {
			return err
		}
	}
	broker, err := localkafka.StartFake()
	if err != nil {
		return err
	}
	defer broker.Close()
	feed, err := demo.NewFeed(ctx, broker)
	if err != nil {
		return err
	}
	if err := feed.Logs(ctx, 12, time.Minute); err != nil {
		return err
	}
	state, err := os.MkdirTemp("", "braid-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)

	file := &parser.File{Name: "demo.sql", Text: demo.SQL(target)}
	fmt.Fprintln(cmd.ErrOrStderr(), file.Text)
	config := engine.Config{StateDir: state, Kafka: []string{broker.Addr}, ClickHouse: clickHouse}
	return runFile(ctx, cmd, file, config, engine.RunOptions{UntilEnd: true})
}
