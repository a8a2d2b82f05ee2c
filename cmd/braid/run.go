package main

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"braid/engine"
	"braid/internal/terminal"
	"braid/parser"
)

func newRunCommand() *cobra.Command {
	var flags engineFlags
	var options engine.RunOptions
	cmd := &cobra.Command{
		Use:   "run FILE.sql",
		Short: "Run a file's pipelines and queries",
		Long: "Run a file's pipelines and queries until their files end, or until SIGINT or SIGTERM.\n" +
			"A later run with the same SQL and state folder goes on where this one stopped.",
		Args: cobra.ExactArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			file, err := parser.Load(args[0], os.LookupEnv)
			if err != nil {
				return usageError{err}
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return runFile(ctx, cmd, file, flags.config(), options)
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&options.UntilEnd, "until-end", false, "stop at the end that each topic has at the start")
	cmd.Flags().StringArrayVar(&options.Reset, "reset", nil, "forget the state and Kafka group of the pipeline `NAME`, and start it over")
	return cmd
}

// runFile runs a file with progress, notices and closing counts on standard error.
func runFile(ctx context.Context, cmd *cobra.Command, file *parser.File, config engine.Config, options engine.RunOptions) error {
	screen := terminal.NewScreen(cmd.ErrOrStderr())
	config.Notify, options.Stdout = screen.Notice, screen.Share(cmd.OutOrStdout())
	e := engine.New(config)

	showing, stopShowing := context.WithCancel(context.Background())
	var progress sync.WaitGroup
	progress.Go(func() { screen.ShowProgress(showing, e.Started) })
	err := e.Run(ctx, file, options)
	stopShowing()
	progress.Wait()
	screen.Summarize(e.Started())
	return errors.Join(err, e.Close())
}
