package main

import (
	"github.com/spf13/cobra"

	"braid/api"
)

// clientFlags are the flags of every command that talks to a braid serve.
type clientFlags struct{ server, tokenFile, caFile string }

func (f *clientFlags) addTo(cmd *cobra.Command, defaultServer string) {
	flags := cmd.Flags()
	flags.StringVar(&f.server, "server", "", "`URL` of a braid serve to use (default "+defaultServer+")")
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` with the server's bearer token (default: the token in $BRAID_TOKEN)")
	flags.StringVar(&f.caFile, "ca-file", "", "`file` with the PEM certificates to trust for the server")
}

func (f *clientFlags) connect() (*api.Client, error) {
	token, err := (&serveFlags{tokenFile: f.tokenFile}).token()
	if err != nil {
		return nil, usageError{err}
	}
	client, err := api.NewClient(f.server, api.ClientOptions{Token: token, CAFile: f.caFile})
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}
