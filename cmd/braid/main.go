// Command braid joins Kafka topics in SQL and writes the result to ClickHouse,
// every row exactly once.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"braid/api"
	"braid/engine"
	"braid/internal/terminal"
	"braid/parser"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
	// exitChanges is only for braid plan --detailed-exitcode.
	exitChanges = 3
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("braid: ")
	paceCollector()
	// A reader that leaves, as in braid run x.sql | head, then ends the run cleanly.
	signal.Ignore(syscall.SIGPIPE)
	stopProfile := startProfile(os.Getenv("BRAID_CPU_PROFILE"))
	status := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)
	stopProfile()
	os.Exit(status)
}

// startProfile writes a CPU profile to a path, if there is one.
func startProfile(path string) (stop func()) {
	if path == "" {
		return func() {}
	}
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		log.Fatal("BRAID_CPU_PROFILE: ", err)
	}
	return pprof.StopCPUProfile
}

// failure is an error of a command that was called correctly.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// usageError is one that a command finds in its own arguments.
type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

// action marks the errors of a command's work, to tell them from cobra's own.
func action(do func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := do(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "braid",
		Short:         "Join Kafka topics in SQL, and write the result to ClickHouse exactly once",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addREPL(root)
	root.AddCommand(newREPLCommand(), newRunCommand(), newServeCommand(), newStateCommand(), newDemoCommand())
	root.AddCommand(newInitCommand(), newCheckCommand(), newTestCommand(), newLockCommand(), newPlanCommand(), newApplyCommand(), newRepairCommand(), newDocsCommand())
	addVersion(root)
	addCompletions(root)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil || errors.Is(err, syscall.EPIPE) && isStdoutError(err) {
		return exitDone
	} else if errors.Is(err, errChanges) {
		return exitChanges
	}

	screen := terminal.NewScreen(stderr)
	if _, ran := errors.AsType[failure](err); !ran {
		screen.Println("braid: " + err.Error() + "\nSee '" + cmd.CommandPath() + " --help'.")
		return exitUsage
	}
	fault, fromEngine := errors.AsType[*api.Error](err)
	if all, ok := errors.AsType[parser.Errors](err); ok {
		screen.Println(all.Error())
	} else if inSQL, ok := errors.AsType[*parser.Error](err); ok {
		screen.Println(inSQL.Error())
	} else if fromEngine && fault.Line > 0 {
		screen.Println(fault.Error())
	} else {
		screen.Println("braid: " + err.Error())
	}
	if _, usage := errors.AsType[usageError](err); usage || engine.IsUsageError(err) {
		return exitUsage
	}
	if fromEngine && (fault.Kind == api.Invalid || fault.Kind == api.NotFound) {
		return exitUsage
	}
	return exitFailed
}

func isStdoutError(err error) bool {
	failed, ok := errors.AsType[*os.PathError](err)
	return ok && failed.Path == os.Stdout.Name()
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. A second one
// kills the process, which is safe too.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
