package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletions tells the shell what the arguments of a command, and of those under it,
// can be. It would otherwise offer file names for them all.
func addCompletions(cmd *cobra.Command) {
	switch {
	case cmd.Name() == "run":
		cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"sql"}, cobra.ShellCompDirectiveFilterFileExt)
	case cmd.ValidateArgs([]string{"any"}) != nil && cmd.ValidateArgs(nil) == nil:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeFlag(flag)) // A flag that has its own keeps it.
	})
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// completeFlag goes by the word that stands for the flag's value in its help.
func completeFlag(flag *pflag.Flag) cobra.CompletionFunc {
	var words []string
	directive := cobra.ShellCompDirectiveNoFileComp
	switch placeholder, _ := pflag.UnquoteUsage(flag); {
	case placeholder == "file":
		directive = cobra.ShellCompDirectiveDefault
	case placeholder == "folder":
		directive = cobra.ShellCompDirectiveFilterDirs
	case flag.Name == "format":
		words = []string{"table", "vertical", "json"}
	case flag.Name == "log-format":
		words = []string{"text", "json"}
	}
	return cobra.FixedCompletions(words, directive)
}
