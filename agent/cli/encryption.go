package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"kiln/agent/objects"
	"kiln/datapath/wireguard"
)

func encryptionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "encryption", Short: "Show or change whether the tunnels between hosts run inside WireGuard"}
	cmd.AddCommand(
		encryptionStatusCommand(),
		editEncryptionCommand("on", fmt.Sprintf("Encrypt the tunnels. Open UDP %d between the hosts first", wireguard.Port),
			func(s *objects.TunnelEncryptionSpec) error { s.Enabled = new(true); return nil }),
		editEncryptionCommand("off", "Send the tunnels in clear",
			func(s *objects.TunnelEncryptionSpec) error { s.Enabled = new(false); return nil }),
		editEncryptionCommand("rotate-key", "Have every host make a new key", rotateKey))
	return cmd
}

func rotateKey(s *objects.TunnelEncryptionSpec) error {
	const generations = 1 << 16
	if !s.IsEnabled() {
		return errors.New("no TunnelEncryption has turned encryption on: run `kiln encryption on` first")
	}
	s.KeyGeneration = (s.KeyGeneration + 1) % generations
	return nil
}

func editEncryptionCommand(name, purpose string, edit func(*objects.TunnelEncryptionSpec) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: purpose, Args: cobra.NoArgs,
		RunE: withReach(func(r *reach, _ []string) error {
			store, err := r.store()
			if err != nil {
				return err
			}
			setting := &objects.TunnelEncryption{Meta: objects.Meta{Name: objects.Encryption.Name}}
			present, exists := store.View().Objects.Get(objects.Encryption).(*objects.TunnelEncryption)
			if exists {
				setting.Spec, setting.Labels, setting.Annotations = present.Spec, present.Labels, present.Annotations
			}
			err = edit(&setting.Spec)
			if err == nil {
				err = store.Apply(r.ctx(), setting)
			}
			if err != nil {
				return err
			}
			fmt.Fprintf(r.cmd.OutOrStdout(), "applied %v; `kiln encryption status` shows the hosts follow\n", objects.Encryption)
			return nil
		}),
	}
	addReachFlags(cmd)
	return cmd
}

// encryptionStatus is the JSON output. Enabled is null without a TunnelEncryption.
type encryptionStatus struct {
	Enabled       *bool            `json:"enabled"`
	KeyGeneration int              `json:"keyGeneration"`
	Nodes         []nodeEncryption `json:"nodes"`
}

type nodeEncryption struct {
	Name string `json:"name"`
	// State is a stage, or unable.
	State         string `json:"state"`
	PublicKey     string `json:"publicKey,omitempty"`
	KeyGeneration int    `json:"keyGeneration"`
}

func encryptionStatusCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "status", Short: "Show the setting, and each Node's state and public key", Args: cobra.NoArgs,
		RunE: withReach(func(r *reach, _ []string) error {
			status, err := readEncryption(r)
			if err != nil {
				return err
			}
			return format.print(r.cmd.OutOrStdout(), status, status.write)
		}),
	}
	format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

func readEncryption(r *reach) (status encryptionStatus, _ error) {
	settings, err := fetchAll[objects.TunnelEncryption](r, objects.KindTunnelEncryption)
	if err != nil {
		return status, err
	}
	for _, s := range settings {
		if s.Name == objects.Encryption.Name && s.Status.InForce != nil {
			status.Enabled, status.KeyGeneration = s.Status.InForce.Enabled, s.Status.InForce.KeyGeneration
		}
	}
	nodes, err := fetchAll[objects.Node](r, objects.KindNode)
	status.Nodes = []nodeEncryption{}
	for _, n := range nodes {
		a := n.Encryption()
		entry := nodeEncryption{Name: n.Name, State: a.Stage.String(), KeyGeneration: a.KeyGeneration}
		if a.IsUnable {
			entry.State = a.String()
		} else if a.Stage != wireguard.Off {
			entry.PublicKey = a.Key.String()
		}
		status.Nodes = append(status.Nodes, entry)
	}
	return status, err
}

func (s encryptionStatus) write(w io.Writer) {
	switch {
	case s.Enabled == nil:
		fmt.Fprintln(w, "setting: none, so each host stays as it is")
	case *s.Enabled:
		fmt.Fprintln(w, "setting: on, key generation", s.KeyGeneration)
	default:
		fmt.Fprintln(w, "setting: off")
	}
	fmt.Fprintln(w, "\nNODE\tSTATE\tGENERATION\tPUBLIC KEY")
	for _, n := range s.Nodes {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", n.Name, n.State, n.KeyGeneration, n.PublicKey)
	}
}
