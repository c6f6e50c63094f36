package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
)

// addTLSFlags declares how a command proves itself to ssl remotes.
func addTLSFlags(cmd *cobra.Command) {
	for _, key := range []string{"tls-cert", "tls-key", "tls-ca"} {
		cmd.Flags().String(key, "", "the `FILE` for ssl remotes (default: as in the configuration)")
	}
}

func openRemotes(cmd *cobra.Command, remotes string) (_ ovsdb.Opener, err error) {
	var cfg config.Config
	for key, value := range map[string]*string{"tls-cert": &cfg.TLSCert, "tls-key": &cfg.TLSKey, "tls-ca": &cfg.TLSCA} {
		if *value, err = config.Lookup(cmd.Flags(), key); err != nil {
			return nil, err
		}
	}
	log := slog.New(slog.DiscardHandler)
	identity, err := agent.LoadTLS(&cfg, log)
	if err != nil {
		return nil, err
	}
	return client.Opener(log, identity, remotes)
}
