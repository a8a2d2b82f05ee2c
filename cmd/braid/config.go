package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"braid/engine"
)

// clock is a variable so that a build with the tag clockjump can move it.
var clock = time.Now

// engineFlags are the flags of every command that starts an engine.
type engineFlags struct {
	state, kafka, rack, clickHouse, registry, secrets string
	memory, minFreeDisk                               memoryFlag
	fixTarget                                         bool
}

func (f *engineFlags) addTo(cmd *cobra.Command) {
	f.addSourcesTo(cmd)
	f.addStateTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.clickHouse, "clickhouse", "", "`URL` of the connection clickhouse (default $BRAID_CLICKHOUSE, else http://localhost:8123)")
	flags.Var(&f.memory, "memory", "budget of the whole process, such as 2GiB; state beyond it stays on disk (default two thirds of a container's limit, else a quarter of the machine)")
	flags.Var(&f.minFreeDisk, "min-free-disk", "room on the state folder's disk below which reading waits (default a twentieth of the disk, from 256MiB to 2GiB)")
	flags.BoolVar(&f.fixTarget, "fix-target", false, "run the ALTER that adds a missing column to a ClickHouse table, or lets it drop repeated blocks")
}

func (f *engineFlags) addStateTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.state, "state", ".braid", "`folder` that keeps the pipelines' state")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.state == "" {
			return errors.New("--state needs a folder")
		}
		return nil
	}
}

// addSourcesTo adds the flags that reading needs. The environment is read later, so that
// --help never shows a password in it.
func (f *engineFlags) addSourcesTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kafka, "kafka", "", "brokers of the connection kafka, as `HOST:PORT`[,...] (default $BRAID_KAFKA, else localhost:9092)")
	flags.StringVar(&f.rack, "kafka-rack", "", "`NAME` of this machine's rack or zone, to read Kafka from a replica there (default $BRAID_KAFKA_RACK)")
	flags.StringVar(&f.registry, "schema-registry", "", "`URL` of the connection kafka's schema registry (default $BRAID_SCHEMA_REGISTRY)")
	flags.StringVar(&f.secrets, "secrets", "", "`folder` with a file for each SECRET (default $BRAID_SECRETS)")
}

func (f *engineFlags) config() engine.Config {
	brokers := cmp.Or(f.kafka, os.Getenv("BRAID_KAFKA"), "localhost:9092")
	return engine.Config{
		StateDir:       f.state,
		Kafka:          strings.Fields(strings.ReplaceAll(brokers, ",", " ")),
		KafkaRack:      cmp.Or(f.rack, os.Getenv("BRAID_KAFKA_RACK")),
		ClickHouse:     cmp.Or(f.clickHouse, os.Getenv("BRAID_CLICKHOUSE"), "http://localhost:8123"),
		FixTarget:      f.fixTarget,
		Memory:         f.memory.apply(),
		OnActivity:     onActivity,
		Now:            clock,
		MinFreeDisk:    int(f.minFreeDisk),
		Secret:         f.secret,
		SchemaRegistry: cmp.Or(f.registry, os.Getenv("BRAID_SCHEMA_REGISTRY")),
	}
}

// secret reads a secret from the environment, or else from the secrets folder.
func (f *engineFlags) secret(name string) (string, error) {
	variable := "BRAID_SECRET_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
	if value, set := os.LookupEnv(variable); set {
		return value, nil
	}
	if folder := cmp.Or(f.secrets, os.Getenv("BRAID_SECRETS")); folder != "" && filepath.IsLocal(name) {
		value, err := os.ReadFile(filepath.Join(folder, name))
		if !errors.Is(err, fs.ErrNotExist) {
			return strings.TrimRight(string(value), "\r\n"), err
		}
	}
	return "", fmt.Errorf("the secret %q is not set: set %s, or put it in a file of that name in the --secrets folder", name, variable)
}
